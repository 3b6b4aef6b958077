"""The run record: one small JSON file a run. docs/records.md describes the format."""

import json
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, model_validator

from clbench.support.errors import InputError
from clbench.support.files import digest

FORMAT_VERSION = 1

Value = bool | int | float | str | None
ScoredSplit = Literal["test", "validation"]


class MethodFacts(BaseModel):
    name: str
    label: str
    code: str
    continual: bool
    episodic: bool
    defaults: dict[str, Value]


class Config(BaseModel):
    """A method with all of its settings: one row of a table."""

    method: str
    settings: dict[str, Value]
    options: dict[str, Value]

    @cached_property
    def key(self) -> str:
        return json.dumps([self.method, self.settings, self.options], sort_keys=True)


class Planned(NamedTuple):
    config: Config
    order: int
    seed: int


class BenchmarkFacts(BaseModel):
    name: str
    description: str
    synthetic: bool
    # Each task's name and its title in tables.
    tasks: dict[str, str]
    orders: list[list[str]]


class DataFacts(BaseModel):
    fingerprint: str
    origin: Literal["synthetic", "public", "local"]
    classes: int
    # The smallest task's training rows, before sampling.
    available: int


class Identity(BaseModel):
    """Everything that decides a run's result, hardware and library versions aside."""

    config: Config
    order: int
    tasks: list[str]
    seed: int
    split: ScoredSplit
    data: str
    encoder: str
    code: str
    engine: int

    @property
    def place(self) -> tuple[str, int, int]:
        """Equal for the same run on other code or data."""
        return self.config.key, self.order, self.seed

    @cached_property
    def run_id(self) -> str:
        return digest(self.model_dump())


class RunSpec(BaseModel):
    """A run before it is trained."""

    identity: Identity
    profile: str
    variant: str
    method: MethodFacts
    benchmark: BenchmarkFacts
    data: DataFacts
    # Each task's rows trained on and scored.
    rows: dict[str, tuple[int, int]]

    @property
    def title(self) -> str:
        return run_title(self.method.name, self.variant, self.identity.order, self.identity.seed)


def run_title(method: str, variant: str, order: int, seed: int) -> str:
    return f"{method}{f' ({variant})' if variant else ''}, order {order}, seed {seed}"


class Outcome(BaseModel):
    # In percent, on each task's whole test set after the last task.
    accuracy: dict[str, FiniteFloat]
    # The same after each task, on a fixed sample of each test set.
    curve: list[dict[str, FiniteFloat]]
    optimizer_steps: int
    memory_reads: int | None
    memory_peak: int
    mean_loss: float
    # By episode: how many distinct words occur once in memory, twice, and so on.
    unigrams: dict[int, dict[int, int]]
    seconds: float
    peak_memory_mb: int = 0

    @property
    def average(self) -> float:
        return sum(self.accuracy.values()) / len(self.accuracy)


class Record(RunSpec):
    format: int = FORMAT_VERSION
    run_id: str
    created: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    # A failed run has the type of its error instead of an outcome.
    outcome: Outcome | None = None
    error: str | None = None
    environment: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.run_id != self.identity.run_id:
            raise ValueError("a record's identity was changed after the run")
        if (self.outcome is None) == (self.error is None):
            raise ValueError("a record has either an outcome or an error")
        if self.outcome and sorted(self.outcome.accuracy) != sorted(self.identity.tasks):
            raise ValueError("a record has one accuracy for each task")
        return self

    @classmethod
    def of(
        cls, spec: RunSpec, outcome: Outcome | None, environment: dict[str, str], error: str | None = None
    ) -> Self:
        return cls(
            **dict(spec), run_id=spec.identity.run_id, outcome=outcome, error=error, environment=environment
        )

    @property
    def result(self) -> Outcome:
        assert self.outcome is not None, "a failed run is never scored"
        return self.outcome

    @property
    def is_untrained(self) -> bool:
        """Whether its stream ended before the first episode did."""
        outcome = self.outcome
        return bool(self.method.episodic and outcome and not (outcome.optimizer_steps or outcome.mean_loss))

    def to_json(self) -> str:
        """One top-level key a line: small, and readable in a diff."""
        values = {"format": self.format, "run_id": self.run_id} | self.model_dump(mode="json")
        return "{\n" + ",\n".join(f'"{key}": {json.dumps(value)}' for key, value in values.items()) + "\n}\n"


def read_versioned(path: Path) -> dict[str, Any]:
    """Raises InputError for a newer format, and ValueError for a damaged file."""
    values = json.loads(path.read_bytes())
    if not isinstance(values, dict) or not isinstance(version := values.get("format"), int):
        raise ValueError("no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this clbench reads up to {FORMAT_VERSION}; upgrade clbench"
        )
    return values


def read_record(path: Path) -> Record:
    return Record.model_validate(read_versioned(path))
