"""MetaStrategy: first-order episodes (Holla et al., 2020)."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal

import torch
from avalanche.training.utils import trigger_plugins
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from clbench.models.classifier import Classifier
from clbench.models.structure import has_hooks
from clbench.models.tokens import on_host, to_device
from clbench.support.errors import InputError
from clbench.training.method.hooks import EpisodeHooks, hooks_of
from clbench.training.method.rows import concatenated
from clbench.training.method.strategy import Strategy, trainable_weights

Batch = Sequence[Any]


class MetaStrategy(Strategy, EpisodeHooks):
    """A method that takes one Adam step for each episode.

    An episode adapts a copy of the head on support batches from the stream, and gives the gradient of
    the query's loss under that copy to the original weights. The query is the next stream batch, or
    comes from memory. The forward, backward and update hooks fire around this outer step.
    """

    # What the inner loop adapts, unless `inner_weights` chooses.
    adapts: ClassVar[Literal["head", "all"]] = "head"
    HOOKS: ClassVar[list[str]] = hooks_of(EpisodeHooks)

    # The current episode's support rows. Embeddings have no graph, and are None when all weights adapt.
    support_x: Tensor
    support_y: Tensor
    support_embeddings: Tensor | None
    _adapted: dict[str, Tensor]
    # Stream batches that wait for their episode, also across a task boundary: x, y, and whether repeated.
    _pending: list[Batch]

    def __init__(self, **kwargs: Any) -> None:
        self._pending, self._adapted = [], {}
        self._query_batches = 1
        super().__init__(**kwargs)

    def inner_weights(self) -> Iterable[nn.Parameter]:
        """The parameters of `self.model` that the inner loop adapts."""
        if self.adapts == "all":
            return [weight for _, weight in trainable_weights(self.model)]
        return getattr(self.model, "head", nn.Module()).parameters()

    def queries_memory(self) -> bool:
        """Whether the coming episode's query is `read_query()` rather than the next stream batch."""
        return self.sparse_replay and self.replay_due()

    def read_query(self) -> Sequence[Batch]:
        """Batches of equal size, whose losses are summed."""
        return self.draw_replay()

    def replay_due(self) -> bool:
        return (self.clock.train_iterations + 1) % self.settings.episodes_between_replays == 0

    def training_epoch(self, **kwargs: Any) -> None:
        support = self.settings.support_batches
        for batch in self.dataloader:
            if self._stop_training:
                break
            self._pending.append([batch[0], batch[1], self.memory.is_repeating])
            # Asked once an episode, so that the answer may be random.
            if len(self._pending) > support or (len(self._pending) == support and self.queries_memory()):
                batches, self._pending = self._pending, []
                self._episode(batches[:support], batches[support:], **kwargs)
                self._end_step()

    def _episode(self, support: list[Batch], from_stream: list[Batch], **kwargs: Any) -> None:
        self.support_x, self.support_y = self._joined(support)
        trigger_plugins(self, "before_inner_updates", **kwargs)
        self._adapt(self.support_x, self.support_y, [len(batch[1]) for batch in support])
        _offer_new(self, support)
        with self.memory.repeating([on_host(batch[0]) for batch in support if batch[2]]):
            trigger_plugins(self, "after_inner_updates", **kwargs)
        query = from_stream or self.read_query()
        if isinstance(query[0], Tensor) or len({len(batch[1]) for batch in query}) != 1:
            raise ValueError(
                "read_query() must return a list of batches of equal size, such as [memory.all()]"
            )
        x, y = self._joined(query)
        self.mbatch, self._query_batches = (
            [x, y, to_device(torch.zeros_like(on_host(y)), self.device)],
            len(query),
        )
        self._iterate(**kwargs)
        self._adapted = {}
        _offer_new(self, from_stream)

    def _joined(self, batches: Sequence[Batch]) -> tuple[Tensor, Tensor]:
        x, y = (concatenated([batch[column] for batch in batches], self.device) for column in (0, 1))
        return x, y

    def forward(self) -> Tensor:
        if _adapts_a_plain_head(self):
            weight, bias = (
                self._stand_in(f"head.{name}", getattr(self.model.head, name)) for name in ("weight", "bias")
            )
            return self._arrivals.masked(functional.linear(self.model.embed(self.mb_x), weight, bias))
        weights = {name: self._stand_in(name, original) for name, original in self.model.named_parameters()}
        return functional_call(self.model, weights, (self.mb_x,))

    def _stand_in(self, name: str, original: Tensor) -> Tensor:
        return _FirstOrder.apply(original, self._adapted[name]) if name in self._adapted else original

    def criterion(self) -> Tensor:
        loss = super().criterion()
        return loss if self._query_batches == 1 else loss * self._query_batches

    def prepare_to_predict(self) -> None:
        self._adapted = {}
        if len(self.memory):
            sizes = [self.settings.batch_size] * self.settings.support_batches
            x, y = self.memory.sample(sum(sizes))[:2]
            self._adapt(x, y, sizes)

    def predict(self, x: Tensor) -> Tensor:
        return functional_call(self.model, self._adapted, (x,))

    def _adapt(self, x: Tensor, y: Tensor, sizes: list[int]) -> None:
        with torch.no_grad():
            has_embeddings = self.adapts == "head" and hasattr(self.model, "embed")
            self.support_embeddings = self.model.embed(x) if has_embeddings else None
            if self.support_embeddings is not None and _adapts_a_plain_head(self):
                self._adapted = self._adapt_head(self.support_embeddings, y, sizes)
                return
        if self.support_embeddings is not None and _adapts_the_last_layer(self):
            self._adapted = _descend(self, "head.", self.support_embeddings, y, sizes)
        else:
            self._adapted = _descend(self, "", on_host(x), y, sizes)

    def _adapt_head(self, embeddings: Tensor, y: Tensor, sizes: list[int]) -> dict[str, Tensor]:
        """SGD in closed form: cross-entropy's gradient at the logits is softmax minus one-hot."""
        weight, bias = self.model.head.weight.clone(), self.model.head.bias.clone()
        targets = embeddings.new_zeros(len(y), len(bias)).scatter_(1, y[:, None], 1.0)
        for rows, target in zip(embeddings.split(sizes), targets.split(sizes), strict=True):
            error = self._arrivals.masked(torch.addmm(bias, rows, weight.T)).softmax(1).sub_(target)
            step = -self.settings.inner_lr / len(rows)
            weight.addmm_(error.T, rows, alpha=step)
            bias.add_(error.sum(0), alpha=step)
        return {"head.weight": weight, "head.bias": bias}


