"""tuned.toml: each method's winning settings, with the search that found them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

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
    # The mean validation accuracy of its runs. None if one of them diverged.
    score: float | None = Field(None, ge=0, le=100)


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


class Search(_Part):
    winner: Values
    tuned_on: Conditions
    trials: list[Trial] = Field(min_length=1)
    # Other values of the searched settings that had validation runs, as from an earlier range.
    further_trials: int = Field(0, ge=0)

    @property
    def is_edited(self) -> bool:
        best = best_trial(self.trials)
        return best is None or best.settings != self.winner


class Tuning(_Part):
    format: int
    methods: dict[str, Search]


def best_trial(trials: list[Trial]) -> Trial | None:
    """A tie goes to the earlier trial, and so to the defaults."""
    finished = [trial for trial in trials if trial.score is not None]
    return max(finished, key=lambda trial: trial.score or 0, default=None)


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
            **search.model_dump(include={"further_trials"}, exclude_defaults=True),
            "tuned_on": search.tuned_on.model_dump(exclude_defaults=True),
        }
        for name, search in tuning.methods.items()
    }
    heading = "# Written by `clbench tune`. Scores are validation accuracies. A trial without one diverged.\n"
    return heading + tomlkit.dumps({"format": tuning.format, "methods": methods})


def _one_a_line(trials: list[Trial]) -> Any:
    lines = tomlkit.array()
    lines.extend(_inline(trial.model_dump(exclude_none=True)) for trial in trials)
    return lines.multiline(True)


def _inline(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update({key: _inline(value) if isinstance(value, dict) else value for key, value in values.items()})
    return table
