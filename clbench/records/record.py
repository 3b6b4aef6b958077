"""The run record: one small JSON file a run. docs/records.md describes the format."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, FiniteFloat, model_validator

from clbench.records.formats import FORMAT_VERSION, added_later, parse_versioned
from clbench.records.identity import Identity
from clbench.records.settings import Settings, Value, make_settings
from clbench.support.files import digest

# State outside the memory beyond this is more than a few counters and masks.
SIZEABLE_BYTES = 4096
# A larger share of test texts that are also trained on is named wherever the results are.
SIZEABLE_OVERLAP = 0.01


class MethodFacts(BaseModel):
    model_config = ConfigDict(extra="allow")

    name: str
    label: str
    code: str
    continual: bool
    episodic: bool
    defaults: dict[str, Value]
    # Whether its inner steps move more than the head.
    adapts_encoder: bool = added_later(False)
    # Its own defaults for the harness's settings.
    settings: dict[str, Value] = added_later({})
    uses_task_identity: bool = added_later(False)
    # Whether it declares that the order of the examples cannot change its final result.
    order_free: bool = added_later(False)
    trains_encoder: bool = added_later(True)
    trains_all_classes: bool = added_later(False)

    def as_run(self, settings: dict[str, Value]) -> Settings:
        """A method that leaves the encoder alone reads cached features, whatever the others do."""
        return make_settings(
            settings | ({} if self.trains_encoder else {"frozen": True, "precision": "fp32"})
        )


class BenchmarkFacts(BaseModel):
    name: str
    description: str
    synthetic: bool
    # Whether one set of examples is split by class, so that each order has other tasks.
    is_split: bool = added_later(False)
    # Each task's name and its title in tables.
    tasks: dict[str, str]
    orders: list[list[str]]


class DataFacts(BaseModel):
    fingerprint: str
    origin: Literal["synthetic", "public", "local"]
    classes: int
    # The smallest task's training rows, before sampling.
    available: int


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
    # Whether a winner of `clbench tune` gave its variant, which is then no row of an untuned table.
    tuned: bool = added_later(False)
    # That winner. The run differs from it where --set has changed a searched setting.
    winner: dict[str, Value] = added_later({})
    # By task, or for a class split's pool: the share of the scored texts that are also trained on.
    overlap: dict[str, float] = added_later({})
    # Known once it has run: a hash of each file, module and variable that the method read besides its code.
    inputs: dict[str, str] = added_later({})

    def agrees_with(self, inputs: Mapping[str, str]) -> bool:
        """Whether whatever both have read was the same."""
        return all(inputs.get(name, value) == value for name, value in self.inputs.items())

    @property
    def title(self) -> str:
        return run_title(self.method.name, self.variant, self.identity.order, self.identity.seed)


def run_title(method: str, variant: str, order: int, seed: int) -> str:
    return f"{method}{f' ({variant})' if variant else ''}, order {order}, seed {seed}"


class Outcome(BaseModel):
    """Any further key is the value of a measure."""

    model_config = ConfigDict(extra="allow")

    # In percent, on each task's whole test set after the last task.
    accuracy: dict[str, FiniteFloat]
    # The same after each task, on a fixed sample of the test set of each task so far.
    curve: list[dict[str, FiniteFloat]]
    optimizer_steps: int
    memory_reads: int | None
    memory_peak: int
    mean_loss: float
    # By episode: how many distinct words occur once in memory, twice, and so on.
    unigrams: dict[int, dict[int, int]] = {}
    seconds: float
    peak_memory_mb: int = 0
    # Of a class split: the accuracy over all test examples, which is then the run's score.
    overall: FiniteFloat | None = added_later(None)
    # What the user should know about how the method trained.
    warnings: list[str] = added_later([])

    @property
    def measures(self) -> dict[str, Any]:
        """The further keys. A run that is older than a measure lacks it."""
        return self.model_extra or {}

    @property
    def average(self) -> float:
        return sum(self.accuracy.values()) / len(self.accuracy) if self.overall is None else self.overall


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


def parse_record(text: bytes, path: Path) -> Record:
    """The id is held to the identity as it was stored, whatever fields an identity has today."""
    values = parse_versioned(text, path)
    if digest(values.get("identity")) != values.get("run_id"):
        raise ValueError("a record's identity was changed after the run")
    return Record.model_validate(values)


def read_record(path: Path) -> Record:
    return parse_record(path.read_bytes(), path)
