"""A benchmark harness for continual learning on text."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    sys.exit("clbench does not run on Windows itself; install it in WSL.")

if TYPE_CHECKING:
    from clbench.api import load_predictions, load_results, run, train
    from clbench.discovery.metrics import metric
    from clbench.models.tokens import on_host, to_device
    from clbench.records.settings import MemorySize
    from clbench.support.errors import InputError, SweepError
    from clbench.training.method.arrivals import NOT_ARRIVED
    from clbench.training.method.context import context
    from clbench.training.method.declarations import hook
    from clbench.training.method.memory import StoreStream
    from clbench.training.method.meta import MetaStrategy
    from clbench.training.method.strategy import Strategy
    from clbench.training.method.stream import Task

__all__ = [
    "NOT_ARRIVED",
    "InputError",
    "MemorySize",
    "MetaStrategy",
    "StoreStream",
    "Strategy",
    "SweepError",
    "Task",
    "context",
    "hook",
    "load_predictions",
    "load_results",
    "metric",
    "on_host",
    "run",
    "to_device",
    "train",
]

# Imported on first use: Avalanche takes seconds to import, and most commands do not need it.
_HOMES = {
    "NOT_ARRIVED": "training.method.arrivals",
    "InputError": "support.errors",
    "MemorySize": "records.settings",
    "MetaStrategy": "training.method.meta",
    "StoreStream": "training.method.memory",
    "Strategy": "training.method.strategy",
    "SweepError": "support.errors",
    "Task": "training.method.stream",
    "context": "training.method.context",
    "hook": "training.method.declarations",
    "load_predictions": "api",
    "load_results": "api",
    "metric": "discovery.metrics",
    "on_host": "models.tokens",
    "run": "api",
    "to_device": "models.tokens",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clbench' has no attribute '{name}'")
    return getattr(import_module(f"clbench.{_HOMES[name]}"), name)
