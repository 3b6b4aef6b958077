from typing import Annotated

from avalanche.training.plugins import LwFPlugin
from pydantic import Field

from clbench import Strategy


class Lwf(Strategy):
    """Learning without forgetting (Li and Hoiem, 2016): distils the model as it was after the last task."""

    name = "lwf"
    label = "LwF"

    distillation: Annotated[float, Field(ge=0)] = 1.0
    temperature: Annotated[float, Field(gt=0)] = 2.0

    def make_plugins(self) -> list[LwFPlugin]:
        return [LwFPlugin(self.distillation, self.temperature)]
