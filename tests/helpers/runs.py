"""Runs in the test's own process, on generated tensors."""

import contextlib
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from clbench.commands.methods import find_methods
from clbench.data.streams import Stream
from clbench.discovery.loading import load_method
from clbench.models.tokens import PADDING
from clbench.records.settings import Settings
from clbench.training.data import Data
from clbench.training.method.rows import numbered
from clbench.training.method.stream import Task
from clbench.training.run import Run
from clbench.training.setup import Setup

LABELS = {"yelp": range(5), "agnews": range(5, 9), "amazon": range(5)}
NAMES = ("a", "ab", "b c", "D", "e!", "f", "g", "h", "ia")


@dataclass(frozen=True)
class GeneratedData(Data):
    def __post_init__(self):
        count = 0
        for task in [*self.train, *self.test]:
            numbered(task.x, np.arange(count, count + len(task)))
            count += len(task)

    @cached_property
    def texts(self):
        labels = torch.cat([task.y for task in [*self.train, *self.test]]).tolist()
        return [f"word{(label + (n % 7 == 0)) % 9} {n % 97:07}" for n, label in enumerate(labels)]


def make_data(train=200, test=40, tokens=False):
    """Three tasks shaped like the paper's, as features or as rows of token ids."""
    generator = torch.Generator().manual_seed(0)
    centres = torch.randn(9, 16, generator=generator)

    def task(name, rows):
        y = torch.tensor(LABELS[name]).repeat(rows)[:rows]
        if not tokens:
            return Task(name, 1 + centres[y] + torch.randn(rows, 16, generator=generator), y)
        x = torch.randint(20, 70, (rows, 12), generator=generator, dtype=torch.int32)
        x[:, 1] = y + 5
        beyond = torch.arange(12) >= torch.randint(7, 13, (rows, 1), generator=generator)
        return Task(name, x.masked_fill(beyond, PADDING), y)

    return GeneratedData(*([task(name, rows) for name in LABELS] for rows in (train, test)), [])


@cache
def catalog():
    with tempfile.TemporaryDirectory() as empty, contextlib.chdir(empty):
        return find_methods([])


@cache
def built_in(name):
    return load_method(catalog().methods[name])


def make_setup(
    method, encoder=None, order=tuple(LABELS), seed=0, device="cpu", limits=None, stream=None, **values
):
    settings = {"encoder": "toy", "frozen": encoder is None, "lr": 1e-2, "inner_lr": 0.1, "hidden_width": 12}
    # The data is shaped like the paper's, and so is the head.
    settings["head"] = "full"
    settings |= {key: value for key, value in values.items() if key in Settings.model_fields}
    options = {key: value for key, value in values.items() if key not in Settings.model_fields}
    if "features" in vars(method):
        options.setdefault("features", 100)
    if options.get("memory_size", getattr(method, "memory_size", None)) == "auto":
        options["memory_size"] = 45
    return Setup(
        settings=Settings(**settings),
        options=options,
        classes=9,
        seed=seed,
        stream=Stream(tuple(order), **(stream or {})),
        device=device,
        encoder_folder=encoder and Path(encoder),
        limits=limits,
        class_names=NAMES,
    )


def make_run(method, data=None, encoder=None, checkpoint=None, plugins=(), **values):
    method = built_in(method) if isinstance(method, str) else method
    data = data or make_data(tokens=encoder is not None)
    run = Run(method, make_setup(method, encoder, **values), data, checkpoint)
    run.strategy.plugins[:0] = plugins
    return run


def trained(*args, **kwargs):
    run = make_run(*args, **kwargs)
    run.advance()
    return run


def weights(model):
    return torch.cat([weight.detach().flatten() for weight in model.parameters()])


def result(run):
    """Everything that two equal runs share."""
    return run.outcome().model_dump(exclude={"seconds"}), weights(run.strategy.model).tolist()


def hook(name, action):
    """A plugin that calls `action(strategy)` at one hook."""
    return SimpleNamespace(**{name: lambda strategy, **_: action(strategy)})


def relative_error(ours, theirs):
    return float((ours - theirs).detach().norm() / theirs.detach().norm())
