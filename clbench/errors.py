"""Where release 0.1 had these names, which method files may import."""

from clbench.support.errors import *  # noqa: F403
