"""What makes a run the run it is. Its hash is the run id."""

import json
from functools import cached_property
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from clbench.records.settings import INPUT_KEYS, StoredSettings, Value
from clbench.support.files import digest

ScoredSplit = Literal["test", "validation"]


class Config(BaseModel):
    """A method with all of its settings: one row of a table."""

    method: str
    settings: StoredSettings
    options: dict[str, Value]

    @cached_property
    def key(self) -> str:
        return json.dumps([self.method, self.settings, self.options], sort_keys=True)

    @cached_property
    def inputs_key(self) -> str:
        """Equal for runs that are given the same inputs."""
        return digest([self.settings[key] for key in INPUT_KEYS])

    @property
    def values(self) -> dict[str, Value]:
        """The options, then the settings. In a stored run, an option may hide a setting of its name."""
        return self.options | self.settings | self.options


class Planned(NamedTuple):
    config: Config
    order: int
    seed: int


class Identity(BaseModel):
    """Everything that decides a run's result, hardware and library versions aside.

    A new field must be `added_later`, or every stored run would get another id.
    """

    # A stored field that is no longer used stays with its record.
    model_config = ConfigDict(extra="allow")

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

    @property
    def version(self) -> str:
        """Equal for runs that may be averaged: they differ in order and seed alone."""
        return digest(self.model_dump(exclude={"order", "tasks", "seed"}))

    @cached_property
    def run_id(self) -> str:
        return digest(self.model_dump())
