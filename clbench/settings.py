"""Where release 0.1 had these names, which method files may import."""

from clbench.records.settings import *  # noqa: F403
