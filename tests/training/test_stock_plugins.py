import io
import re
from functools import cache

import pytest
import torch
from avalanche.core import BasePlugin
from avalanche.logging import TextLogger
from avalanche.training import plugins

from clbench import InputError, MetaStrategy, Strategy
from tests.helpers import docs
from tests.helpers.runs import hook, make_data, make_run, relative_error, result, trained, weights

STOCK = {
    "ewc": lambda: plugins.EWCPlugin(ewc_lambda=100.0),
    "si": lambda: plugins.SynapticIntelligencePlugin(si_lambda=1.0),
    "mas": lambda: plugins.MASPlugin(lambda_reg=1.0, verbose=False),
    "lwf": lambda: plugins.LwFPlugin(),
    "replay": lambda: plugins.ReplayPlugin(mem_size=30),
    "agem": lambda: plugins.AGEMPlugin(patterns_per_experience=10, sample_size=20),
    "gem": lambda: plugins.GEMPlugin(patterns_per_experience=10, memory_strength=0.5),
}


def with_plugins(template, make):
    return type("Method", (template,), {"make_plugins": lambda self: [make()]})


def stepping(strategy, **options):
    return plugins.LRSchedulerPlugin(torch.optim.lr_scheduler.StepLR(strategy.optimizer, 1, 0.5), **options)


# How each plugin is built, where it needs arguments.
BUILDERS = {
    "EWCPlugin": lambda _: STOCK["ewc"](),
    "SynapticIntelligencePlugin": lambda _: STOCK["si"](),
    "MASPlugin": lambda _: STOCK["mas"](),
    "ReplayPlugin": lambda _: STOCK["replay"](),
    "AGEMPlugin": lambda _: STOCK["agem"](),
    "GEMPlugin": lambda _: STOCK["gem"](),
    "BiCPlugin": lambda _: plugins.BiCPlugin(mem_size=90, stage_2_epochs=2),
    "CoPEPlugin": lambda _: plugins.CoPEPlugin(mem_size=30, n_classes=9, p_size=9, max_it_cnt=0),
    "CWRStarPlugin": lambda strategy: plugins.CWRStarPlugin(strategy.model),
    "EarlyStoppingPlugin": lambda _: plugins.EarlyStoppingPlugin(1, "test"),
    "GSS_greedyPlugin": lambda _: plugins.GSS_greedyPlugin(mem_size=100, mem_strength=1, input_size=[16]),
    "LFLPlugin": lambda _: plugins.LFLPlugin(1.0),
    "LRSchedulerPlugin": lambda strategy: stepping(strategy, step_granularity="iteration"),
    "MIRPlugin": lambda _: plugins.MIRPlugin(batch_size_mem=5, mem_size=90, subsample=20),
    "RARPlugin": lambda _: plugins.RARPlugin(batch_size_mem=25, mem_size=50),
    "RWalkPlugin": lambda _: plugins.RWalkPlugin(ewc_lambda=10.0),
}
EVERY_PLUGIN = sorted(
    name
    for name, kind in vars(plugins).items()
    if isinstance(kind, type)
    and issubclass(kind, BasePlugin)
    and kind.__module__.startswith(plugins.__name__)
)
CASES = [(Strategy, False), (Strategy, True), (MetaStrategy, False), (MetaStrategy, True)]


@cache
def documented():
    """The manual's table: for each plugin, its verdict in each of CASES."""
    rows = re.findall(r"^\| (`.*?) \|" + r" (yes|refused) \|" * 4, docs.page("plugins.md"), re.MULTILINE)
    return {name: verdicts for names, *verdicts in rows for name in re.findall(r"`(\w+)`", names)}


@cache
def without_plugins(template, encoder):
    return weights(trained(template, stream_for(template, encoder), encoder, head="growing").strategy.model)


def stream_for(template, encoder):
    return make_data(train=100 if template is Strategy else 450, tokens=encoder is not None)


