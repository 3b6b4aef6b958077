"""A user's own metric: one marked function of a run's predictions."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from clbench.discovery.code import MethodFile
from clbench.support.errors import InputError

_F = TypeVar("_F", bound=Callable[..., Any])
_MARK = "_clbench_better"


class OwnMetric(BaseModel):
    name: str
    lower_is_better: bool
    source: MethodFile


def metric(better: Literal["higher", "lower"]) -> Callable[[_F], _F]:
    """Marks a function from the DataFrame of `load_predictions` to a number. --metric takes its name."""
    if better not in ("higher", "lower"):
        raise InputError('write @metric(better="higher") or @metric(better="lower")')

    def mark(function: _F) -> _F:
        setattr(function, _MARK, better)
        return function

    return mark


def metrics_in(module: ModuleType, source: MethodFile) -> list[OwnMetric]:
    return [
        OwnMetric(name=name, lower_is_better=vars(value)[_MARK] == "lower", source=source)
        for name, value in vars(module).items()
        if _MARK in getattr(value, "__dict__", ()) and value.__module__ == module.__name__
    ]
