"""The yardstick for speed and correctness: three methods as they are usually written.

With an encoder, the careful loop uses Hugging Face's forward pass, pads each batch to its longest example,
and takes fused Adam steps. The padded loop pads to full width, keeps a graph for support batches, and has
the default Adam. On cached features it is a bare loop, which wastes nothing. Each draws the same random
numbers as the harness, so all must make the same updates.
"""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from clbench.models.classifier import Classifier
from clbench.models.tokens import PADDING
from clbench.records.settings import ROWS_PER_CLASS, Settings
from clbench.training.method.stream import Task

Batch = tuple[Tensor, Tensor]


class PaddedEncoder(nn.Module):
    def __init__(self, transformer: Any, careful: bool = False) -> None:
        super().__init__()
        self.transformer, self.careful = transformer, careful

    def forward(self, rows: Tensor) -> Tensor:
        if self.careful:
            rows = rows[:, : int((rows != PADDING).sum(1).max())]
        real = rows != PADDING
        ids = rows.masked_fill(~real, self.transformer.config.pad_token_id or 0).long()
        output = self.transformer(input_ids=ids, attention_mask=real.long())
        pooled = getattr(output, "pooler_output", None)
        return output.last_hidden_state[:, 0] if pooled is None else pooled


class PlainLoop:
    def __init__(self, model: Classifier, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.device = model.head.weight.device
        self.careful = model.encoder is None or model.encoder.careful is True
        self.optimizer = torch.optim.Adam(
            model.parameters(), settings.lr, eps=settings.adam_eps, fused=self.careful or None
        )
        self.memory: list[Batch] = []
        self.steps = self.rows = 0

    def train(self, task: Task) -> None:
        for x, y in self.batches(task):
            self.learn((x.to(self.device), y.to(self.device)))

    def batches(self, task: Task) -> Iterator[Batch]:
        return zip(
            task.x.split(self.settings.batch_size), task.y.split(self.settings.batch_size), strict=True
        )

    def learn(self, batch: Batch) -> None:
        raise NotImplementedError

    def draw(self, batches: int, generator: torch.Generator | None = None) -> list[Batch]:
        self.memory = [_joined(self.memory)]
        (x, y), size = self.memory[0], self.settings.batch_size
        draws = [torch.randint(len(y), (size,), generator=generator) for _ in range(batches)]
        return [(x[rows], y[rows]) for rows in draws]

    def head_for_testing(self) -> nn.Module:
        return self.model.head

    def predict(self, x: Tensor) -> Tensor:
        head = self.head_for_testing()
        parts = x.split(500 if self.settings.frozen else self.settings.batch_size)
        with torch.no_grad():
            return torch.cat([head(self.model.embed(part.to(self.device))) for part in parts])


class PlainReplay(PlainLoop):
    def learn(self, batch: Batch) -> None:
        self.optimizer.zero_grad()
        cross_entropy(self.model(batch[0]), batch[1]).backward()
        self.optimizer.step()
        self.steps += 1
        if self.steps % self.settings.batches_between_replays == 0 and self.memory:
            self.optimizer.zero_grad()
            for x, y in self.draw(self.settings.replay_batches):
                cross_entropy(self.model(x), y).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 25)
            self.optimizer.step()
        self.memory.append(batch)
        self.rows += len(batch[1])


class PlainEpisodes(PlainLoop):
    def __init__(self, model: Classifier, settings: Settings) -> None:
        super().__init__(model, settings)
        self.waiting: list[Batch] = []

    def adapt(self, support: list[Batch]) -> tuple[nn.Module, list[Tensor]]:
        """A copy of the head after the inner steps, and the support batches' embeddings."""
        head, embeddings = copy.deepcopy(self.model.head), []
        for x, y in support:
            with torch.set_grad_enabled(not self.careful):
                embeddings.append(self.model.embed(x))
            gradients = torch.autograd.grad(cross_entropy(head(embeddings[-1]), y), list(head.parameters()))
            for weight, gradient in zip(head.parameters(), gradients, strict=True):
                weight.data -= self.settings.inner_lr * gradient
            # The padded loop holds one batch's graph until the next replaces it.
            embeddings[:-1] = [embedding.detach() for embedding in embeddings[:-1]]
        return head, embeddings

    def outer_step(self, head: nn.Module, query: list[Batch]) -> None:
        self.optimizer.zero_grad()
        head.zero_grad()
        for x, y in query:
            cross_entropy(head(self.model.embed(x)), y).backward()
        for original, adapted in zip(self.model.head.parameters(), head.parameters(), strict=True):
            original.grad = adapted.grad
        self.optimizer.step()
        self.steps += 1
        self.rows += sum(len(y) for _, y in self.waiting)
        self.waiting = []

    def head_for_testing(self) -> nn.Module:
        if not self.memory:
            return self.model.head
        return self.adapt(self.draw(self.settings.support_batches, torch.Generator()))[0]


class PlainOmlEr(PlainEpisodes):
    def learn(self, batch: Batch) -> None:
        self.waiting.append(batch)
        count = self.settings.support_batches
        replays = (self.steps + 1) % self.settings.episodes_between_replays == 0
        if len(self.waiting) == count + (not replays):
            head = self.adapt(self.waiting[:count])[0]
            self.memory += self.waiting
            self.outer_step(head, self.draw(self.settings.replay_batches) if replays else [batch])


class PlainMamlCl(PlainEpisodes):
    def batches(self, task: Task) -> Iterator[Batch]:
        by_class = [(task.y == label).nonzero()[:, 0].split(ROWS_PER_CLASS) for label in task.y.unique()]
        for index in range(max(map(len, by_class))):
            rows = torch.cat([parts[index] for parts in by_class if index < len(parts)]).sort().values
            yield task.x[rows], task.y[rows]

    def learn(self, batch: Batch) -> None:
        self.waiting.append(batch)
        if len(self.waiting) == self.settings.support_batches:
            head, parts = self.adapt(self.waiting)
            embeddings = torch.cat(parts).detach()
            del parts
            self._keep_nearest(*_joined(self.waiting), embeddings)
            self.outer_step(head, self.memory)

    @torch.no_grad()
    def _keep_nearest(self, x: Tensor, y: Tensor, embeddings: Tensor) -> None:
        shuffled = torch.randperm(len(y)).to(self.device)
        prototypes = {
            label: embeddings[shuffled[y[shuffled] == label][:ROWS_PER_CLASS]].mean(0)
            for label in y.unique().tolist()
        }
        kept = []
        for old_x, old_y in self.memory:
            touched = torch.isin(old_y, y)
            kept.append((old_x[~touched], old_y[~touched]))
            if touched.any():
                embeddings = torch.cat([embeddings, self.model.embed(old_x[touched])])
                x, y = _joined([(x, y), (old_x[touched], old_y[touched])])
        for label, prototype in prototypes.items():
            rows = (y == label).nonzero()[:, 0]
            rows = rows[(embeddings[rows] - prototype).norm(dim=1).argsort()[:ROWS_PER_CLASS]]
            kept.append((x[rows], y[rows]))
        self.memory = [_joined(kept)]


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return torch.cat([x for x, _ in batches]), torch.cat([y for _, y in batches])


def add_lora(model: Any) -> None:
    """As in the manual's example."""
    from peft import LoraConfig, get_peft_model

    config = LoraConfig(r=8, target_modules=["query", "value"])
    model.encoder.transformer = get_peft_model(model.encoder.transformer, config)


PLAIN_LOOPS: dict[str, type[PlainLoop]] = {
    "replay": PlainReplay,
    "oml-er": PlainOmlEr,
    "maml-cl-all": PlainMamlCl,
}
