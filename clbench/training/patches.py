"""Every change that clbench makes to Avalanche."""

import sys
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

_DEFERRED = ("wandb", "torchmetrics", "torchmetrics.functional")


class _Deferred(ModuleType):
    """Stands in for a module inside Avalanche, and imports the real one on first use."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        if name == "accuracy":
            # Avalanche imports this function by name.
            return lambda *args, **kwargs: import_module(self.__name__).accuracy(*args, **kwargs)
        return getattr(import_module(self.__name__), name)


def patch_avalanche() -> None:
    _import_avalanche()
    _mend_plugins()


def _import_avalanche() -> None:
    """Quietly, and without the libraries that only two of its metrics use."""
    stand_ins = {name: _Deferred(name) for name in _DEFERRED if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        with warnings.catch_warnings():
            # It warns about solvers and deprecations that do not concern its users.
            warnings.simplefilter("ignore")
            import_module("avalanche.training")
    finally:
        for name in stand_ins:
            del sys.modules[name]


def _mend_plugins() -> None:
    from avalanche.training import plugins
    from avalanche.training.storage_policy import ExemplarsBuffer

    def copy_weights(model: Any, target: Any, excluded: Any) -> None:
        for name, parameter in plugins.SynapticIntelligencePlugin.allowed_parameters(model, excluded):
            target[name].data = parameter.detach().to("cpu", copy=True).flatten()

    # Avalanche 0.6 "copies" weights with .cpu(), which on a CPU is the live tensor itself. Every
    # weight change then reads as zero, and Synaptic Intelligence silently does nothing.
    plugins.SynapticIntelligencePlugin.extract_weights = staticmethod(copy_weights)
    # Its one use of NumPy is np.square on a tensor, which NumPy 2 has deprecated.
    plugins.synaptic_intelligence.np = torch
    # Plugins call these two deprecated functions, whose warnings no filter can silence.
    ExemplarsBuffer.update = getattr(ExemplarsBuffer.update, "__wrapped__", ExemplarsBuffer.update)
    resetting = plugins.from_scratch_training
    resetting.reset_optimizer = getattr(resetting.reset_optimizer, "__wrapped__", resetting.reset_optimizer)
    # BiC passes an argument that torch has dropped.
    plugins.bic.MultiStepLR = lambda *args, verbose, **kwargs: torch.optim.lr_scheduler.MultiStepLR(
        *args, **kwargs
    )

    finish_task = plugins.RWalkPlugin.after_training_exp

    def finish_short_task(plugin: Any, *args: Any, **kwargs: Any) -> None:
        finish_task(plugin, *args, **kwargs)
        if max(score.data.max() for score in plugin.exp_scores.values()) == 0:
            most = max(importance.data.max() for importance in plugin.exp_importance.values())
            for name, penalty in plugin.exp_penalties.items():
                penalty.data = plugin.exp_importance[name].data / most

    # RWalk divides its scores by the largest, which is zero until `delta_t` steps have been taken.
    plugins.RWalkPlugin.after_training_exp = finish_short_task
