"""Cached inputs as tensors. A worker keeps the last data it loaded."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import torch

from clbench.models.inputs import SplitInputs, TaskInputs, load_blocks
from clbench.training.census import RowIndex
from clbench.training.stream import Task


@dataclass(frozen=True)
class Data:
    train: list[Task]
    test: list[Task]
    text_files: list[Path]

    @cached_property
    def index(self) -> RowIndex:
        return RowIndex(self.train)

    @cached_property
    def train_texts(self) -> list[list[str]]:
        return [json.loads(path.read_bytes()) for path in self.text_files]


@lru_cache(maxsize=1)
def load_data(tasks: tuple[TaskInputs, ...]) -> Data:
    train, test = [], []
    for task in tasks:
        rows = _load(task.name, task.train)
        if task.test is None:
            train.append(rows.take(slice(-task.held_out)))
            test.append(rows.take(slice(-task.held_out, None)))
        else:
            train.append(rows)
            test.append(_load(task.name, task.test))
    return Data(train, test, [task.text_file for task in tasks])


def _load(name: str, split: SplitInputs) -> Task:
    labels = torch.frombuffer(bytearray(split.labels), dtype=torch.int16).long()
    return Task(name, torch.from_numpy(load_blocks(list(split.blocks))), labels)
