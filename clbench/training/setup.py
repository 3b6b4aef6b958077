"""What a run needs to know, and the plain model that is built from it."""

import copy
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from clbench.data.streams import Stream
from clbench.models.chunks import Limits
from clbench.models.classifier import Classifier
from clbench.records.settings import Settings, Value
from clbench.training.seeding import derive_seed, seed_globals


@dataclass(frozen=True)
class Setup:
    settings: Settings
    options: dict[str, Value]
    classes: int
    seed: int
    stream: Stream
    device: str
    encoder_folder: Path
    pooling: str = "auto"
    # Whether one training serves every order. It is then scored only at its end.
    is_trained_once: bool = False
    # What the cached features of one example would cost to compute.
    feature_flops: float = 0.0
    # None for the device's default.
    limits: Limits | None = None


def plain_model(setup: Setup, input_width: int, hidden_layer: bool) -> Classifier:
    if setup.settings.frozen:
        return classifier_on(None, input_width, hidden_layer, setup)
    from clbench.models.encoders import load_encoder

    encoder = copy.deepcopy(load_encoder(setup.encoder_folder, setup.pooling))
    encoder.limits = setup.limits or Limits.default(torch.device(setup.device))
    return classifier_on(encoder, encoder.width, hidden_layer, setup)


def classifier_on(encoder: nn.Module | None, width: int, hidden_layer: bool, setup: Setup) -> Classifier:
    """Also seeds the global generators for the run."""
    settings = setup.settings
    seed_globals(derive_seed("head", setup.seed))
    hidden_width = settings.hidden_width if hidden_layer or settings.frozen else None
    model = Classifier(encoder, width, hidden_width, setup.classes, settings.precision == "bf16")
    seed_globals(derive_seed("training", setup.seed))
    return model.to(setup.device)
