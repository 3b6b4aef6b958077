"""The groups of built-in methods, and the order of all methods in tables."""

import tomllib

from clbench.discovery.code import BUILT_IN_FOLDERS

_GROUPS = tomllib.loads((BUILT_IN_FOLDERS["clbench.baselines"] / "groups.toml").read_text(encoding="utf-8"))
PAPER_METHODS: tuple[str, ...] = tuple(_GROUPS["paper"])
REFERENCE_METHODS: tuple[str, ...] = tuple(_GROUPS["references"])


def table_position(name: str) -> tuple[int, str]:
    """The paper's methods, then users', then the references."""
    if name in REFERENCE_METHODS:
        return len(PAPER_METHODS) + 1 + REFERENCE_METHODS.index(name), name
    return PAPER_METHODS.index(name) if name in PAPER_METHODS else len(PAPER_METHODS), name
