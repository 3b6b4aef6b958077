"""Making sure that a plugin has its effect, or is refused by name."""

from typing import Any

import torch
from avalanche.core import BasePlugin
from avalanche.training.plugins import (
    EarlyStoppingPlugin,
    EvaluationPlugin,
    SynapticIntelligencePlugin,
    synaptic_intelligence,
)
from avalanche.training.storage_policy import ExemplarsBuffer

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


def _copy_weights(model: Any, target: Any, excluded: Any) -> None:
    for name, parameter in SynapticIntelligencePlugin.allowed_parameters(model, excluded):
        target[name].data = parameter.detach().to("cpu", copy=True).flatten()


def mend_stock_plugins() -> None:
    # Avalanche 0.6 "copies" weights with .cpu(), which on a CPU is the live tensor itself. Every
    # weight change then reads as zero, and Synaptic Intelligence silently does nothing.
    SynapticIntelligencePlugin.extract_weights = staticmethod(_copy_weights)
    # Its one use of NumPy is np.square on a tensor, which NumPy 2 has deprecated.
    synaptic_intelligence.np = torch
    # ReplayPlugin calls this deprecated method, whose warning no filter can silence.
    ExemplarsBuffer.update = getattr(ExemplarsBuffer.update, "__wrapped__", ExemplarsBuffer.update)
