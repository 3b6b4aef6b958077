"""Strategy, its two loops, memory, and one run."""

from clbench.training.patches import import_avalanche

import_avalanche()
