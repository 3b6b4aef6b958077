"""The harness's settings and the profiles."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    model_validator,
)

from clbench.support.errors import InputError, first_problem, unknown

# Raise this when the harness's arithmetic changes: every stored run then counts as outdated.
ENGINE_VERSION = 3
ROWS_PER_CLASS = 5

# "auto" is five rows a class.
MemorySize = int | Literal["auto", "unlimited"]
_Size = Annotated[
    Annotated[int, Field(ge=1)] | None, BeforeValidator(lambda size: None if size == "all" else size)
]
_NONE = BeforeValidator(lambda value: None if value == "none" else value)
_Rate = Annotated[Annotated[float, Field(gt=0)] | None, _NONE]
# In examples. "auto" depends on the stream.
_Interval = Annotated[Annotated[int, Field(ge=1)] | Literal["auto"] | None, _NONE]


Value = bool | int | float | str | None

# Marks a setting whose values are variants, shown side by side. Runs that differ in any other setting
# belong to different experiments, and no table mixes them.
_VARIANT = object()
_T = TypeVar("_T")
Variant = Annotated[_T, _VARIANT]


class Settings(BaseModel):
    """What a run depends on, apart from its method, order and seed. docs/commands.md describes each."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    encoder: str = Field(min_length=1)
    frozen: bool
    max_tokens: int = Field(200, ge=4, le=8192)
    train_size: _Size = None
    test_size: _Size = None
    curve_size: int = Field(2000, ge=1)
    sample_seed: int = Field(0, ge=0, lt=2**32)
    validation_share: float = Field(1500 / 11500, gt=0, lt=1)
    precision: Literal["fp32", "bf16"] = "fp32"
    threads: int = Field(1, ge=1)

    lr: Variant[float] = Field(gt=0)
    inner_lr: Variant[float] = Field(ge=0)
    adam_eps: Variant[float] = Field(1e-6, gt=0)
    batch_size: Variant[int] = Field(25, ge=1)
    support_batches: Variant[int] = Field(5, ge=1)
    hidden_width: Variant[int] = Field(768, ge=1)
    replay_interval: Variant[int] = Field(9600, ge=1)
    replay_rate: Variant[float] = Field(0.01, gt=0, le=1)

    pooling: Literal["auto", "pooler", "first", "last", "mean"] = "auto"
    epochs: Variant[int] = Field(1, ge=1)
    each_order: Variant[bool] = False
    head: Literal["growing", "full"] = "growing"
    # None is `lr`.
    head_lr: Variant[_Rate] = None

    shots: Annotated[Annotated[int, Field(ge=1)] | None, _NONE] = None
    blur: float = Field(0.0, ge=0, lt=1)
    eval_every: _Interval = "auto"
    online_delay: _Interval = "auto"

    answers_in: Literal["classes", "words"] = "classes"

    @model_validator(mode="after")
    def _words_need_no_head(self) -> Self:
        if self.answers_in == "words" and (self.frozen or self.head != "full"):
            raise ValueError(
                "a model that answers in words needs frozen=false and head=full, as in profile t5"
            )
        return self

    @model_validator(mode="after")
    def _interval_holds_a_batch(self) -> Self:
        if self.replay_interval < self.batch_size:
            raise ValueError(f"replay_interval must be at least batch_size ({self.batch_size})")
        return self

    @property
    def replay_batches(self) -> int:
        """Memory batches in one sparse replay."""
        # Rounded first: in binary, 2500 * 0.29 / 25 falls just short of 29.
        return max(1, int(round(self.replay_interval * self.replay_rate / self.batch_size, 9)))

    @property
    def batches_between_replays(self) -> int:
        return self.replay_interval // self.batch_size

    @property
    def episodes_between_replays(self) -> int:
        return -(-(self.batches_between_replays + 1) // (self.support_batches + 1))


# What a record means when it lacks a setting. A new setting gets the value that runs had before it existed.
IMPLIED: dict[str, Value] = {
    "pooling": "auto",
    "epochs": 1,
    "each_order": False,
    "head": "full",
    "head_lr": None,
    "shots": None,
    "blur": 0.0,
    "eval_every": "auto",
    "online_delay": "auto",
    "answers_in": "classes",
}
VARIANT_KEYS = tuple(key for key, field in Settings.model_fields.items() if _VARIANT in field.metadata)
# What decides the inputs that a model is given.
INPUT_KEYS = (
    "encoder",
    "frozen",
    "pooling",
    "max_tokens",
    "train_size",
    "test_size",
    "curve_size",
    "sample_seed",
    "validation_share",
)
# These change what is measured of a model, or its rounding, but not what it is trained on.
SCORING_KEYS = ("test_size", "curve_size", "eval_every", "online_delay", "threads")
STREAM_KEYS = ("shots", "blur", "eval_every", "online_delay")
EPISODE_KEYS = ("inner_lr", "support_batches")
EXPERIMENT_KEYS = tuple(key for key in Settings.model_fields if key not in VARIANT_KEYS)
# Not a setting of a run: it is the train_size of the runs behind Table 3's brackets.
FULL_SIZE = "full_size"

# docs/profiles.md has the validation grids behind the rates of `quick` and `small`.
PROFILES: dict[str, dict[str, Any]] = {
    "quick": {
        "encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "frozen": True,
        "lr": 3e-4,
        "inner_lr": 3e-2,
    },
    "small": {"encoder": "google/bert_uncased_L-2_H-128_A-2", "frozen": False, "lr": 1e-4, "inner_lr": 3e-2},
    "paper": {"encoder": "albert/albert-base-v2", "frozen": False, "lr": 3e-5, "inner_lr": 3e-3},
    # O-LoRA's recipe. Methods with adapters declare its rate of 1e-3; this one is for the whole model.
    "t5": {
        "encoder": "google-t5/t5-small",
        "frozen": False,
        "answers_in": "words",
        "head": "full",
        "max_tokens": 512,
        "batch_size": 8,
        "curve_size": 100,
        "lr": 1e-4,
        "inner_lr": 0.0,
        "adam_eps": 1e-8,
    },
}


def make_settings(values: Mapping[str, Any]) -> Settings:
    for key in values:
        if key not in Settings.model_fields:
            raise unknown("setting", key, [*Settings.model_fields, FULL_SIZE])
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        given = f" (given {values[str(place[0])]!r})" if place and place[0] in values else ""
        raise InputError(f"bad setting {first_problem(error)}{given}") from error


def profile_defaults(profile: str) -> dict[str, Value]:
    return make_settings(PROFILES[profile]).model_dump()


def _with_implied(values: dict[str, Value]) -> dict[str, Value]:
    return values and values | {key: values.get(key, default) for key, default in IMPLIED.items()}


def _without_implied(values: dict[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in values.items() if (key, value) not in IMPLIED.items()}


# Complete in memory. In files and hashes, an implied value is left out.
StoredSettings = Annotated[dict[str, Value], AfterValidator(_with_implied), PlainSerializer(_without_implied)]
