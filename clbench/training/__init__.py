"""Strategy, its two loops, memory, and one run."""

from clbench.training.startup import import_avalanche

import_avalanche()
