"""What a method says is what the harness does: its hooks, `loss_on` and its declarations."""

import pytest
import torch
from avalanche.core import SupervisedPlugin
from torch.nn.functional import cross_entropy

import clbench
from clbench import InputError, MetaStrategy, StoreStream, Strategy
from clbench.training.method.declarations import declared_settings
from clbench.training.method.hooks import hooks_of
from clbench.training.method.plugin_rules import check_own_hooks
from clbench.training.state import own_attributes
from tests.helpers.runs import built_in, hook, make_data, result, trained


def test_every_hook_of_avalanche_may_stand_on_the_method():
    assert set(Strategy.HOOKS) == {*hooks_of(SupervisedPlugin), "after_stream_batch"}


@pytest.mark.parametrize("template", [Strategy, MetaStrategy])
def test_a_methods_own_hooks_fire_as_a_plugins_do_and_before_them(template):
    calls = []
    own = {name: lambda self, *_, name=name: calls.append(("own", name)) for name in template.HOOKS}
    plugins = [hook(name, lambda _, name=name: calls.append(("plugin", name))) for name in template.HOOKS]
    trained(type("Method", (template,), own | {"make_plugins": lambda self: plugins}))
    assert {name for _, name in calls} == set(template.HOOKS)
    assert calls[1::2] == [("plugin", name) for who, name in calls[::2] if who == "own"]


def test_one_class_equals_the_same_method_with_plugins():
    class OneClass(Strategy):
        memory_size = "auto"

        def before_backward(self):
            if self.memory:
                self.loss += self.loss_on(*self.memory.sample(10))

        def after_stream_batch(self, x, y):
            self.memory.add(x, y)

    def replay(strategy):
        if len(strategy.memory):
            x, y = strategy.memory.sample(10)
            strategy.loss += cross_entropy(strategy.model(x), y)

    plain = type("Method", (Strategy,), {"memory_size": "auto"})
    with_plugins = trained(plain, plugins=[hook("before_backward", replay), StoreStream()])
    assert result(trained(OneClass))[1] == result(with_plugins)[1] != result(trained(plain))[1]


def test_loss_on_takes_the_methods_own_forward_pass_and_leaves_the_batch():
    class Doubles(Strategy):
        def forward(self):
            return 2 * self.model(self.mb_x)

        def before_backward(self):
            batch, other = self.mbatch, make_data().train[1]
            assert self.loss_on(other.x, other.y) == cross_entropy(2 * self.model(other.x), other.y)
            assert self.mbatch is batch

    assert trained(Doubles).outcome().optimizer_steps == 24


def test_a_subclass_of_a_built_in_adds_to_its_hooks():
    sizes = []

    class Noting(built_in("er")):
        def before_training_iteration(self):
            super().before_training_iteration()
            sizes.append(len(self.mb_y))

    assert result(trained(Noting))[1] == result(trained("er"))[1]
    assert (sizes[0], sizes[-1]) == (25, 50)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"before_backwards": lambda self: None}, "Did you mean 'before_backward'"),
        ({"after_inner_updates": lambda self: None}, "would never call Method.after_inner_updates"),
        ({"before_backward": lambda self, strategy: None}, r"written `def before_backward\(self\)`"),
        ({"after_stream_batch": lambda self: None}, r"written `def after_stream_batch\(self, x, y\)`"),
    ],
)
def test_a_hook_that_cannot_be_called_is_refused(body, message):
    with pytest.raises(InputError, match=message):
        check_own_hooks(type("Method", (Strategy,), body))


def test_the_mark_checks_that_the_harness_calls_the_name():
    def marked(template, name):
        return type("Method", (template,), {name: clbench.hook(lambda self: None)})

    assert marked(MetaStrategy, "inner_weights") and marked(Strategy, "criterion")
    with pytest.raises(InputError, match="Did you mean 'build_model'"):
        marked(Strategy, "build_models")
    with pytest.raises(InputError, match="unknown @hook 'inner_weights'"):
        marked(Strategy, "inner_weights")


def test_a_keyword_and_an_attribute_are_one_declaration():
    class ByKeyword(Strategy, epochs=3, needs_fine_tuning=True):
        pass

    class ByAttribute(Strategy):
        epochs: int = 3
        needs_fine_tuning = True

    for method in (ByKeyword, ByAttribute, type("Child", (ByKeyword,), {})):
        assert (declared_settings(method), method.epochs, method.needs_fine_tuning) == (
            {"epochs": 3},
            3,
            True,
        )
    assert trained(ByAttribute, epochs=2).strategy.epochs == 2


@pytest.mark.parametrize(
    ("body", "keywords", "message"),
    [
        ({"epochs": 2}, {"epochs": 3}, "gives epochs two values"),
        ({"epochs": 0}, {}, "bad setting epochs"),
        ({"resumable": "yes"}, {}, "must be True or False"),
    ],
)
def test_a_declaration_that_makes_no_sense_is_refused(body, keywords, message):
    with pytest.raises(InputError, match=message):
        type("Method", (Strategy,), body, **keywords)


def test_claims_about_a_classs_code_are_not_inherited():
    parent = built_in("ncm")
    child = type("Child", (parent,), {})
    assert (parent.order_free, parent.resumable, child.order_free, child.resumable) == (
        True,
        True,
        False,
        False,
    )
    assert not child.uses_lr


@pytest.mark.parametrize("template", [Strategy, MetaStrategy])
def test_the_harness_knows_all_of_its_own_attributes(template):
    assert own_attributes(trained(template).strategy) == {}


def test_build_model_needs_no_mark():
    class Frozen(Strategy):
        def build_model(self, model):
            self.first = model.hidden.requires_grad_(False).weight.clone()
            return model

    strategy = trained(Frozen).strategy
    assert torch.equal(strategy.model.hidden.weight, strategy.first)


def test_passes_that_no_table_would_show_are_refused():
    def with_passes(count):
        return type("Method", (Strategy,), {"make_state": lambda self: setattr(self, "train_epochs", count)})

    with pytest.raises(InputError, match="declare `epochs = 3` on the class"):
        trained(with_passes(3))
    assert trained(with_passes(2), epochs=3).outcome().optimizer_steps == 48
