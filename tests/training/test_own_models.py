"""The model that trains and is scored is the one that the method's author wrote."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import clbench
from clbench import MetaStrategy, Strategy
from clbench.support.errors import InputError
from clbench.training.data import row_keys
from tests.helpers.runs import hook, make_data, make_run, relative_error, result, trained, weights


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


def test_a_module_made_in_make_state_trains():
    assert moved(Gated, lambda strategy: strategy.gates[0]) == (True, [])


def test_a_module_with_an_optimiser_of_its_own_is_not_stepped_twice():
    class Apart(Gated):
        def make_state(self):
            super().make_state()
            self.other = torch.optim.SGD(self.gates[0].parameters(), lr=0.1)

    assert moved(Apart, lambda strategy: strategy.gates[0]) == (False, [])


def test_a_teacher_that_gets_gradients_stays_fixed_and_is_named():
    class Taught(Strategy):
        def make_state(self):
            self.teacher = copy.deepcopy(self.model)

        def criterion(self):
            return super().criterion() + (self.teacher(self.mb_x) - self.mb_output).square().mean()

    has_moved, (warning,) = moved(Taught, lambda strategy: strategy.teacher)
    assert not has_moved
    assert warning.startswith(
        "self.teacher.hidden.weight and 3 more weight(s) get gradients that no optimiser"
    )


def test_what_a_methods_own_optimiser_leaves_out_stays_out():
    class HeadOnly(Strategy):
        def build_optimizer(self):
            return torch.optim.SGD(self.model.head.parameters(), lr=0.1)

    has_moved, (warning,) = moved(HeadOnly, lambda strategy: strategy.model.hidden)
    assert (has_moved, warning.split()[0]) == (False, "self.model.hidden.weight")


def test_a_module_that_appears_inside_a_task_is_refused_by_name():
    class Late(Strategy):
        def criterion(self):
            if self.clock.train_iterations == 3:
                self.scale = nn.Parameter(torch.ones(()))
            return super().criterion() * getattr(self, "scale", 1)

    with pytest.raises(InputError, match=r"self\.scale gets gradients, but no optimiser holds it"):
        trained(Late)


def test_the_steps_of_a_new_optimiser_are_counted():
    class Renews(Strategy):
        def check_model_and_optimizer(self, **kwargs):
            self.optimizer = self.build_optimizer()

    assert trained(Renews).outcome().optimizer_steps == 24


def test_training_one_head_and_scoring_another_is_refused():
    class Second(Strategy):
        def make_state(self):
            self.second = nn.Linear(12, 9)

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
        type("RulesAllOut", (Strategy,), {"predict": lambda self, x: self.model(x) - torch.inf}),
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
    @clbench.hook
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
        self.heads = nn.ModuleList(nn.Linear(16, 9) for _ in range(3))

    def forward(self):
        return self.predict(self.mb_x)

    def predict(self, x):
        return self.heads[self.experience.current_experience](x)


def test_a_task_has_the_same_position_in_training_and_scoring():
    for order in (["yelp", "agnews", "amazon"], ["amazon", "yelp", "agnews"]):
        run = trained(HeadPerTask, make_data(train=1500), order=order)
        assert min(run.outcome().accuracy.values()) > 80


def test_using_the_task_at_test_time_must_be_declared_but_logging_it_need_not():
    class Undeclared(HeadPerTask, uses_task_identity=False):
        pass

    with pytest.raises(InputError, match="uses_task_identity=True"):
        trained(Undeclared)
    with pytest.raises(InputError, match="uses_task_identity=True"):
        trained(Strategy, plugins=[hook("before_eval_exp", lambda strategy: clbench.context(strategy).task)])
    logs = hook("before_eval_exp", lambda strategy: strategy.experience.task.name)
    assert result(trained("oml-er", plugins=[logs])) == result(trained("oml-er"))


def test_the_current_task():
    seen = []
    note = hook("before_training_exp", lambda strategy: seen.append(clbench.context(strategy).task))
    trained(Strategy, plugins=[note], order=["agnews", "yelp"])
    assert seen == [("agnews", 0, [5, 6, 7, 8]), ("yelp", 1, [0, 1, 2, 3, 4])]


@pytest.mark.parametrize("method", ["er", "oml-er"])
def test_each_row_leads_to_its_own_text_even_where_rows_are_equal(method):
    data, trained_on, scored = make_data(train=300), [], []
    for task in [*data.train, *data.test]:
        task.x[1::2] = task.x[::2]
    vars(data)["texts"] = [f"example {number:05}" for number in data.keys]

    def in_training(strategy):
        x = strategy.support_x if method == "oml-er" else strategy.mb_x
        texts = clbench.context(strategy).texts(x)
        assert [data.keys[int(text[-5:])] for text in texts] == row_keys(x)
        trained_on.extend(texts if method == "oml-er" else texts[:25])

    def in_scoring(strategy):
        scored.extend(clbench.context(strategy).texts(strategy.mb_x))

    trained(
        method,
        data,
        memory_size="unlimited",
        plugins=[hook("before_forward", in_training), hook("before_eval_forward", in_scoring)],
    )
    assert len(set(trained_on)) == len(trained_on) == (750 if method == "oml-er" else 900)
    assert scored == data.texts[900:] * 3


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


@pytest.mark.parametrize("sign", ["loaded", "eval"])
def test_a_teacher_that_is_no_deep_copy_stays_fixed_too(sign):
    class Taught(Strategy):
        def make_state(self):
            self.teacher = nn.Linear(16, 12)
            if sign == "loaded":
                self.teacher.load_state_dict(self.model.hidden.state_dict())
            else:
                self.teacher.eval()

        def criterion(self):
            return (
                super().criterion() + (self.teacher(self.mb_x) - self.model.embed(self.mb_x)).square().mean()
            )

    has_moved, (warning,) = moved(Taught, lambda strategy: strategy.teacher)
    assert (has_moved, warning.split()[0]) == (False, "self.teacher.weight")
