"""The harness's side of training: one run, its scores, its costs and its checkpoints."""

from clbench.training.patches import patch_avalanche

patch_avalanche()
