"""The model that trains and is scored is the one that the method's author wrote."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import clbench
from clbench import MetaStrategy, Strategy
from clbench.support.errors import InputError
from tests.helpers.runs import hook, make_data, make_run, relative_error, trained, weights


def moved(method, part, **values):
    run = make_run(method, **values)
    before = weights(part(run.strategy))
    run.advance()
    return not torch.equal(before, weights(part(run.strategy))), run.outcome().warnings


class Gated(Strategy):
    def make_state(self):
        self.gates = [nn.Linear(12, 12)]

    def forward(self):
        return self.predict(self.mb_x)

    def predict(self, x):
        features = self.model.embed(x)
        return self.model.head(features * self.gates[0](features).sigmoid())


class AddsItsGate(Gated):
    def make_state(self):
        super().make_state()
        self.optimizer.add_param_group({"params": self.gates[0].parameters()})


class Distils(Strategy):
    def make_state(self):
        self.target = nn.Linear(16, 12)

    def before_backward(self):
        self.loss += (self.model.embed(self.mb_x) - self.target(self.mb_x)).square().mean()


class RenewsItsTeacher(Distils):
    def after_training_exp(self):
        self.target = copy.deepcopy(self.model.hidden)


class HeadOnly(Strategy):
    def build_optimizer(self):
        return torch.optim.SGD(self.model.head.parameters(), lr=0.1)


class Late(Strategy):
    def criterion(self):
        if self.clock.train_iterations == 3:
            self.scale = nn.Parameter(torch.ones(()))
        return super().criterion() * getattr(self, "scale", 1)


SCALE = nn.Parameter(torch.ones(1))


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (Gated, r"a weight of shape \(12, 12\) in self.gates"),
        (Distils, "self.target.weight"),
        (RenewsItsTeacher, "self.target.weight"),
        (HeadOnly, "self.model.hidden.weight"),
        (Late, "self.scale"),
        (
            type("Global", (Strategy,), {"criterion": lambda self: Strategy.criterion(self) * SCALE.sum()}),
            r"shape \(1,\)",
        ),
    ],
)
def test_a_weight_that_gets_a_gradient_and_has_no_optimiser_fails_the_run_by_name(method, name):
    with pytest.raises(InputError, match=f"{name} gets a gradient.*add_param_group.*requires_grad_"):
        trained(method)


def test_both_ways_out_work():
    class Frozen(Distils):
        def make_state(self):
            self.target = nn.Linear(16, 12).requires_grad_(False)

    assert moved(AddsItsGate, lambda strategy: strategy.gates[0]) == (True, [])
    assert moved(Frozen, lambda strategy: strategy.target) == (False, [])


@pytest.mark.parametrize("step", [None, 3])
def test_a_weight_that_joins_the_model_later_trains(step):
    class Grows(Strategy):
        def make_state(self):
            if step is None:
                self.model.scale = nn.Parameter(torch.ones(()))

        def criterion(self):
            if self.clock.train_iterations == step:
                self.model.scale = nn.Parameter(torch.ones(()))
            return super().criterion() * getattr(self.model, "scale", 1)

    assert trained(Grows).strategy.model.scale < 0.9


def test_an_optimiser_that_is_gone_still_counts_as_holding_its_weights():
    class FitsLate(Strategy):
        def after_training_exp(self):
            self.fitted = copy.deepcopy(self.model)
            self.fitted(self.mb_x).sum().backward()
            torch.optim.SGD(self.fitted.parameters(), lr=0.1).step()

    assert trained(FitsLate).outcome().optimizer_steps == 24


def test_a_module_with_an_optimiser_of_its_own_is_not_stepped_twice():
    class Apart(Gated):
        def make_state(self):
            super().make_state()
            self.other = torch.optim.SGD(self.gates[0].parameters(), lr=0.1)

    assert moved(Apart, lambda strategy: strategy.gates[0]) == (False, [])


def test_the_steps_of_a_new_optimiser_are_counted():
    class Renews(Strategy):
        def check_model_and_optimizer(self, **kwargs):
            self.optimizer = self.build_optimizer()

    assert trained(Renews).outcome().optimizer_steps == 24


def test_training_one_head_and_scoring_another_is_refused():
    class Second(Strategy):
        def make_state(self):
            self.second = nn.Linear(12, 9)
            self.optimizer.add_param_group({"params": self.second.parameters()})

        def forward(self):
            return self.second(self.model.embed(self.mb_x))

    with pytest.raises(InputError, match=r"forward\(\) trains self\.second\.weight, but predict\(\) scores"):
        trained(Second)


class SpoiledAtTheEnd(Strategy):
    def optimizer_step(self):
        super().optimizer_step()
        if self.clock.train_iterations == 23:
            self.model.hidden.bias.data[0] = torch.nan

    def predict(self, x):
        return one_hot(self.model(x).argmax(1), 9).float()


@pytest.mark.parametrize(
    "method",
    [
        SpoiledAtTheEnd,
        type("Overflows", (Strategy,), {"predict": lambda self, x: self.model(x) + torch.inf}),
    ],
)
def test_weights_or_scores_that_are_not_finite_fail_the_run(method):
    with pytest.raises(FloatingPointError, match="diverged"):
        trained(method)


class DeepHead(MetaStrategy):
    @clbench.hook
    def build_model(self, model):
        model.head = nn.Sequential(nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, self.classes))
        return model


class AdaptsHidden(MetaStrategy):
    def inner_weights(self):
        return self.model.hidden.parameters()


class HookedHead(MetaStrategy):
    def make_state(self):
        self.model.head.register_forward_hook(lambda module, given, logits: logits * 3)


@pytest.mark.parametrize(
    ("method", "part"), [(DeepHead, "head"), (HookedHead, "head"), (AdaptsHidden, "hidden")]
)
def test_the_inner_loop_adapts_the_chosen_weights_of_the_written_model(method, part):
    errors = []

    def compare(strategy):
        model = copy.deepcopy(strategy.model)
        inner = torch.optim.SGD(getattr(model, part).parameters(), lr=0.1)
        for x, y in zip(strategy.support_x.split(25), strategy.support_y.split(25), strict=True):
            inner.zero_grad()
            cross_entropy(model(x), y).backward()
            inner.step()
        errors.append(relative_error(strategy.mb_output, model(strategy.mb_x)))

    trained(method, plugins=[hook("after_forward", compare)])
    assert len(errors) == 4
    assert max(errors) < 1e-5


class HeadPerTask(Strategy, uses_task_identity=True):
    def make_state(self):
        self.heads = self.model.heads = nn.ModuleList(nn.Linear(16, 9) for _ in range(3))

    def forward(self):
        return self.predict(self.mb_x)

    def predict(self, x):
        return self.heads[self.experience.current_experience](x)


def test_a_task_has_the_same_position_in_training_and_scoring():
    for order in (["yelp", "agnews", "amazon"], ["amazon", "yelp", "agnews"]):
        run = trained(HeadPerTask, make_data(train=1500), order=order)
        assert min(run.outcome().accuracy.values()) > 80


def test_the_current_task():
    seen = []
    note = hook("before_training_exp", lambda strategy: seen.append(clbench.context(strategy).task))
    trained(Strategy, plugins=[note], order=["agnews", "yelp"])
    assert seen == [("agnews", 0, [5, 6, 7, 8]), ("yelp", 1, [0, 1, 2, 3, 4])]


def test_each_pass_is_shuffled_anew():
    batches = []
    trained(
        Strategy, epochs=2, plugins=[hook("before_forward", lambda strategy: batches.append(strategy.mb_x))]
    )
    first, second = torch.cat(batches[:8]), torch.cat(batches[8:16])
    assert len(batches) == 48
    assert not torch.equal(first, second)
    assert torch.equal(first.unique(dim=0), second.unique(dim=0))


@pytest.mark.parametrize(
    ("method", "stored"), [("replay", 600), ("oml-er", 600), ("der++", 600), ("maml-cl-all", 45)]
)
def test_several_passes_store_each_example_once(method, stored):
    size = {"memory_size": "unlimited"} if method == "der++" else {}
    x = trained(method, epochs=3, **size).strategy.memory.peek()[0]
    assert len(x) == len(x.unique(dim=0)) == stored
