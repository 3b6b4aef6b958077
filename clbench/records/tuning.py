"""tuned.toml: each method's winning settings, with the search that found them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, Self

import tomlkit
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from clbench.records.formats import FORMAT_VERSION
from clbench.records.settings import Value
from clbench.records.toml_files import read_toml
from clbench.support.errors import InputError, first_problem
from clbench.support.files import editing, write_text

TUNED_FILE = "tuned.toml"
# They are budgets: more of either is always better, so a search would only reward spending.
NEVER_TUNED = ("memory_size", "epochs")


def without_none(values: Any) -> Any:
    """TOML has no null, so it is written as --set takes it."""
    if not isinstance(values, Mapping):
        return values
    return {key: "none" if value is None else value for key, value in values.items()}


Values = Annotated[dict[str, Value], BeforeValidator(without_none)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Trial(_Part):
    settings: Values
    # The mean validation score of its runs. None if one of them diverged.
    score: float | None = None
    # Of a finalist: the same on each set of further seeds. Its rivals had those sets in the same order.
    confirmations: list[float | Literal["diverged"]] = []

    @property
    def confirmed(self) -> list[float]:
        """Empty unless it was a finalist, and never diverged."""
        scores = [score for score in self.confirmations if isinstance(score, float)]
        return scores if len(scores) == len(self.confirmations) else []


class Conditions(_Part):
    """What a method's trials ran on."""

    benchmark: str
    profile: str
    orders: list[int] = Field(min_length=1)
    seeds: list[int] = Field(min_length=1)
    # The fingerprint of the training files alone: tuning opens no test file.
    data: str
    encoder: str
    code: str
    engine: int
    # Those of the experiment, and what --set held fixed.
    settings: Values
    fixed: Values = {}
    # As in a record.
    inputs: dict[str, str] = {}
    # A hash of the search space, whatever --set held fixed.
    space: str = ""
    metric: str = "accuracy"
    lower_is_better: bool = False


class Search(_Part):
    winner: Values
    tuned_on: Conditions
    trials: list[Trial] = Field(min_length=1)
    # The method's other validation runs in the folder, any of which may have guided its author.
    further_runs: int = Field(default=0, ge=0)
    # What --trials was, where the space had fewer points.
    allowed_trials: int = Field(default=0, ge=0)

    @model_validator(mode="wrap")
    @classmethod
    def _from_further_trials(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """Release 0.2 counted those in trials."""
        if not (isinstance(values, dict) and isinstance(trials := values.get("further_trials"), int)):
            return validate(values)
        search = validate({key: value for key, value in values.items() if key != "further_trials"})
        search.further_runs = trials * search.runs_a_trial
        return search

    @property
    def runs_a_trial(self) -> int:
        return len(self.tuned_on.orders) * len(self.tuned_on.seeds)

    @property
    def runs(self) -> int:
        """Of the search itself. A diverged trial counts in full."""
        return self.runs_a_trial * sum(1 + len(trial.confirmations) for trial in self.trials)

    @property
    def best(self) -> Trial | None:
        return best_trial(self.trials, self.tuned_on.lower_is_better)

    @property
    def is_edited(self) -> bool:
        return self.best is None or self.best.settings != self.winner


class Tuning(_Part):
    format: int
    methods: dict[str, Search]


def best_trial(trials: list[Trial], lower_is_better: bool = False) -> Trial | None:
    """The further seeds choose, where there were any. A tie goes to the earlier trial: the defaults."""
    if any(trial.confirmations for trial in trials):
        scores = [(trial, trial.confirmed) for trial in trials if trial.confirmed]
    else:
        scores = [(trial, [trial.score]) for trial in trials if trial.score is not None]
    # Seeds differ in difficulty, and the last may not have been reached by all, so each meets its own.
    reference = max((values for _, values in scores), key=len, default=[])

    def lead(values: list[float]) -> float:
        gap = fmean(value - other for value, other in zip(values, reference, strict=False))
        return round(-gap if lower_is_better else gap, 9)

    return max(scores, key=lambda pair: lead(pair[1]))[0] if scores else None


def read_tuning(path: Path) -> Tuning:
    if not path.is_file():
        raise InputError(f"there are no winners: {path} is not a file. `clbench tune` writes it.")
    try:
        return Tuning.model_validate(read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}") from error


def stored_tuning(folder: Path) -> Tuning | None:
    return read_tuning(folder / TUNED_FILE) if (folder / TUNED_FILE).exists() else None


def add_searches(folder: Path, searches: Mapping[str, Search]) -> Tuning:
    """Other methods keep theirs."""
    with editing(folder):
        kept = stored.methods if (stored := stored_tuning(folder)) else {}
        tuning = Tuning(format=FORMAT_VERSION, methods=kept | dict(searches))
        write_text(folder / TUNED_FILE, _as_toml(tuning))
    return tuning


def _as_toml(tuning: Tuning) -> str:
    methods = {
        name: {
            "winner": _inline(search.winner),
            "trials": _one_a_line(search.trials),
            **search.model_dump(include={"further_runs", "allowed_trials"}, exclude_defaults=True),
            "tuned_on": search.tuned_on.model_dump(exclude_defaults=True),
        }
        for name, search in tuning.methods.items()
    }
    heading = "# Written by `clbench tune`. Scores are on validation data. A trial without one diverged.\n"
    return heading + tomlkit.dumps({"format": tuning.format, "methods": methods})


def _one_a_line(trials: list[Trial]) -> Any:
    lines = tomlkit.array()
    lines.extend(_inline(trial.model_dump(exclude_defaults=True)) for trial in trials)
    return lines.multiline(True)


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update({key: _inline(value) if isinstance(value, dict) else value for key, value in values.items()})
    return table
