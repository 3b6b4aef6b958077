"""The two kinds of answer, classes and words. Each owns its model, its loss and its scoring."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
from avalanche.evaluation.metrics import accuracy_metrics, loss_metrics
from torch import Tensor, nn

from clbench.models.chunks import Limits
from clbench.models.classifier import Classifier
from clbench.training.method.arrivals import Arrivals, MaskedCrossEntropy
from clbench.training.method.stream import Task
from clbench.training.seeding import derive_seed, seed_globals
from clbench.training.setup import Setup

_MOST_TIES = 0.1
_SCALES = {"minibatch": True, "epoch": True, "experience": True}


# Models are imported late, because transformers takes seconds and cached features have no use for it.
@dataclass(frozen=True)
class Classes:
    """A head scores each class, and the best score answers."""

    setup: Setup

    def pretrained(self) -> Any:
        """It is loaded once a process, and shared."""
        if self.setup.settings.frozen:
            return None
        from clbench.models.encoders import load_encoder

        return load_encoder(self.setup.encoder_folder, self.setup.pooling)

    def plain_model(self, input_width: int, hidden_layer: bool) -> nn.Module:
        """Also seeds the global generators for the run."""
        if (encoder := copy.deepcopy(self.pretrained())) is not None:
            encoder.limits = self.setup.limits or Limits.default(torch.device(self.setup.device))
        return self.classifier_on(encoder, input_width if encoder is None else encoder.width, hidden_layer)

    def classifier_on(self, encoder: nn.Module | None, width: int, hidden_layer: bool) -> Classifier:
        setup, settings = self.setup, self.setup.settings
        seed_globals(derive_seed("head", setup.seed))
        hidden_width = settings.hidden_width if hidden_layer or settings.frozen else None
        model = Classifier(encoder, width, hidden_width, setup.classes, settings.precision == "bf16")
        seed_globals(derive_seed("training", setup.seed))
        return model.to(setup.device)

    def can_take_less_memory(self) -> bool:
        limits = self.setup.limits
        return bool(not self.setup.settings.frozen and limits and limits.smaller())

    def criterion(self, arrivals: Arrivals) -> nn.Module:
        return MaskedCrossEntropy(arrivals)

    def metrics(self) -> list[Any]:
        return [*accuracy_metrics(**_SCALES), *loss_metrics(**_SCALES)]

    def confidence(self, scores: Tensor) -> Tensor:
        return scores.softmax(1).amax(1)

    def warning(self, scored: list[Task]) -> str | None:
        tied = sum(int(((task.x == task.x.amax(1, keepdim=True)).sum(1) > 1).sum()) for task in scored)
        if tied <= _MOST_TIES * sum(map(len, scored)):
            return None
        return (
            f"over {_MOST_TIES:.0%} of its test examples have no single best score, as if a sigmoid saturated"
        )


@dataclass(frozen=True)
class Words:
    """A language model writes a label's text. Its scores rule out every class but the one that it wrote."""

    setup: Setup

    def pretrained(self) -> Any:
        from clbench.models.words.writers import load_writer

        return load_writer(self.setup.encoder_folder)

    def plain_model(self, input_width: int, hidden_layer: bool) -> nn.Module:
        from clbench.models.words.model import answering_model

        setup = self.setup
        model = answering_model(setup.encoder_folder, setup.class_names, setup.settings.precision == "bf16")
        seed_globals(derive_seed("training", setup.seed))
        return model.to(setup.device)

    def can_take_less_memory(self) -> bool:
        return False

    def criterion(self, arrivals: Arrivals) -> nn.Module:
        from clbench.models.words.model import AnswerLoss

        return AnswerLoss()

    def metrics(self) -> list[Any]:
        """Training generates nothing, and scoring computes no loss."""
        return [*accuracy_metrics(experience=True), *loss_metrics(minibatch=True, epoch=True)]

    def confidence(self, scores: Tensor) -> Tensor:
        return scores.amax(1).exp()

    def warning(self, scored: list[Task]) -> str | None:
        return None


def answer_kind(setup: Setup) -> Classes | Words:
    return Words(setup) if setup.settings.answers_in == "words" else Classes(setup)
