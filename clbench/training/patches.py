"""Importing Avalanche quietly, and without the libraries that only two of its metrics use."""

import sys
import warnings
from importlib import import_module
from types import ModuleType
from typing import Any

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


def import_avalanche() -> None:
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
