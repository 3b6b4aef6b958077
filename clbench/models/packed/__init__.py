"""Hand-tuned kernels for BERT and ALBERT."""
