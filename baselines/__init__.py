"""The paper's baselines and the reference methods, installed as clbench.baselines."""
