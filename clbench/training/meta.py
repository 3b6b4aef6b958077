"""MetaStrategy: first-order episodes (Holla et al., 2020)."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import torch
from avalanche.training.utils import trigger_plugins
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional

from clbench.models.tokens import on_host, to_device
from clbench.training.attributes import Transient, Waiting
from clbench.training.strategy import Strategy

Batch = Sequence[Tensor]


class MetaStrategy(Strategy):
    """A method that takes one Adam step for each episode.

    An episode adapts a copy of the head on support batches from the stream, and gives the gradient of
    the query's loss under that copy to the original weights. The query is the next stream batch, or
    comes from memory. Plugins' forward, backward and update hooks fire around this outer step.
    """

    # What the inner loop adapts.
    adapts: ClassVar[Literal["head", "all"]] = "head"
    HOOKS: ClassVar[list[str]] = [*Strategy.HOOKS, "before_inner_updates", "after_inner_updates"]

    # The current episode's support rows. Embeddings have no graph, and are None when all weights adapt.
    support_x: Transient[Tensor]
    support_y: Transient[Tensor]
    support_embeddings: Transient[Tensor | None]
    _adapted: Transient[dict[str, Tensor]]
    # Stream batches that wait for their episode, also across a task boundary.
    _pending: Waiting[list[Batch]]

    def __init__(self, **kwargs: Any) -> None:
        self._pending, self._adapted = [], {}
        self._query_batches = 1
        super().__init__(**kwargs)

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
            self._pending.append([on_host(column) for column in batch[:2]])
            # Asked once an episode, so that the answer may be random.
            if len(self._pending) > support or (len(self._pending) == support and self.queries_memory()):
                batches, self._pending = self._pending, []
                self._episode(batches[:support], batches[support:], **kwargs)
                self._end_step()

    def _episode(self, support: list[Batch], from_stream: list[Batch], **kwargs: Any) -> None:
        self.support_x, self.support_y = self._joined(support)
        trigger_plugins(self, "before_inner_updates", **kwargs)
        self._adapt(self.support_x, self.support_y, [len(batch[1]) for batch in support])
        for batch in support:
            self._offer(batch)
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
        for batch in from_stream:
            self._offer(batch)

    def _joined(self, batches: Sequence[Batch]) -> tuple[Tensor, Tensor]:
        x, y = (torch.cat([on_host(batch[column]) for batch in batches]) for column in (0, 1))
        return to_device(x, self.device), to_device(y, self.device)

    def forward(self) -> Tensor:
        if self.adapts == "head":
            weight, bias = (
                self._stand_in(f"head.{name}", getattr(self.model.head, name)) for name in ("weight", "bias")
            )
            return functional.linear(self.model.embed(self.mb_x), weight, bias)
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
        if self.adapts == "head":
            with torch.no_grad():
                self.support_embeddings = self.model.embed(x)
                self._adapted = self._adapt_head(self.support_embeddings, y, sizes)
        else:
            self.support_embeddings = None
            self._adapted = self._adapt_all(on_host(x), y, sizes)

    def _adapt_head(self, embeddings: Tensor, y: Tensor, sizes: list[int]) -> dict[str, Tensor]:
        """SGD in closed form: cross-entropy's gradient at the logits is softmax minus one-hot."""
        weight, bias = self.model.head.weight.clone(), self.model.head.bias.clone()
        targets = embeddings.new_zeros(len(y), len(bias)).scatter_(1, y[:, None], 1.0)
        for rows, target in zip(embeddings.split(sizes), targets.split(sizes), strict=True):
            error = torch.addmm(bias, rows, weight.T).softmax(1).sub_(target)
            step = -self.settings.inner_lr / len(rows)
            weight.addmm_(error.T, rows, alpha=step)
            bias.add_(error.sum(0), alpha=step)
        return {"head.weight": weight, "head.bias": bias}

    @torch.enable_grad()
    def _adapt_all(self, x: Tensor, y: Tensor, sizes: list[int]) -> dict[str, Tensor]:
        trainable = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        copy = {name: weight.detach().clone().requires_grad_() for name, weight in trainable.items()}
        for rows, labels in zip(x.split(sizes), y.split(sizes), strict=True):
            logits = functional_call(self.model, copy, (to_device(rows, self.device),))
            loss = functional.cross_entropy(logits, labels)
            gradients = torch.autograd.grad(loss, list(copy.values()), materialize_grads=True)
            with torch.no_grad():
                for weight, gradient in zip(copy.values(), gradients, strict=True):
                    weight.sub_(gradient, alpha=self.settings.inner_lr)
        return {name: weight.detach() for name, weight in copy.items()}


class _FirstOrder(torch.autograd.Function):
    """Has the adapted weight's value, and hands its gradient to the original."""

    @staticmethod
    def forward(ctx: Any, original: Tensor, adapted: Tensor) -> Tensor:
        return adapted.view_as(adapted)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None
