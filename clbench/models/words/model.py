"""The model that answers in words. It learns from an answer's tokens, and is scored on what it generates."""

import copy
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from clbench.models.packed.products import FastestLinears
from clbench.models.tokens import longest_first, on_host, to_device
from clbench.models.words.answers import NO_TOKEN, Answers
from clbench.models.words.writers import Writer, load_writer
from clbench.records.predictions import NO_ANSWER
from clbench.support.errors import InputError

NO_CLASS_SCORES = (
    "a model that answers in words has no head, embeddings or class scores; use loss_on() and criterion(), "
    "or declare `needs_class_scores = True`"
)
# On a CPU and on a GPU: the most tokens in a pass, and the padding that costs as much as another pass.
_PASSES = {True: (3072, 96), False: (16384, 4096)}
_READING = "_clbench_reading"


class AnsweringModel(nn.Module):
    def __init__(self, writer: Writer, answers: Answers, bf16: bool = False) -> None:
        super().__init__()
        # Named as in a classifier, so that a method finds `model.encoder.transformer` in both.
        self.encoder, self.answers = writer, answers
        self.classes, self.bf16 = len(answers.tokens), bf16

    def __getattr__(self, name: str) -> Any:
        if name in ("head", "hidden", "embed", "encode") and name not in self._modules:
            raise AttributeError(NO_CLASS_SCORES)
        return super().__getattr__(name)

    def forward(self, x: Tensor) -> "Reading | Tensor":
        """Without gradients it answers at once, so with the weights and adapters of this very moment."""
        reading = Reading(self, x)
        if torch.is_grad_enabled():
            return reading
        scores = self.generated_scores(x)
        setattr(scores, _READING, reading)
        return scores

    def answer_loss(self, x: Tensor, y: Tensor, weights: dict[str, Any]) -> Tensor:
        """The mean over all tokens of the answers."""
        answers, device = self.answers.tokens[on_host(y)], self.encoder.transformer.device
        total = torch.zeros((), device=device)
        for places in _similar_lengths(x, device):
            some = answers[places]
            some = to_device(some[:, : int((some != NO_TOKEN).sum(1).max())].contiguous(), device)
            with self._arithmetic():
                logits = functional_call(self.encoder, weights, (on_host(x)[places], some))
            total = total + cross_entropy(logits.flatten(0, 1).float(), some.flatten(), reduction="sum")
        return total / int((answers != NO_TOKEN).sum())

    @torch.no_grad()
    def generated_scores(self, x: Tensor) -> Tensor:
        """The log-probability of the greedy answer at its class, if it has one. All else is ruled out."""
        scores = torch.full((len(x), self.classes), -torch.inf)
        for places in _similar_lengths(x, self.encoder.transformer.device):
            classes, log_probabilities = self._generate(on_host(x)[places])
            if log_probabilities.isnan().any():
                raise FloatingPointError("the run diverged: the model's scores are not finite")
            answered = classes != NO_ANSWER
            scores[places[answered], classes[answered]] = log_probabilities[answered]
        return scores.to(self.encoder.transformer.device)

    def _generate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs, answers = self.encoder.inputs(rows), self.answers
        start = inputs["input_ids"].shape[1] if self.encoder.continues_the_prompt else 1
        with self._arithmetic():
            output = self.encoder.transformer.generate(
                **inputs,
                max_new_tokens=answers.most_tokens,
                eos_token_id=answers.end,
                pad_token_id=answers.end,
                stopping_criteria=[lambda tokens, scores, **_: answers.are_hopeless(tokens[:, start:])],
                use_cache=True,
                output_logits=True,
                return_dict_in_generate=True,
            )
        tokens = output.sequences[:, start:]
        steps = torch.stack([logits.log_softmax(1).amax(1) for logits in output.logits], 1)
        is_end = (tokens == answers.end).long()
        return answers.classes_of(tokens), steps.masked_fill(is_end.cumsum(1) > is_end, 0).sum(1).cpu()

    def _arithmetic(self) -> AbstractContextManager[Any]:
        if not self.bf16:
            return FastestLinears()
        return torch.autocast(self.encoder.transformer.device.type, torch.bfloat16, cache_enabled=False)


class Reading:
    """What the model gives for a batch in training. The loss needs the answers, so it is computed later."""

    def __init__(self, model: AnsweringModel, x: Tensor) -> None:
        # Gathered now, since `functional_call` may have lent them for this call alone.
        self._model, self._x, self._weights = model, x, dict(model.encoder.named_parameters())

    def loss(self, y: Tensor) -> Tensor:
        return self._model.answer_loss(self._x, y, self._weights)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(NO_CLASS_SCORES)

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise InputError(NO_CLASS_SCORES)

    __getitem__ = __mul__ = __rmul__ = __truediv__ = __add__ = __sub__ = __torch_function__


class AnswerLoss(nn.Module):
    def forward(self, output: Any, y: Tensor) -> Tensor:
        if not isinstance(reading := getattr(output, _READING, output), Reading):
            raise InputError(NO_CLASS_SCORES)
        return reading.loss(y)


def _similar_lengths(x: Tensor, device: torch.device) -> list[Tensor]:
    """The places of the rows, in groups that need little padding."""
    most_tokens, most_padding = _PASSES[device.type == "cpu"]
    _, lengths, unsort = longest_first(x)
    sizes, longest, padding = list[int](), 0, 0
    for length in lengths:
        padding += longest - length
        if not sizes or padding > most_padding or (sizes[-1] + 1) * longest > most_tokens:
            sizes.append(0)
            longest, padding = length, 0
        sizes[-1] += 1
    return list(unsort.argsort().split(sizes))


def answering_model(folder: Path, names: Sequence[str], bf16: bool) -> AnsweringModel:
    writer = load_writer(folder)
    return AnsweringModel(copy.deepcopy(writer), Answers(folder, names, writer.continues_the_prompt), bf16)


def longest_prompt(folder: Path, names: Sequence[str]) -> int | None:
    """In tokens, or None where positions are relative. Refuses a model that cannot give these answers."""
    writer = load_writer(folder)
    answers = Answers(folder, names, writer.continues_the_prompt)
    positions = getattr(writer.transformer.config, "max_position_embeddings", None)
    return positions - answers.most_tokens if positions and writer.continues_the_prompt else positions
