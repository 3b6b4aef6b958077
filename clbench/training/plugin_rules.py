"""Making sure that a plugin has its effect, or is refused by name."""

from typing import Any

from avalanche.core import BasePlugin
from avalanche.training.plugins import (
    EarlyStoppingPlugin,
    EvaluationPlugin,
)

from clbench.support.errors import InputError, unknown


def hooks_of(thing: Any) -> list[str]:
    return [
        name
        for name in dir(thing)
        if name.startswith(("before_", "after_")) and callable(getattr(thing, name))
    ]


def check_plugin(plugin: Any, template: str, fired: list[str]) -> None:
    name = getattr(plugin, "__name__", type(plugin).__name__)
    if isinstance(plugin, type):
        raise InputError(f"make_plugins() must return instances: write {name}(...), not {name}")
    if isinstance(plugin, EarlyStoppingPlugin):
        raise InputError(f"{name} would do nothing: the protocol has one pass and no validation stream")
    if not (hooks_of(plugin) or isinstance(plugin, BasePlugin | EvaluationPlugin)):
        raise InputError(
            f"make_plugins() returned a {name}, which is not a plugin; loggers go in make_loggers()"
        )
    for hook in hooks_of(plugin):
        if hook not in fired:
            hint = str(unknown("hook", hook, fired)).partition(" Choose from")[0]
            raise InputError(f"{template} would never call {name}.{hook}: {hint}")
