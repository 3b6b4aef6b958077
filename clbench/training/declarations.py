"""What a method tells the harness beyond its settings.

It does so in its class line and with a decorator, never by a bare name: any name may already mean
something else in a user's file.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from clbench.records.settings import PROFILES, VARIANT_KEYS, Value, make_settings
from clbench.support.errors import unknown

_F = TypeVar("_F", bound=Callable[..., Any])
_DECLARED, _MARK = "_clbench_declared", "_clbench_hook"
FLAGS = ("needs_fine_tuning", "uses_task_identity", "order_free")
KEYWORDS = (*FLAGS, *VARIANT_KEYS)
HOOK_NAMES = ("build_model", "inner_weights")


class Declared(NamedTuple):
    needs_fine_tuning: bool = False
    uses_task_identity: bool = False
    order_free: bool = False
    # Its own defaults for the harness's settings.
    settings: Mapping[str, Value] = {}


def declared(method: type) -> Declared:
    return getattr(method, _DECLARED, Declared())


def declare(method: type, keywords: dict[str, Any]) -> None:
    """Adds the keywords of a class line to what the class inherits."""
    inherited = declared(method)
    flags = {key: bool(keywords.get(key, getattr(inherited, key))) for key in FLAGS}
    given = {**inherited.settings, **{key: keywords[key] for key in keywords if key not in FLAGS}}
    # With the widest schedule, so that only each value itself is judged here.
    parsed = make_settings(PROFILES["quick"] | {"batch_size": 1, "replay_interval": 2**31} | given)
    setattr(method, _DECLARED, Declared(**flags, settings={key: getattr(parsed, key) for key in given}))


def hook(function: _F) -> _F:
    """Marks `build_model` or `inner_weights` as the one that the harness calls."""
    if function.__name__ not in HOOK_NAMES:
        raise unknown("@hook", function.__name__, HOOK_NAMES)
    setattr(function, _MARK, True)
    return function


def has_hook(method: type, name: str) -> bool:
    """An override of a marked function needs no mark of its own."""
    return any(hasattr(vars(owner).get(name), _MARK) for owner in method.__mro__)
