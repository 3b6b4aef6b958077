"""Prototype-guided memory (the paper's Algorithm 2), which PMR and MAML-CL share."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor

from clbench import MemorySize, MetaStrategy, on_host, to_device

Count = Annotated[int, Field(ge=1)]
Selection = Literal["nearest", "farthest", "random"]


class PrototypeStrategy(MetaStrategy):
    hidden_layer = True

    memory_size: MemorySize = "auto"
    selection: Selection = "nearest"
    rows_per_class: Count = 5
    # N_S and N_Q.
    prototype_support: Count = 5
    prototype_query: Count = 5
    # As printed, the prototype loss joins the inner loss, where it has no effect: the head is not in it.
    prototype_loss: Literal["inner", "outer"] = "inner"

    def after_stream_batch(self, x: Tensor, y: Tensor) -> None:
        if self.memory_size == "unlimited":
            self.memory.add(x, y)

    def after_inner_updates(self) -> None:
        labels = on_host(self.support_y)
        order = torch.randperm(len(labels))
        order = order[labels[order].argsort(stable=True)]
        classes, counts = labels.unique(return_counts=True)
        # Each class's support rows, shuffled: the first N_S make its prototype, the next N_Q query it.
        self.rows = [rows.tolist() for rows in order.split(counts.tolist())]
        if self.memory.per_class is not None:
            self._rewrite_memory(classes, self.memory.per_class)

    def _rewrite_memory(self, classes: Tensor, keep: int) -> None:
        x, y, embeddings = on_host(self.support_x), on_host(self.support_y), self.support_embeddings
        assert embeddings is not None
        if (stored := self.memory.peek(classes)) and len(stored[1]):
            with torch.no_grad():
                embeddings = torch.cat([embeddings, self.model.embed(stored[0])])
            x, y = torch.cat([x, on_host(stored[0])]), torch.cat([y, on_host(stored[1])])
        # The episode's one wait for a GPU: the host must know which rows the query will hold.
        embeddings = embeddings.cpu()
        prototypes = torch.stack([embeddings[rows[: self.prototype_support]].mean(0) for rows in self.rows])
        kept = select(embeddings, torch.searchsorted(classes, y), prototypes, keep, self.selection)
        self.memory.replace(x[kept], y[kept])

    def before_backward(self) -> None:
        by_class, self.rows = self.rows, []
        if self.prototype_loss != "outer":
            return
        needed = self.prototype_support + self.prototype_query
        if rows := [row for of_class in by_class if len(of_class) >= needed for row in of_class[:needed]]:
            x = to_device(on_host(self.support_x)[rows], self.device)
            embeddings = self.model.embed(x).unflatten(0, (-1, needed))
            self.loss += prototype_loss(*embeddings.split([self.prototype_support, self.prototype_query], 1))


def select(embeddings: Tensor, classes: Tensor, prototypes: Tensor, keep: int, rule: Selection) -> Tensor:
    """The rows to keep: up to `keep` of each class. `classes` indexes `prototypes`."""
    distances = torch.linalg.vector_norm(embeddings - prototypes[classes], dim=1)
    if rule == "random":
        ranking = torch.randperm(len(classes))
    else:
        ranking = distances.argsort(stable=True, descending=rule == "farthest")
    by_class = ranking[classes[ranking].argsort(stable=True)].split(classes.bincount().tolist())
    return torch.cat([rows[:keep] for rows in by_class])


def prototype_loss(support: Tensor, queries: Tensor) -> Tensor:
    """For (classes, rows, width) embeddings: each class's mean loss over its queries, summed over classes."""
    distances = torch.linalg.vector_norm(queries[:, :, None] - support.mean(1), dim=3)
    return -(-distances).log_softmax(2).diagonal(dim1=0, dim2=2).mean(0).sum()
