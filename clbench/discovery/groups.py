"""The groups of built-in methods, and the order of all methods in tables."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from clbench.discovery.code import BUILT_IN_FOLDERS
from clbench.records.record import MethodFacts

_M = TypeVar("_M", bound=MethodFacts)
_GROUPS = tomllib.loads((BUILT_IN_FOLDERS["clbench.baselines"] / "groups.toml").read_text(encoding="utf-8"))
PAPER_METHODS: tuple[str, ...] = tuple(_GROUPS["paper"])
REFERENCE_METHODS: tuple[str, ...] = tuple(_GROUPS["references"])

_EXTRA_FILES = {
    name: BUILT_IN_FOLDERS[f"clbench.{Path(file).parent}"] / Path(file).name
    for name, file in _GROUPS["extras"].items()
}
_AFTER_USERS = (*REFERENCE_METHODS, *_EXTRA_FILES)


def is_extra(name: str, path: Path) -> bool:
    return _EXTRA_FILES.get(name) == path


def is_reference(method: MethodFacts) -> bool:
    return method.is_extra or method.name in REFERENCE_METHODS


def table_position(method: MethodFacts) -> tuple[int, str]:
    """The paper's methods, then users', then the references."""
    name = method.name
    if is_reference(method) and name in _AFTER_USERS:
        return len(PAPER_METHODS) + 1 + _AFTER_USERS.index(name), name
    return PAPER_METHODS.index(name) if name in PAPER_METHODS else len(PAPER_METHODS), name


def in_table_order(methods: Mapping[str, _M]) -> dict[str, _M]:
    return {method.name: method for method in sorted(methods.values(), key=table_position)}
