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
    # ReplayPlugin calls this deprecated method, whose warning no filter can silence.
    ExemplarsBuffer.update = getattr(ExemplarsBuffer.update, "__wrapped__", ExemplarsBuffer.update)
