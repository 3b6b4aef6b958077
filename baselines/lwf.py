import copy
from typing import Annotated, Any

from avalanche.training.plugins import LwFPlugin
from pydantic import Field

from clbench import Strategy


class Lwf(Strategy):
    """Learning without forgetting (Li and Hoiem, 2016): distils the model as it was after the last task."""

    name = "lwf"
    label = "LwF"
    resumable = True
    needs_boundaries = True
    needs_class_scores = True

    distillation: Annotated[float, Field(ge=0)] = 1.0
    temperature: Annotated[float, Field(gt=0)] = 2.0

    def make_plugins(self) -> list[LwFPlugin]:
        plugin = LwFPlugin(self.distillation, self.temperature)
        self.lwf = plugin.lwf
        return [plugin]

    def state_dict(self) -> dict[str, Any]:
        if self.lwf.prev_model is None:
            return {}
        return {
            "teacher": self.lwf.prev_model.state_dict(),
            "classes": dict(self.lwf.prev_classes_by_task),
            "tasks": self.lwf.expcount,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state:
            self.lwf.prev_model = copy.deepcopy(self.model)
            self.lwf.prev_model.load_state_dict(state["teacher"])
            self.lwf.prev_classes_by_task.update(state["classes"])
            self.lwf.expcount = state["tasks"]
