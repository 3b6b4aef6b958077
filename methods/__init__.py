"""MAML-CL and dropped-in methods, installed as clbench.methods."""
