"""A benchmark harness for continual learning on text."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    sys.exit("clbench does not run on Windows itself; install it in WSL.")

if TYPE_CHECKING:
    from clbench.api import load_results, run
    from clbench.models.tokens import on_host, to_device
    from clbench.records.settings import MemorySize
    from clbench.support.errors import InputError, SweepError
    from clbench.training.context import context
    from clbench.training.declarations import hook
    from clbench.training.memory import StoreStream
    from clbench.training.meta import MetaStrategy
    from clbench.training.strategy import Strategy
    from clbench.training.stream import Task

__all__ = [
    "InputError",
    "MemorySize",
    "MetaStrategy",
    "StoreStream",
    "Strategy",
    "SweepError",
    "Task",
    "context",
    "hook",
    "load_results",
    "on_host",
    "run",
    "to_device",
]

# Imported on first use: Avalanche takes seconds to import, and most commands do not need it.
_HOMES = {
    "InputError": "support.errors",
    "MemorySize": "records.settings",
    "MetaStrategy": "training.meta",
    "StoreStream": "training.memory",
    "Strategy": "training.strategy",
    "SweepError": "support.errors",
    "Task": "training.stream",
    "context": "training.context",
    "hook": "training.declarations",
    "load_results": "api",
    "on_host": "models.tokens",
    "run": "api",
    "to_device": "models.tokens",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clbench' has no attribute '{name}'")
    return getattr(import_module(f"clbench.{_HOMES[name]}"), name)
