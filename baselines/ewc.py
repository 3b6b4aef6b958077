from typing import Annotated

from avalanche.training.plugins import EWCPlugin
from pydantic import Field

from clbench import Strategy


class Ewc(Strategy):
    """Elastic weight consolidation (Kirkpatrick et al., 2017), with a penalty for each earlier task."""

    name = "ewc"
    label = "EWC"

    strength: Annotated[float, Field(ge=0)] = 100.0

    def make_plugins(self) -> list[EWCPlugin]:
        return [EWCPlugin(self.strength, mode="separate")]
