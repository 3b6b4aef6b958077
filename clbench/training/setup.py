"""What a run needs to know, and the strategy that is built from it."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from clbench.models.chunks import Limits
from clbench.models.classifier import Classifier
from clbench.models.inputs import ClassGroups
from clbench.models.traffic import TRAFFIC
from clbench.records.settings import Settings, Value
from clbench.training.context import NEXT_CONTEXT, Context
from clbench.training.data import Data
from clbench.training.seeding import derive_seed, seed_globals
from clbench.training.strategy import Strategy


@dataclass(frozen=True)
class Setup:
    settings: Settings
    options: dict[str, Value]
    classes: int
    seed: int
    # The tasks' names.
    order: list[str]
    device: str
    encoder_folder: Path
    pooling: str = "auto"
    # Whether the score is the accuracy over all test examples, not the mean over tasks.
    is_split: bool = False
    # Whether the tasks are served as one stream, and scored only at its end.
    joins_tasks: bool = False
    # The test sets of a class split, where they are not those of the tasks that are trained on.
    test_groups: ClassGroups | None = None


def build_strategy(
    method: type[Strategy],
    setup: Setup,
    data: Data,
    limits: Limits | None = None,
    loggers: Sequence[Any] = (),
    code: Iterable[ModuleType] = (),
) -> Strategy:
    settings, device = setup.settings, torch.device(setup.device)
    encoder, width = None, data.train[0].x.shape[1]
    if not settings.frozen:
        from clbench.models.encoders import load_encoder

        encoder = copy.deepcopy(load_encoder(setup.encoder_folder, setup.pooling))
        encoder.limits, width = limits or Limits.default(device), encoder.width
    model = build_model(encoder, width, method.hidden_layer, setup)
    TRAFFIC.watch(width if settings.frozen else None)
    NEXT_CONTEXT.set(Context(data, setup.encoder_folder, settings.support_batches + 1, code))
    return method(model=model, settings=settings, options=setup.options, device=device, loggers=loggers)


def build_model(encoder: nn.Module | None, width: int, hidden_layer: bool, setup: Setup) -> Classifier:
    """Also seeds the global generators for the run."""
    settings = setup.settings
    seed_globals(derive_seed("head", setup.seed))
    hidden_width = settings.hidden_width if hidden_layer or settings.frozen else None
    model = Classifier(encoder, width, hidden_width, setup.classes, settings.precision == "bf16")
    seed_globals(derive_seed("training", setup.seed))
    return model.to(setup.device)
