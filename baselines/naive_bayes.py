from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from torch import Tensor

from clbench import Strategy, context, on_host

BUCKETS = 2**22


class NaiveBayes(Strategy):
    """Multinomial naive Bayes on hashed words and word pairs. It uses no encoder."""

    name = "naive-bayes"
    label = "Naive Bayes"
    resumable = True
    needs_class_scores = True
    order_free = True
    uses_lr = False
    uses_encoder = False

    smoothing: Annotated[float, Field(gt=0)] = 0.1

    def build_optimizer(self) -> None:
        return None

    def make_state(self) -> None:
        self.examples = np.zeros(self.classes)
        self.counts = sparse.csr_array((self.classes, BUCKETS), dtype=np.float32)

    def training_step(self, **kwargs: Any) -> None:
        y, terms = on_host(self.mb_y).numpy().astype(np.int32), self._terms(self.mb_x).tocoo()
        self.examples += np.bincount(y, minlength=self.classes)
        # Built from coordinates, its indices are sorted. SciPy adds unsorted ones many times more slowly.
        self.counts += sparse.csr_array((terms.data, (y[terms.row], terms.col)), self.counts.shape)

    def predict(self, x: Tensor) -> Tensor:
        # As with a vocabulary, a term that no training example had says nothing.
        known = np.unique(self.counts.indices)
        terms, counts = self._terms(x)[:, known], self.counts[:, known].astype(float)
        totals = counts.sum(1) / self.smoothing + max(len(known), 1)
        evidence = (terms @ (counts / self.smoothing).log1p().T).toarray()
        scores = torch.from_numpy(evidence - np.outer(terms.sum(1), np.log(totals)))
        return (scores + torch.from_numpy(self.examples).log()).to(self.device)

    def state_dict(self) -> dict[str, Any]:
        return {"counts": (self.counts.data, self.counts.indices, self.counts.indptr)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts = sparse.csr_array(state["counts"], self.counts.shape)

    def _terms(self, x: Tensor) -> sparse.csr_array:
        hashing = HashingVectorizer(
            n_features=BUCKETS, ngram_range=(1, 2), alternate_sign=False, norm=None, dtype=np.float32
        )
        return sparse.csr_array(hashing.transform(context(self).texts(x)))
