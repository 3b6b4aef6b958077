"""Strategy, its two loops, memory, and one run."""

from clbench.training.patches import patch_avalanche

patch_avalanche()