@torch.enable_grad()
def _descend(strategy: MetaStrategy, part: str, x: Tensor, y: Tensor, sizes: list[int]) -> dict[str, Tensor]:
    """The inner steps by autograd, on the part of the model whose names start with `part`."""
    module = strategy.model.get_submodule(part.removesuffix("."))
    fixed = {name: weight.detach() for name, weight in module.named_parameters()}
    names = [name.removeprefix(part) for name in _inner_names(strategy)]
    copy = {name: fixed[name].clone().requires_grad_() for name in names}
    for rows, labels in zip(x.split(sizes), y.split(sizes), strict=True):
        logits = functional_call(module, fixed | copy, (to_device(rows, strategy.device),))
        loss = functional.cross_entropy(strategy._arrivals.masked(logits), labels)
        gradients = torch.autograd.grad(loss, list(copy.values()), materialize_grads=True)
        with torch.no_grad():
            for weight, gradient in zip(copy.values(), gradients, strict=True):
                weight.sub_(gradient, alpha=strategy.settings.inner_lr)
    return {part + name: weight.detach() for name, weight in copy.items()}


def _offer_new(strategy: MetaStrategy, batches: list[Batch]) -> None:
    """An episode may hold batches of a first pass and of a later one."""
    with strategy.memory.repeating([]):
        for batch in batches:
            if not batch[2]:
                strategy._offer(batch)


_CLASSIFIER_FORWARD, _LINEAR_FORWARD = Classifier.forward, nn.Linear.forward


def adapts_more_than_the_head(method: type[MetaStrategy]) -> bool:
    """Whether it may do so: an `inner_weights` of its own can choose any."""
    return method.adapts != "head" or method.inner_weights is not MetaStrategy.inner_weights


def _adapts_the_last_layer(strategy: MetaStrategy) -> bool:
    """Whether the logits are known to be `head(embed(x))`, and only the head adapts."""
    return (
        not adapts_more_than_the_head(type(strategy))
        and getattr(strategy.model.forward, "__func__", None) is _CLASSIFIER_FORWARD
        and not has_hooks(strategy.model, besides=strategy._arrivals)
    )


def _adapts_a_plain_head(strategy: MetaStrategy) -> bool:
    """Whether that head is one affine map, whose steps have a closed form."""
    return (
        _adapts_the_last_layer(strategy)
        and type(head := strategy.model.head) is nn.Linear
        and getattr(head.forward, "__func__", None) is _LINEAR_FORWARD
        and head.bias is not None
        and not has_hooks(head, besides=strategy._arrivals)
    )


def _inner_names(strategy: MetaStrategy) -> list[str]:
    names = {weight: name for name, weight in strategy.model.named_parameters()}
    chosen = list(strategy.inner_weights())
    if not chosen or not all(weight in names for weight in chosen):
        raise InputError(
            "the inner loop needs model.head, or inner_weights() that gives parameters of self.model"
        )
    return [names[weight] for weight in chosen]


class _FirstOrder(torch.autograd.Function):
    """Has the adapted weight's value, and hands its gradient to the original."""

    @staticmethod
    def forward(ctx: Any, original: Tensor, adapted: Tensor) -> Tensor:
        return adapted.view_as(adapted)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None
