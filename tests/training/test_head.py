"""The growing head: a class competes from its first example on."""

import copy

import pytest
import torch
from avalanche.training.plugins import ReplayPlugin
from torch import nn
from torch.nn.functional import cross_entropy, kl_div, mse_loss, normalize
from torch.utils.data import DataLoader

from clbench import NOT_ARRIVED, InputError, MetaStrategy, Strategy, context
from tests.helpers.runs import built_in, hook, make_data, make_run, relative_error, trained, weights

TOPICS = slice(5, 9)


class CallsTheModel(Strategy):
    def criterion(self):
        return cross_entropy(self.model(self.mb_x), self.mb_y)


class CallsTheHead(Strategy):
    def criterion(self):
        return cross_entropy(self.model.head(self.model.embed(self.mb_x)), self.mb_y)


class BypassesTheHead(Strategy):
    def forward(self):
        return self.model.embed(self.mb_x) @ self.model.head.weight.T + self.model.head.bias


class WrapsTheModel(CallsTheModel):
    def build_model(self, model):
        return nn.Sequential(model.hidden, nn.ReLU(), model.head)


class Replays(Strategy):
    def make_plugins(self):
        return [ReplayPlugin(20)]


class HasItsOwnLoader(Strategy):
    def training_epoch(self, **kwargs):
        for x, y, _ in DataLoader(self.experience.dataset, 25):
            self.optimizer.zero_grad()
            cross_entropy(self.model(x), y).backward()
            self.optimizer.step()


def head_of(run):
    return next(one for one in run.strategy.model.modules() if getattr(one, "out_features", 0) == 9)


@pytest.mark.parametrize(
    "method",
    [
        *("naive", "der++", "ewc", "oml-er", "maml", "maml-cl-all", "anml-er"),
        *(CallsTheModel, CallsTheHead, BypassesTheHead, WrapsTheModel, Replays, HasItsOwnLoader),
    ],
)
@pytest.mark.parametrize("head", ["growing", "full"])
def test_a_class_is_trained_against_only_from_its_arrival(method, head):
    run = make_run(method, head=head)
    first = head_of(run).weight.detach().clone()
    run.advance(1)
    assert not torch.equal(head_of(run).weight[:5], first[:5])
    assert torch.equal(head_of(run).weight[TOPICS], first[TOPICS]) == (head == "growing")
    run.advance()
    assert not torch.equal(head_of(run).weight[TOPICS], first[TOPICS])


@pytest.mark.parametrize("method", ["naive", "der++", "oml-er", "maml-cl-all"])
def test_until_others_arrive_a_run_is_that_of_a_smaller_head(method):
    def smaller(self, model):
        head, model.head = model.head, torch.nn.utils.skip_init(nn.Linear, 12, 5)
        model.head.load_state_dict({name: values[:5] for name, values in head.state_dict().items()})
        return model

    masked = make_run(method, head="growing")
    masked.advance(1)
    plain = make_run(type("Smaller", (built_in(method),), {"build_model": smaller}), head="full")
    plain._train(0)
    assert relative_error(head_of(masked).weight[:5], plain.strategy.model.head.weight) < 1e-4


def test_a_class_arrives_with_its_first_example_and_not_with_its_task():
    class ByClass(Strategy):
        def arrange_stream(self, tasks):
            return [task.take(task.y.argsort()) for task in tasks]

    counts = []
    note = hook("after_forward", lambda strategy: counts.append(int(context(strategy).arrived.sum())))
    trained(ByClass, plugins=[note], head="growing", batch_size=40, order=["yelp"])
    assert counts == [1, 2, 3, 4, 5]


def test_the_closed_form_of_the_inner_loop_is_autograds():
    class ByAutograd(MetaStrategy):
        def inner_weights(self):
            return self.model.head.parameters()

    closed, stepped = (trained(method, head="growing") for method in (MetaStrategy, ByAutograd))
    assert relative_error(weights(closed.strategy.model), weights(stepped.strategy.model)) < 1e-4


@pytest.mark.parametrize(("head", "accuracy"), [("growing", 20), ("full", 0)])
def test_a_class_that_has_not_arrived_is_never_the_answer(head, accuracy):
    class PrefersTheLast(Strategy):
        def predict(self, x):
            return torch.arange(9.0).repeat(len(x), 1)

    assert trained(PrefersTheLast, head=head).outcome().curve[0] == {"yelp": accuracy}


def test_seq_star_lets_later_classes_compete_in_training():
    run = make_run("seq-star", head="growing")
    first = head_of(run).weight.detach().clone()
    run.advance(1)
    assert not torch.equal(head_of(run).weight[TOPICS], first[TOPICS])


def test_a_copy_of_the_model_grows_with_it_and_can_be_distilled():
    class Distils(Strategy):
        def make_state(self):
            self.teacher = copy.deepcopy(self.model).requires_grad_(False)

        def before_backward(self):
            targets = self.teacher(self.mb_x)
            assert torch.equal(targets == NOT_ARRIVED, self.mb_output == NOT_ARRIVED)
            self.loss += kl_div(self.mb_output.log_softmax(1), targets.softmax(1), reduction="batchmean") / 9

    assert 0 < trained(Distils, head="growing").outcome().mean_loss < 5


def test_matching_the_stored_score_of_a_class_that_had_not_arrived_is_refused_with_the_mend():
    class Matches(Strategy):
        memory_size = 45

        def before_backward(self):
            self.memory.add(self.mb_x, self.mb_y, self.mb_output)
            x, _, stored = self.memory.sample(10)
            self.loss += mse_loss(self.model(x), stored)

    with pytest.raises(FloatingPointError, match=r"scores != clbench\.NOT_ARRIVED"):
        trained(Matches, head="growing")
    assert trained("der++", make_data(), head="growing").outcome().mean_loss < 5


@pytest.mark.parametrize(
    "loss",
    [
        lambda scores, y: cross_entropy(10 * normalize(scores), y),
        lambda scores, y: cross_entropy(scores, y, label_smoothing=0.1),
    ],
    ids=["a norm", "label smoothing"],
)
def test_a_loss_that_takes_the_mask_for_scores_is_refused_with_the_mend(loss):
    def mended(self):
        arrived = context(self).arrived
        return loss(self.mb_output[:, arrived], (arrived.cumsum(0) - 1)[self.mb_y])

    careless = type("Careless", (Strategy,), {"criterion": lambda self: loss(self.mb_output, self.mb_y)})
    with pytest.raises(InputError, match=r"context\(self\)\.arrived"):
        trained(careless, head="growing")
    assert trained(type("Mended", (Strategy,), {"criterion": mended}), head="growing").outcome().average > 30
