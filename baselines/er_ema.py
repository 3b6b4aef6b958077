import copy
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from clbench.baselines.er import Er


class ErEma(Er):
    """Experience replay, scored with a moving average of the weights (Soutif-Cormerais et al., 2023)."""

    name = "er-ema"
    label = "ER-EMA"
    resumable = True
    needs_class_scores = True

    # In steps. The average decays by 1 - 1 / horizon.
    horizon: Annotated[float, Field(ge=1)] = 100.0

    def make_state(self) -> None:
        self.average = copy.deepcopy(self.model).requires_grad_(False).eval()

    def after_update(self) -> None:
        # A plain mean at first, so that the untrained weights leave no trace in a short stream.
        share = 1 / min(self.clock.train_iterations + 1, self.horizon)
        with torch.no_grad():
            for average, weight in zip(self.average.parameters(), self.model.parameters(), strict=True):
                average.lerp_(weight, share)

    def predict(self, x: Tensor) -> Tensor:
        return self.average(x)
