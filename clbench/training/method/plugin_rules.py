"""Making sure that a plugin has its effect, or is refused by name."""

import copy
import inspect
import warnings
from typing import Any

from avalanche.core import BasePlugin
from avalanche.models.base_model import BaseModel
from avalanche.training import plugins as stock
from avalanche.training.plugins import EvaluationPlugin

from clbench.support.errors import InputError, unknown
from clbench.training.method.hooks import hooks_of, overridden_hooks


def check_plugin(plugin: Any, strategy: Any, others: list[Any]) -> None:
    name = getattr(plugin, "__name__", type(plugin).__name__)
    if isinstance(plugin, type):
        raise InputError(f"make_plugins() must return instances: write {name}(...), not {name}")
    if obstacle := _obstacle(plugin, strategy, others):
        raise InputError(f"{name} {obstacle}")
    if not (hooks_of(plugin) or isinstance(plugin, BasePlugin | EvaluationPlugin)):
        raise InputError(
            f"make_plugins() returned a {name}, which is not a plugin; loggers go in make_loggers()"
        )
    for hook in hooks_of(plugin):
        _refuse_unless_fired(type(strategy), name, hook)


def check_own_hooks(method: Any) -> None:
    for hook in overridden_hooks(method):
        _refuse_unless_fired(method, method.__name__, hook)
        given = ["self", "x", "y"] if hook == "after_stream_batch" else ["self"]
        try:
            inspect.signature(getattr(method, hook)).bind(*given)
        except TypeError:
            raise InputError(
                f"on the method itself, a hook is written `def {hook}({', '.join(given)})`"
            ) from None


def _refuse_unless_fired(method: Any, owner: str, hook: str) -> None:
    if hook not in method.HOOKS:
        hint = str(unknown("hook", hook, method.HOOKS)).partition(" Choose from")[0]
        raise InputError(f"{method.__name__} would never call {owner}.{hook}: {hint}")


_WRAP = "give it one in build_model()"
_NO_VALIDATION = "would do nothing: the protocol has no validation stream"


def _obstacle(plugin: Any, strategy: Any, others: list[Any]) -> str | None:
    """Why one of Avalanche's plugins cannot work here. docs/plugins.md has them all."""
    model, is_episodic = strategy.model, "after_inner_updates" in strategy.HOOKS
    match plugin:
        case stock.EarlyStoppingPlugin() | stock.LRSchedulerPlugin(metric="val_loss"):
            return _NO_VALIDATION
        case stock.LRSchedulerPlugin(step_granularity="epoch") if strategy.train_epochs == 1 and (
            plugin.reset_lr or (plugin.reset_scheduler and not _moves_at_once(plugin))
        ):
            return (
                'would do nothing: it is reset after each task\'s one pass; use step_granularity="iteration"'
            )
        case stock.CoPEPlugin() if is_episodic:
            return "replaces the head that episodes adapt; use it on Strategy"
        case stock.CoPEPlugin(max_it_cnt=1):
            return "would stop each task after one step; pass max_it_cnt=0 to see the whole stream"
        case stock.CoPEPlugin() if strategy.settings.head == "growing" and not strategy.trains_all_classes:
            return "uses all of the head's outputs as features; declare `trains_all_classes = True`"
        case stock.GSS_greedyPlugin() | stock.RARPlugin(use_adversarial_replay=True) if (
            not strategy.settings.frozen
        ):
            return "needs inputs that are floats, not token ids; use a frozen encoder"
        case stock.LFLPlugin() if not isinstance(model, BaseModel):
            return f"needs a model that is Avalanche's BaseModel, with get_features(); {_WRAP}"
        case stock.FeatureDistillationPlugin() if not hasattr(model, "features"):
            return f"needs a model that keeps its latest features in `features`; {_WRAP}"
        case stock.GenerativeReplayPlugin() if not hasattr(plugin.generator or model, "generate"):
            return "needs a generator of inputs, with generate(); pass it a generator_strategy"
        case stock.TrainGeneratorAfterExpPlugin() if stock.GenerativeReplayPlugin not in map(type, others):
            return "would do nothing without a GenerativeReplayPlugin"
    homes = {kind.__module__.removeprefix("avalanche.training.plugins.") for kind in type(plugin).__mro__}
    if homes & {"update_ncm", "update_fecam"} and not hasattr(model, "eval_classifier"):
        return f"needs a model with an eval_classifier, such as Avalanche's TrainEvalModel; {_WRAP}"
    return None


def _moves_at_once(plugin: Any) -> bool:
    """Whether its scheduler's first step changes a rate."""
    scheduler = copy.deepcopy(plugin.scheduler)
    before = [group["lr"] for group in scheduler.optimizer.param_groups]
    with warnings.catch_warnings(action="ignore"):
        scheduler.step(*([0.0] if plugin.metric else []))
    return before != [group["lr"] for group in scheduler.optimizer.param_groups]
