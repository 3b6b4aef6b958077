"""Three learners that cannot forget and one that follows the stream, added up. See docs/steady.md."""

import math
import re
import zlib
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize, one_hot, pad

from clbench import Strategy, context, on_host

Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
# Cells of four bytes, so that the state does not grow with the stream. The tables get what sketches leave.
CELLS, MOST_SKETCH_CELLS, MOST_ROWS = 1_750_000, 800_000, 2**18
# The regression's rivals are the classes of this many latest examples, or of the batch if that is larger.
RECENT = 25
# Over how many examples its lead is averaged, and by how much a lead of one raises the log of its weight.
HORIZON, TRUST = 1000, 8
# A word, or a sign. Chinese and Japanese have no spaces, so each of their characters counts as a sign.
TOKEN = re.compile(r"[^\W\u3040-\u9fff]+|\S")
PARTS = ("discriminant", "subspaces", "bayes", "regression")


class Steady(Strategy):
    """A kernel discriminant, class subspaces and naive Bayes, with a word model that follows drift."""

    name = "steady"
    label = "Steady"
    resumable = True
    uses_lr = False
    trains_encoder = False

    features: Annotated[int, Field(ge=1)] = 1200
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 0.01
    smoothing: Positive = 0.05
    step: Positive = 1.0
    kernel_weight: Weight = 1.0
    subspace_weight: Weight = 0.5
    bayes_weight: Weight = 0.65
    regression_weight: Weight = 0.5

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        width = self.model.hidden.in_features
        self.discriminant = Discriminant(width, self.features, self.classes)
        self.subspaces = Subspaces(width, self.classes)
        left = CELLS - min(self.subspaces.sketches.numel(), MOST_SKETCH_CELLS)
        self.rows = min(left // (self.classes + 1), MOST_ROWS)
        self.bayes = Bayes(self.rows, self.classes, self.smoothing)
        self.regression = Regression(self.rows, self.classes, self.step)
        self.recent_labels = torch.zeros(0, dtype=torch.long)
        # The regression's accuracy on new examples, less that of naive Bayes. It rises when the data drifts.
        self.lead = 0.0

    @torch.no_grad()
    def training_step(self, **kwargs: Any) -> None:
        vectors, y, terms = normalize(self.mb_x).cpu(), on_host(self.mb_y), self._terms(self.mb_x)
        self.recent_labels = torch.cat([self.recent_labels, y])[-max(RECENT, len(y)) :]
        is_absent = self.recent_labels.bincount(minlength=self.classes) == 0
        fast, slow = (
            part.scores(terms).masked_fill(is_absent, -torch.inf) for part in (self.regression, self.bayes)
        )
        lead = int((fast.argmax(1) == y).sum() - (slow.argmax(1) == y).sum()) / len(y)
        self.lead += (lead - self.lead) * min(len(y) / HORIZON, 1)
        targets = one_hot(y, self.classes).float()
        self.discriminant.learn(vectors, targets)
        self.subspaces.learn(vectors, y)
        self.bayes.learn(terms, targets)
        self.regression.learn(terms, fast.softmax(1) - targets)

    def prepare_to_predict(self) -> None:
        self.solved = self.discriminant.solve(self.shrinkage), self.subspaces.solve(self.discriminant.counts)

    def predict(self, x: Tensor) -> Tensor:
        vectors, terms, seen = normalize(x).cpu(), self._terms(x), self.discriminant.counts > 0
        scores = self.regression_weight * math.exp(TRUST * self.lead) * self.regression.scores(terms)
        for weight, part in (
            (self.kernel_weight, self.discriminant.scores(vectors, *self.solved[0])),
            (self.subspace_weight, self.subspaces.scores(vectors, self.solved[1])),
            (self.bayes_weight, self.bayes.scores(terms)),
        ):
            scores[:, seen] += weight * standardised(part[:, seen])
        return scores.masked_fill(~seen, -torch.inf).to(self.device)

    def after_eval(self) -> None:
        del self.solved

    def state_dict(self) -> dict[str, Any]:
        return {name: vars(getattr(self, name)) for name in PARTS}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, values in state.items():
            vars(getattr(self, name)).update(values)

    def _terms(self, x: Tensor) -> "Terms":
        return Terms(context(self).texts(x), self.rows)


def standardised(scores: Tensor) -> Tensor:
    """Across each example's classes, since each learner's confidence has a scale of its own."""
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


def signs(*shape: int) -> Tensor:
    """A random projection in one byte a value."""
    return torch.randint(2, shape, dtype=torch.int8) * 2 - 1


class Discriminant:
    """Linear discriminant analysis on random Fourier features, from running sums."""

    def __init__(self, width: int, features: int, classes: int) -> None:
        self.frequencies, self.phases = signs(width, features), torch.rand(features) * math.tau
        self.counts, self.sums = torch.zeros(classes), torch.zeros(classes, features)
        # The products are symmetric, so each band of rows is kept only up to the diagonal.
        bands = torch.arange(features).chunk(12)
        self.products = [torch.zeros(len(band), int(band[-1]) + 1) for band in bands]

    def learn(self, vectors: Tensor, targets: Tensor) -> None:
        lifted = self._lift(vectors)
        self.counts += targets.sum(0)
        self.sums.addmm_(targets.T, lifted)
        for band in self.products:
            rows, end = band.shape
            band.addmm_(lifted[:, end - rows : end].T, lifted[:, :end])

    def solve(self, shrinkage: float) -> tuple[Tensor, Tensor]:
        """The weights and biases. At 10,000 examples, the shrinkage is that share of the mean variance."""
        sums, features = self.sums.double(), self.sums.shape[1]
        means, total = sums / self.counts.clamp(min=1)[:, None], float(self.counts.sum())
        lower = torch.cat([pad(band, (0, features - band.shape[1])) for band in self.products])
        scatter = lower.double().addmm_(means.T, sums, alpha=-1)
        # The least amount covers the rounding of a long stream's sums.
        scatter.diagonal().add_(
            10_000 * shrinkage * float(scatter.trace()) / (total * features) + 1e-4 * total
        )
        weights = total * torch.cholesky_solve(means.T, torch.linalg.cholesky(scatter))
        return weights.float(), (means.T * weights).sum(0).float() / -2

    def scores(self, vectors: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        return torch.addmm(biases, self._lift(vectors), weights)

    def _lift(self, vectors: Tensor) -> Tensor:
        return torch.addmm(self.phases, vectors, self.frequencies.float(), alpha=0.8).cos() * math.sqrt(2)


class Subspaces:
    """How much of a vector lies in each class's main directions, from a Nyström sketch of its products."""

    def __init__(self, width: int, classes: int) -> None:
        rank = max(min(MOST_SKETCH_CELLS // (classes * width), width // 4), 1)
        self.probes, self.sketches = signs(width, rank), torch.zeros(classes, rank, width)

    def learn(self, vectors: Tensor, y: Tensor) -> None:
        self.sketches.index_add_(0, y, (vectors @ self.probes.float())[:, :, None] * vectors[:, None, :])

    def solve(self, counts: Tensor) -> Tensor:
        """Each class's directions, shortened where it varies little along them."""
        sketches = self.sketches.double() / counts.clamp(min=1)[:, None, None]
        overlaps = sketches @ (sketches.mT + 2e-3 * self.probes.double())
        overlaps.diagonal(dim1=1, dim2=2).add_(1e-6)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(overlaps), sketches, upper=False).float()

    def scores(self, vectors: Tensor, directions: Tensor) -> Tensor:
        inside = (vectors @ directions.flatten(0, 1).T).unflatten(1, directions.shape[:2]).square().sum(2)
        return -(1 - inside).clamp(min=1e-6).log()


class Bayes:
    """Multinomial naive Bayes. A term that no example had says nothing."""

    def __init__(self, rows: int, classes: int, smoothing: float) -> None:
        self.counts, self.smoothing = torch.zeros(rows, classes, dtype=torch.int16), smoothing
        self.totals, self.known = torch.zeros(classes, dtype=torch.float64), 0

    def learn(self, terms: Terms, targets: Tensor) -> None:
        added = terms.by_row(targets)
        self.known += int((~self.counts[terms.rows].any(1)).sum())
        while ((counts := self.counts[terms.rows] + added) > torch.iinfo(torch.int16).max).any():
            self.counts, added = self.counts - self.counts // 2, (added / 2).ceil()
            self.totals = self.counts.sum(0, dtype=torch.float64)
        self.counts[terms.rows] = counts.short()
        self.totals += added.sum(0)

    def scores(self, terms: Terms) -> Tensor:
        counts, totals = self.counts[terms.rows], self.totals.float() + self.smoothing * self.known
        return terms.by_text(((counts + self.smoothing) / totals).log().where(counts.any(1, keepdim=True), 0))


class Regression:
    """Softmax regression by Adagrad, whose steps never die out."""

    def __init__(self, rows: int, classes: int, step: float) -> None:
        self.weights, self.step = torch.zeros(rows, classes, dtype=torch.float16), step
        # Above zero, so that a term's first example does not get a whole step.
        self.squares = torch.full((rows, 1), 0.1)

    def learn(self, terms: Terms, errors: Tensor) -> None:
        gradients = terms.by_row(errors / terms.norms)
        squares = (self.squares[terms.rows] + gradients.square().sum(1, keepdim=True)).clamp(max=100)
        self.squares[terms.rows] = squares
        self.weights[terms.rows] = (self.weights[terms.rows] - self.step * gradients / squares.sqrt()).half()

    def scores(self, terms: Terms) -> Tensor:
        return terms.by_text(self.weights[terms.rows].float()) / terms.norms
