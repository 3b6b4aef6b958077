"""Encoders, the input cache and the classifier."""
