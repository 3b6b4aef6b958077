"""Strategy, its two loops, memory, and one run."""

import warnings

with warnings.catch_warnings():
    # Avalanche warns on import about solvers and deprecations that do not concern its users.
    warnings.simplefilter("ignore")
    import avalanche.training  # noqa: F401
