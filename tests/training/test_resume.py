import pickle
import threading
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from clbench import Strategy
from clbench.models.chunks import Limits
from clbench.training.checkpoint import Checkpoint
from clbench.training.snapshot import UnsavableError
from tests.helpers.commands import BUILT_IN, EXTRAS, ON_FEATURES
from tests.helpers.runs import hook, make_data, make_run, result, trained
from tests.training.test_stock_plugins import STOCK, with_plugins

PATH = Path("run.pt")


class Interrupted(Exception):
    pass


class StopsAfterSaving(Checkpoint):
    def __init__(self, saves):
        super().__init__(PATH, "the run")
        self.saves_left = saves

    def save_if_due(self, take, between_tasks=False):
        self.saves_left -= 1
        if not self.saves_left:
            super().save_if_due(take)
            raise Interrupted


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setenv("CLBENCH_CHECKPOINT_SECONDS", "0")


def finish_in_pieces(method, saves, **values):
    for pieces in range(1, 100):
        checkpoint = StopsAfterSaving(saves)
        run = make_run(method, checkpoint=checkpoint, **values)
        if snapshot := checkpoint.load():
            run.restore(snapshot)
        try:
            run.advance()
            return run, pieces
        except Interrupted:
            torch.rand(3)
    raise AssertionError("the run makes no progress")


@pytest.mark.parametrize(
    ("method", "fine_tuned"),
    [*((name, False) for name in ON_FEATURES), *((name, True) for name in BUILT_IN + EXTRAS)],
)
def test_a_run_resumes_from_inside_exactly(method, fine_tuned, toy_encoder):
    data = make_data(test=40 if fine_tuned else 600, tokens=fine_tuned)
    values = {"data": data, "encoder": toy_encoder if fine_tuned else None, "replay_interval": 150}
    # On features, after every step and every test batch.
    run, pieces = finish_in_pieces(method, 5 if fine_tuned else 1, **values)
    assert pieces > 2
    assert result(run) == result(trained(method, **values))


def resumed(method, saves=14, **values):
    """A second run, which has restored the first one's checkpoint."""
    with pytest.raises(Interrupted):
        trained(method, checkpoint=StopsAfterSaving(saves), **values)
    run = make_run(method, **values)
    run.restore(torch.load(PATH, weights_only=True))
    run.advance()
    return run


@pytest.mark.parametrize("name", ["ewc", "si", "mas", "lwf", "agem", "gem"])
def test_a_stock_plugin_resumes_exactly(name):
    method = with_plugins(Strategy, STOCK[name])
    if name == "agem":
        with pytest.raises(Interrupted):
            trained(method, checkpoint=StopsAfterSaving(18))
        assert "buffer_dliter" in torch.load(PATH)["unsavable"]
    else:
        assert result(resumed(method, 18)) == result(trained(method))


@pytest.mark.parametrize("method", ["er", "oml-er", "maml-cl-all"])
def test_a_run_of_several_passes_resumes_exactly(method):
    run, pieces = finish_in_pieces(method, 3, epochs=3)
    assert pieces > 3
    assert result(run) == result(trained(method, epochs=3))


def counting_in(holder):
    """A method whose loss depends on a count that it keeps on `holder(strategy)`."""

    class Counts(Strategy):
        def criterion(self):
            holder(self).count = getattr(holder(self), "count", 0) + 1
            return super().criterion() / holder(self).count

    return Counts


@pytest.mark.parametrize(
    "holder",
    [
        lambda strategy: strategy.model,
        lambda strategy: strategy.model.encoder.transformer.config,
        lambda strategy: strategy.model.head.weight,
        lambda strategy: strategy.optimizer,
        lambda strategy: strategy.memory,
    ],
    ids=["model", "configuration", "parameter", "optimiser", "memory"],
)
def test_state_is_saved_wherever_it_is_kept(holder, toy_encoder):
    method = counting_in(holder)
    assert result(resumed(method, encoder=toy_encoder)) == result(trained(method, encoder=toy_encoder))


class Masks(Strategy):
    """After its first task, it grows a module and halves a gradient."""

    def make_plugins(self):
        return [hook("after_training_exp", lambda _: self.grow())]

    def grow(self):
        if not hasattr(self, "extra"):
            self.extra = nn.Linear(12, 9)
            self.model.head.weight.register_hook(lambda gradient: gradient / 2)

    def criterion(self):
        extra = (
            cross_entropy(self.extra(self.model.embed(self.mb_x)), self.mb_y) if hasattr(self, "extra") else 0
        )
        return super().criterion() + extra


class MasksAgain(Masks):
    def state_dict(self):
        return {"grown": hasattr(self, "extra")}

    def load_state_dict(self, state):
        if state["grown"]:
            self.grow()


def test_what_was_made_in_training_comes_back_through_load_state_dict_or_not_at_all():
    with pytest.raises(
        UnsavableError, match=r"self\.model\.head\.weight\._backward_hooks\[\d+\] was made during"
    ):
        resumed(Masks, 18)
    assert result(resumed(MasksAgain, 18)) == result(trained(Masks))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda strategy: next(strategy.steps), "self.steps"),
        (lambda strategy: setattr(strategy, "view", strategy.array.numpy()[2:]), "self.array"),
    ],
    ids=["an iterator", "an array on a tensor's memory"],
)
def test_state_that_does_not_come_back_whole_is_not_used(change, name):
    class Method(Strategy):
        def make_plugins(self):
            self.steps, self.array = iter(range(1000)), torch.zeros(4)
            return [hook("after_update", change)]

    with pytest.raises(UnsavableError, match=f"{name}.* does not come back as it was saved"):
        resumed(Method)


def test_state_that_cannot_be_read_restarts_the_run_and_says_so(capsys):
    class Locks(Strategy):
        def make_plugins(self):
            return [hook("after_update", lambda strategy: setattr(strategy, "guard", threading.Lock()))]

    with pytest.raises(Interrupted):
        trained(Locks, checkpoint=StopsAfterSaving(1))
    assert Checkpoint(PATH, "the run").load() is None
    assert "the run restarts from the beginning: self.guard is a lock" in capsys.readouterr().err


def test_scoring_that_keeps_state_resumes_exactly():
    class Drifts(Strategy):
        def prepare_to_predict(self):
            self.shift = 0

        def predict(self, x):
            self.shift += 1
            return self.model(x).roll(self.shift % 2, 1)

    data = make_data(test=1100)
    assert result(finish_in_pieces(Drifts, 2, data=data)[0]) == result(trained(Drifts, data))


def test_a_checkpoint_never_unpickles_objects(capsys):
    class Marks:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    torch.save({"progress": Marks()}, PATH, pickle_module=pickle)
    assert Checkpoint(PATH, "the run").load() is None
    assert not Path("unpickled").exists()
    assert "run.pt is damaged" in capsys.readouterr().err


def test_a_run_that_resumes_in_smaller_chunks_keeps_them(toy_encoder):
    with pytest.raises(Interrupted):
        trained("naive", encoder=toy_encoder, checkpoint=StopsAfterSaving(2))
    run = make_run("naive", encoder=toy_encoder, limits=Limits(300, 0))
    run.restore(torch.load(PATH))
    assert run.strategy.model.encoder.limits == Limits(300, 0)
