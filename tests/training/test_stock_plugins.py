import io

import pytest
import torch
from avalanche.logging import TextLogger
from avalanche.training import plugins

from clbench import InputError, MetaStrategy, Strategy
from tests.helpers.runs import hook, make_data, make_run, relative_error, trained, weights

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


@pytest.mark.parametrize("fine_tuned", [False, True], ids=["frozen", "fine-tuned"])
@pytest.mark.parametrize("template", [Strategy, MetaStrategy])
@pytest.mark.parametrize("name", STOCK)
def test_a_stock_plugin_changes_the_weights(name, template, fine_tuned, toy_encoder, recwarn):
    data = make_data(train=150 if template is Strategy else 600, tokens=fine_tuned)
    methods = (with_plugins(template, STOCK[name]), template)
    ours, plain = (trained(method, data, toy_encoder if fine_tuned else None) for method in methods)
    assert relative_error(weights(ours.strategy.model), weights(plain.strategy.model)) > 1e-4
    assert [str(warning.message) for warning in recwarn if "eprecat" in repr(warning.message)] == []
    outcome, stores_rows = ours.outcome(), name in ("replay", "agem", "gem")
    assert (outcome.memory_peak, outcome.memory_reads) == ((30, None) if stores_rows else (0, 0))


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
