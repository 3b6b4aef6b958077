from typing import Annotated, Any

from avalanche.training.plugins import EWCPlugin
from avalanche.training.utils import ParamData
from pydantic import Field

from clbench import Strategy


class Ewc(Strategy):
    """Elastic weight consolidation (Kirkpatrick et al., 2017), with a penalty for each earlier task."""

    name = "ewc"
    label = "EWC"
    resumable = True
    needs_boundaries = True

    strength: Annotated[float, Field(ge=0)] = 100.0

    def make_plugins(self) -> list[EWCPlugin]:
        self.ewc = EWCPlugin(self.strength, mode="separate")
        return [self.ewc]

    def state_dict(self) -> dict[str, Any]:
        return {
            key: [{name: one.data for name, one in task.items()} for task in getattr(self.ewc, key).values()]
            for key in ("saved_params", "importances")
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, tasks in state.items():
            for number, task in enumerate(tasks):
                getattr(self.ewc, key)[number] = {
                    name: ParamData(name, init_tensor=values, device=values.device)
                    for name, values in task.items()
                }
