"""Three learners that cannot forget, added up. docs/steady.md explains and measures each."""

import math
import re
import zlib
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot

from clbench import Strategy, context, on_host

Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
# In each table of terms by classes, so that the state does not grow with the stream.
CELLS = 2**21
# A word, or a sign. Chinese and Japanese have no spaces, so each of their characters counts as a sign.
TOKEN = re.compile(r"[^\W\u3040-\u9fff]+|\S")


class Steady(Strategy):
    """A kernel discriminant and naive Bayes choose a set of labels, and a word model helps within it."""

    name = "steady"
    label = "Steady"
    resumable = True
    uses_lr = False
    trains_encoder = False

    features: Annotated[int, Field(ge=1)] = 2000
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 1e-3
    smoothing: Positive = 0.05
    step: Positive = 1.0
    kernel_weight: Weight = 1.0
    bayes_weight: Weight = 0.6
    regression_weight: Weight = 0.5

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        width = self.model.hidden.in_features
        self.discriminant = Discriminant(width, self.features, self.classes, self.shrinkage)
        self.bayes = Bayes(self.classes, self.smoothing)
        self.regression = Regression(self.classes, self.step)
        # Each class's set of labels, named by its first member. Classes that share a batch join one set.
        self.sets = torch.arange(self.classes)

    @torch.no_grad()
    def training_step(self, **kwargs: Any) -> None:
        y, terms = on_host(self.mb_y), self._terms(self.mb_x)
        rivals, targets = torch.isin(self.sets, self.sets[y]), one_hot(y, self.classes).float()
        self.sets[rivals] = self.sets[y].min()
        self.discriminant.learn(normalize(self.mb_x).cpu(), targets)
        self.bayes.learn(terms, targets)
        self.regression.learn(terms, targets, rivals)

    @torch.no_grad()
    def predict(self, x: Tensor) -> Tensor:
        terms, seen = self._terms(x), self.discriminant.counts[:, 0] > 0
        kernel, bayes = self.discriminant.scores(normalize(x).cpu()), self.bayes.scores(terms)
        # Only these two learn all classes on one scale, so only they may compare sets.
        scores = torch.full_like(kernel, -torch.inf)
        scores[:, seen] = self.kernel_weight * standardised(kernel[:, seen])
        scores[:, seen] += self.bayes_weight * standardised(bayes[:, seen])
        within = scores + self.regression_weight * self.regression.scores(terms)
        for members in self.sets == self.sets[seen].unique()[:, None]:
            gaps = within[:, members] - within[:, members].amax(1, keepdim=True)
            scores[:, members] = scores[:, members].amax(1, keepdim=True) + gaps
        return scores.to(self.device)

    def state_dict(self) -> dict[str, Any]:
        return {name: vars(getattr(self, name)) for name in ("discriminant", "bayes", "regression")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, values in state.items():
            vars(getattr(self, name)).update(values)

    def _terms(self, x: Tensor) -> "Terms":
        return Terms(context(self).texts(x), CELLS // self.classes)


def standardised(scores: Tensor) -> Tensor:
    """Across each example's classes, since both learners are overconfident by a factor that varies."""
    return normalize(scores - scores.mean(1, keepdim=True)) * math.sqrt(scores.shape[1])


class Terms:
    """Which tokens and pairs of tokens each text holds, hashed to the rows of a table."""

    def __init__(self, texts: list[str], buckets: int) -> None:
        tokens = [TOKEN.findall(text.lower()) for text in texts]
        hashes = np.array([zlib.crc32(token.encode()) for text in tokens for token in text], np.int64)
        owners = np.arange(len(texts)).repeat([len(text) for text in tokens])
        singles = owners * buckets + hashes % buckets
        pairs = owners[1:] * buckets + (hashes[:-1] * 1_000_003 + hashes[1:]) % (2**31 - 1) % buckets
        held = torch.from_numpy(np.concatenate([singles, pairs[owners[:-1] == owners[1:]]])).unique()
        self._owners = held // buckets
        self.rows, self._places = (held % buckets).unique(return_inverse=True)
        self._counts = self._owners.bincount(minlength=len(texts))
        self.norms = self._counts.clamp(min=1).sqrt()[:, None]

    def by_text(self, values: Tensor) -> Tensor:
        """Given a value for each of `rows`, their sum over each text's terms."""
        return embedding_bag(self._places, values, self._counts.cumsum(0) - self._counts, mode="sum")

    def by_row(self, values: Tensor) -> Tensor:
        """Given a value for each text, their sum over the texts that hold each of `rows`."""
        sums = values.new_zeros(len(self.rows), values.shape[1])
        return sums.index_add_(0, self._places, values[self._owners])


class Discriminant:
    """Linear discriminant analysis on random Fourier features, from running sums."""

    def __init__(self, width: int, features: int, classes: int, shrinkage: float) -> None:
        self.frequencies, self.phases = torch.randn(width, features), torch.rand(features) * math.tau
        self.counts, self.sums = torch.zeros(classes, 1), torch.zeros(classes, features)
        self.products, self.shrinkage = torch.zeros(features, features), shrinkage
        self.weights: Tensor | None = None

    def learn(self, vectors: Tensor, targets: Tensor) -> None:
        lifted = self._lift(vectors)
        self.counts += targets.sum(0)[:, None]
        self.sums.addmm_(targets.T, lifted)
        self.products.addmm_(lifted.T, lifted)
        self.weights = None

    def scores(self, vectors: Tensor) -> Tensor:
        means = self.sums.double() / self.counts.clamp(min=1)
        if self.weights is None:
            covariance = self.products.double().addmm_(means.T, self.sums.double(), alpha=-1)
            covariance.mul_((1 - self.shrinkage) / self.counts.sum()).diagonal().add_(self.shrinkage)
            self.weights = torch.linalg.solve(covariance, means.T).float()
        return self._lift(vectors) @ self.weights - (means.T * self.weights).sum(0).float() / 2

    def _lift(self, vectors: Tensor) -> Tensor:
        return torch.addmm(self.phases, vectors, self.frequencies).cos() * math.sqrt(2)


class Bayes:
    """Multinomial naive Bayes. A term that no example had says nothing."""

    def __init__(self, classes: int, smoothing: float) -> None:
        self.counts, self.smoothing = torch.zeros(CELLS // classes, classes), smoothing
        self.totals = torch.zeros(classes, dtype=torch.float64)

    def learn(self, terms: Terms, targets: Tensor) -> None:
        counts, added = self.counts[terms.rows], terms.by_row(targets)
        self.totals += added.sum(0) + self.smoothing * (~counts.any(1)).sum()
        self.counts[terms.rows] = counts + added

    def scores(self, terms: Terms) -> Tensor:
        counts = self.counts[terms.rows]
        likelihoods = ((counts + self.smoothing) / self.totals.float()).log()
        return terms.by_text(likelihoods.where(counts.any(1, keepdim=True), 0))


class Regression:
    """Softmax regression by Adagrad. A step changes only the weights of the batch's own set of labels."""

    def __init__(self, classes: int, step: float) -> None:
        self.weights, self.step = torch.zeros(CELLS // classes, classes), step
        # Above zero, so that a term's first example does not get a whole step.
        self.squares = torch.full_like(self.weights, 0.1)

    def learn(self, terms: Terms, targets: Tensor, rivals: Tensor) -> None:
        errors = self.scores(terms).masked_fill(~rivals, -torch.inf).softmax(1) - targets
        gradients = terms.by_row(errors / terms.norms)
        self.squares[terms.rows] += gradients.square().sum(1, keepdim=True) * rivals
        self.weights[terms.rows] -= self.step * gradients / self.squares[terms.rows].sqrt()

    def scores(self, terms: Terms) -> Tensor:
        return terms.by_text(self.weights[terms.rows]) / terms.norms
