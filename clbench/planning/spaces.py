"""Search spaces, and the files that give them. docs/comparing-methods.md gives the format."""

import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from clbench.discovery.code import BUILT_IN_FOLDERS, short_path
from clbench.discovery.method import Method
from clbench.planning.grid import Grid, tunable_keys
from clbench.records.settings import Settings, Value
from clbench.records.toml_files import read_toml
from clbench.records.tuning import NEVER_TUNED
from clbench.support.console import warn
from clbench.support.errors import InputError, first_problem, unknown
from clbench.support.files import digest

SEARCH_FILE = "search.toml"
# As multiples of a method's default, so that every method and profile gets ranges of one width.
_RATE_RANGES = {"lr": (1 / 10, 100), "inner_lr": (1 / 30, 30)}
# Where 0 lies for a search on a log scale, as a share of the range.
_PLACE_OF_ZERO = -1 / 3


class Range(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    low: float
    high: float
    scale: Literal["log", "linear"] = "log"

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.scale == "log" and self.low <= 0:
            raise ValueError('low must be above 0, unless you add scale = "linear"')
        return self

    def at(self, share: float) -> float:
        """A share below 0 or above 1 lies past an edge. A range of one sign keeps to that sign."""
        if self.scale == "log":
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + (self.high - self.low) * share
            value = min(max(value, 0 if self.low >= 0 else value), 0 if self.high <= 0 else math.inf)
        # Two digits, and more where the range is too narrow for two to tell values apart, as 0.99 to 1.
        digits = 2 + max(0, round(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low))))
        return float(f"{value:.{digits}g}")

    def share_of(self, value: Value) -> float:
        """A default that is no number, such as None, stands in the middle."""
        if not isinstance(value, int | float):
            return 0.5
        if self.scale == "linear":
            return (value - self.low) / (self.high - self.low)
        return math.log(value / self.low, self.high / self.low) if value > 0 else _PLACE_OF_ZERO

    def __contains__(self, value: Value) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    @property
    def extremes(self) -> list[Value]:
        return [self.low, self.high]


class WholeRange(Range):
    def at(self, share: float) -> int:
        return round(super().at(share))


class Choice(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    values: list[Value] = Field(min_length=1)

    def at(self, share: float) -> Value:
        return self.values[int(share * len(self.values))]

    def __contains__(self, value: Value) -> bool:
        return value in self.values

    @property
    def extremes(self) -> list[Value]:
        return self.values


Space = dict[str, Range | Choice]


def fingerprint(space: Space) -> str:
    return digest({key: values.model_dump() for key, values in space.items()})


def space_files(method: Method, folders: Sequence[Path]) -> list[Path]:
    """A method's file is the one beside it. Those in the user's folders may change a built-in's too."""
    beside = method.source.path.parent
    users = [Path("methods"), *folders] if beside in BUILT_IN_FOLDERS.values() else []
    return [(folder / SEARCH_FILE).resolve() for folder in [beside, *users]]


def search_spaces(
    methods: Sequence[Method], grid: Grid, folders: Sequence[Path], known: Collection[str]
) -> dict[str, Space]:
    paths = {method.name: space_files(method, folders) for method in methods}
    files = {path: _read(path, known) for path in {path for some in paths.values() for path in some}}
    spaces = {}
    for method in methods:
        space = _rates(method, grid)
        for path in paths[method.name]:
            for key, given in files[path].get(method.name, {}).items():
                try:
                    space[key] = _dimension(method, grid, key, given)
                except (InputError, ValidationError) as error:
                    problem = first_problem(error) if isinstance(error, ValidationError) else error
                    raise InputError(f"{short_path(path)}, [{method.name}] {key}: {problem}") from error
        # Sorted, so that moving a line in the file does not change the trials.
        spaces[method.name] = {key: space[key] for key in sorted(space, key=lambda key: (key != "lr", key))}
    return spaces


def _read(path: Path, known: Collection[str]) -> dict[str, dict[str, Any]]:
    tables = read_toml(path) if path.is_file() else {}
    if isinstance(tables.get("format"), int):
        del tables["format"]
    for name, table in tables.items():
        if not isinstance(table, dict) or (table.keys() & {"low", "high"} and name not in known):
            raise InputError(f"{short_path(path)}: write {name} under its method's name, as in [my-method]")
        if name not in known:
            warn(f"{short_path(path)}: {unknown('method', name, known)}")
    return tables


def _rates(method: Method, grid: Grid) -> Space:
    defaults = grid.default(method).settings
    return {
        rate: Range(low=default * low, high=default * high)
        for rate, (low, high) in _RATE_RANGES.items()
        if rate in method.rates and (default := float(str(defaults[rate])))
    }


def _dimension(method: Method, grid: Grid, key: str, given: Any) -> Range | Choice:
    if key in NEVER_TUNED:
        raise InputError("it is a budget, which is never tuned")
    if key not in tunable_keys(method):
        raise unknown("setting to tune", key, tunable_keys(method))
    is_used = {rate: rate in method.rates for rate in _RATE_RANGES} | {"adam_eps": "lr" in method.rates}
    is_used |= dict.fromkeys(["replay_interval", "replay_rate"], method.sparse_replay)
    if not is_used.get(key, True):
        raise InputError("the method ignores this setting")
    if not isinstance(given, list | dict):
        raise InputError("write a range, as { low = 0.1, high = 10 }, or a list of values")
    kind = WholeRange if _is_whole(method.schemas, key) else Range
    dimension = Choice(values=given) if isinstance(given, list) else kind.model_validate(given)
    # As the method's own type gives them, so that "none" and None, or 1 and "1", are one point.
    parsed = [grid.single(method, **{key: value}).values[key] for value in dimension.extremes]
    return Choice(values=list(dict.fromkeys(parsed))) if isinstance(dimension, Choice) else dimension


def _is_whole(schemas: Mapping[str, dict[str, Any]], key: str) -> bool:
    schema = schemas[key] if key in schemas else Settings.model_json_schema()["properties"][key]
    return "number" not in {form.get("type") for form in schema.get("anyOf", [schema])}
