"""The groups of built-in methods, and the order of all methods in tables."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from clbench.discovery.code import BUILT_IN_FOLDERS
from clbench.records.record import MethodFacts

_M = TypeVar("_M", bound=MethodFacts)
_GROUPS = tomllib.loads((BUILT_IN_FOLDERS["clbench.baselines"] / "groups.toml").read_text(encoding="utf-8"))
PAPER_METHODS: tuple[str, ...] = tuple(_GROUPS["paper"])
REFERENCE_METHODS: tuple[str, ...] = tuple(_GROUPS["references"])
EXTRA_METHODS: tuple[str, ...] = tuple(_GROUPS["extras"])
_AFTER_USERS = (*REFERENCE_METHODS, *EXTRA_METHODS)


def is_built_in(path: Path) -> bool:
    is_shipped = (
        path.parent == BUILT_IN_FOLDERS["clbench.methods"] and path.name in _GROUPS["files_in_methods"]
    )
    return is_shipped or path.parent == BUILT_IN_FOLDERS["clbench.baselines"]


def is_reference(method: MethodFacts) -> bool:
    return method.name in _AFTER_USERS


def expand_names(given: str | Sequence[str], everything: Iterable[str]) -> list[str]:
    """The names that --methods stands for."""
    groups = {"all": list(everything), "paper": list(PAPER_METHODS)}
    names = map(str.strip, given.split(",") if isinstance(given, str) else given)
    return list(dict.fromkeys(one for name in names for one in groups.get(name, [name])))


def table_position(method: MethodFacts) -> tuple[int, str]:
    """The paper's methods, then users', then the references."""
    name = method.name
    if is_reference(method):
        return len(PAPER_METHODS) + 1 + _AFTER_USERS.index(name), name
    return PAPER_METHODS.index(name) if name in PAPER_METHODS else len(PAPER_METHODS), name


def in_table_order(methods: Mapping[str, _M]) -> dict[str, _M]:
    return {method.name: method for method in sorted(methods.values(), key=table_position)}