@pytest.mark.parametrize(("template", "fine_tuned"), CASES)
@pytest.mark.parametrize("name", EVERY_PLUGIN)
def test_each_stock_plugin_has_its_effect_or_is_refused_by_name(
    name, template, fine_tuned, toy_encoder, recwarn
):
    build = BUILDERS.get(name, lambda _: getattr(plugins, name)())
    method = type("Method", (template,), {"make_plugins": lambda self: [build(self)]})
    method.trains_all_classes = name == "CoPEPlugin"
    encoder = toy_encoder if fine_tuned else None
    if documented()[name][CASES.index((template, fine_tuned))] == "refused":
        with pytest.raises(InputError, match=f"^{name} "):
            make_run(method, encoder=encoder)
        return
    run = trained(method, stream_for(template, encoder), encoder, head="growing")
    assert relative_error(weights(run.strategy.model), without_plugins(template, encoder)) > 1e-4
    assert [str(warning.message) for warning in recwarn if "eprecat" in repr(warning.message)] == []
    assert run.outcome().warnings == []
    if name in ("ReplayPlugin", "AGEMPlugin", "GEMPlugin"):
        assert (run.outcome().memory_peak, run.outcome().memory_reads) == (30, None)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (stepping, "reset after each task's one pass"),
        (
            lambda strategy: plugins.LRSchedulerPlugin(
                torch.optim.lr_scheduler.ReduceLROnPlateau(strategy.optimizer), metric="val_loss"
            ),
            "no validation stream",
        ),
        (lambda _: plugins.CoPEPlugin(), "would stop each task after one step"),
        (lambda _: plugins.CoPEPlugin(p_size=9, max_it_cnt=0), "declare `trains_all_classes = True`"),
    ],
)
def test_options_that_would_void_a_plugin_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        make_run(type("Method", (Strategy,), {"make_plugins": lambda self: [build(self)]}), head="growing")


def test_a_scheduler_by_epoch_works_with_several_passes():
    method = type("Method", (Strategy,), {"make_plugins": lambda self: [stepping(self)]})
    assert result(trained(method, epochs=2)) != result(trained(Strategy, epochs=2))


def test_gdumb_trains_the_model_that_it_puts_in_place():
    run = trained(with_plugins(Strategy, lambda: plugins.GDumbPlugin(mem_size=900)), make_data(train=600))
    assert min(run.outcome().accuracy.values()) > 70


def test_a_stream_that_is_cut_short_is_reported():
    run = trained(Strategy, plugins=[hook("after_update", Strategy.stop_training)])
    assert (run.outcome().optimizer_steps, "cuts a task's stream short" in run.outcome().warnings[0]) == (
        3,
        True,
    )


@pytest.mark.parametrize("template", [Strategy, MetaStrategy])
def test_what_a_plugin_can_rely_on(template, toy_encoder):
    calls = []

    def check(strategy):
        assert strategy.mb_x.shape == (25, 12)
        assert strategy.loss.ndim == 0
        assert all(weight.grad.layout == torch.strided for weight in strategy.model.parameters())

    step = ["before_training_iteration", "before_forward", "after_forward", "before_backward"]
    step += ["after_backward", "before_update", "after_update", "after_training_iteration"]
    watchers = [hook(name, lambda _, name=name: calls.append(name)) for name in step]
    run = trained(template, encoder=toy_encoder, plugins=[*watchers, hook("after_backward", check)])
    assert calls == step * run.outcome().optimizer_steps


@pytest.mark.parametrize("template", [Strategy, MetaStrategy])
def test_a_logger_logs_and_changes_nothing(template):
    log = io.StringIO()
    logged = trained(type("Logged", (template,), {"make_loggers": lambda self: [TextLogger(log)]}))
    assert "Top1_Acc_Exp" in log.getvalue()
    assert "Loss_Epoch" in log.getvalue()
    assert torch.equal(weights(logged.strategy.model), weights(trained(template).strategy.model))


@pytest.mark.parametrize(
    ("template", "make", "message"),
    [
        (
            MetaStrategy,
            lambda: plugins.EarlyStoppingPlugin(1, "test"),
            "EarlyStoppingPlugin would do nothing",
        ),
        (MetaStrategy, lambda: hook("before_outer_update", print), "would never call .*before_outer_update"),
        (Strategy, lambda: hook("after_inner_updates", print), "would never call .*after_inner_updates"),
        (Strategy, lambda: hook("before_backwards", print), "Did you mean 'before_backward'"),
        (Strategy, lambda: plugins.LwFPlugin, r"write LwFPlugin\(...\)"),
    ],
)
def test_a_plugin_that_would_do_nothing_is_refused_by_name(template, make, message):
    with pytest.raises(InputError, match=message):
        make_run(with_plugins(template, make))
