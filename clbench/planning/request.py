"""What a user asks for: the options that the commands and the Python functions share."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clbench.records.settings import PROFILES
from clbench.support.errors import InputError, unknown

DEFAULT_BENCHMARK = "maml-cl"
DEFAULT_SEEDS = "0-4"
Numbers = str | int | Iterable[int]
Overrides = dict[str, list[Any]]
_MOST_NUMBERS = 10_000


@dataclass(frozen=True)
class Request:
    benchmark: str | Path | None = None
    profile: str | None = None
    data: str | Path | None = None
    results: str | Path | None = None
    overrides: Overrides = field(default_factory=dict)
    methods_dirs: Sequence[Path] = ()
    validation: bool = False
    device: str = "auto"
    # None is all but the extra methods.
    methods: str | Sequence[str] | None = None
    # True for the winners in the experiment's own folder, or the file that holds others.
    tuned: bool | str | Path = False
    # Whether tables show the runs of an earlier release or code, in place of the current ones.
    outdated: bool = False
    # Whether the runs and winners that ship with clbench count as the results folder's too.
    with_published: bool = False
    metric: str = "accuracy"

    @property
    def names_methods(self) -> bool:
        return self.methods not in (None, "all")

    @property
    def data_folder(self) -> Path | None:
        data = self.data or os.environ.get("CLBENCH_DATA")
        return Path(data).expanduser() if data else None


def profile_name(given: str | None) -> str:
    name = given or os.environ.get("CLBENCH_PROFILE") or "quick"
    if name not in PROFILES:
        raise unknown("profile", name, PROFILES)
    return name


def parse_overrides(assignments: Iterable[str] | Mapping[str, Any]) -> Overrides:
    """KEY=VALUE texts, or a mapping whose values may be lists."""
    if isinstance(assignments, Mapping):
        return {
            key: list(value) if isinstance(value, list | tuple) else [value]
            for key, value in assignments.items()
        }
    overrides: Overrides = {}
    for assignment in assignments:
        key, _, values = map(str.strip, assignment.partition("="))
        if not key or not all(map(str.strip, values.split(","))):
            raise InputError(f"--set {assignment}: write KEY=VALUE or KEY=VALUE,VALUE, such as lr=1e-3")
        given = [value.strip() for value in values.split(",")]
        if overrides.setdefault(key, given) != given:
            both = ",".join(overrides[key] + given)
            raise InputError(f"--set {key} is given twice; keep one, or sweep with --set {key}={both}")
    return overrides


def parse_numbers(given: str | int | Iterable[int], what: str, lowest: int, highest: int) -> list[int]:
    """Reads "1-3,5"."""
    numbers: list[int] = []
    for part in str(given).split(",") if isinstance(given, str | int) else map(str, given):
        if not (match := re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", part)):
            raise InputError(
                f"cannot read the {what} '{part}'; write numbers and ranges, such as {lowest}-2,4"
            )
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last or last - first > _MOST_NUMBERS:
            raise InputError(f"the {what} range {part} must rise, and hold at most {_MOST_NUMBERS:,} numbers")
        if first < lowest or last > highest:
            raise InputError(
                f"there is no {what} {first if first < lowest else last}; choose from {lowest}-{highest}"
            )
        numbers += range(first, last + 1)
    if not numbers:
        raise InputError(f"no {what} was chosen")
    return sorted(set(numbers))


def parse_seeds(given: Numbers) -> list[int]:
    return parse_numbers(given, "seed", 0, 2**31 - 1)
