import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from clbench import Strategy
from clbench.models.chunks import Limits
from clbench.training.checkpoint import Checkpoint
from clbench.training.resuming import NotResumable
from tests.helpers.commands import FINE_TUNED, ON_FEATURES
from tests.helpers.runs import built_in, make_data, make_run, result, trained
from tests.training.test_stock_plugins import STOCK

PATH = Path("run.pt")


class Interrupted(Exception):
    pass


class StopsAfterSaving(Checkpoint):
    def __init__(self, saves):
        super().__init__(PATH, "the run")
        self.saves_left = saves

    def save_if_due(self, take):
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
            run.load_state_dict(snapshot)
        try:
            run.advance()
            return run, pieces
        except Interrupted:
            torch.rand(3)
    raise AssertionError("the run makes no progress")


@pytest.mark.parametrize(
    ("method", "fine_tuned"),
    [*((name, False) for name in ON_FEATURES), *((name, True) for name in FINE_TUNED)],
)
def test_a_run_resumes_from_inside_exactly(method, fine_tuned, toy_encoder):
    data = make_data(tokens=fine_tuned)
    values = {"data": data, "encoder": toy_encoder if fine_tuned else None, "replay_interval": 150}
    values["head"] = "growing"
    # On features, after every step.
    run, pieces = finish_in_pieces(method, 3 if fine_tuned else 1, **values)
    assert pieces > 1
    assert result(run) == result(trained(method, **values))


def resumed(method, saves=14, **values):
    """A second run, which has restored the first one's checkpoint."""
    with pytest.raises(Interrupted):
        trained(method, checkpoint=StopsAfterSaving(saves), **values)
    run = make_run(method, **values)
    run.load_state_dict(Checkpoint(PATH).load())
    run.advance()
    return run


@pytest.mark.parametrize("method", ["er", "oml-er", "maml-cl-all"])
def test_a_run_of_several_passes_resumes_exactly(method):
    run, pieces = finish_in_pieces(method, 3, epochs=3)
    assert pieces > 3
    assert result(run) == result(trained(method, epochs=3))


def test_a_method_that_does_not_say_it_is_resumable_gets_no_checkpoint():
    trained(type("Child", (built_in("er"),), {}), checkpoint=Checkpoint(PATH))
    assert not PATH.exists()


def test_plain_attributes_and_whatever_has_a_state_dict_come_back():
    class Keeps(Strategy, resumable=True):
        def make_state(self):
            self.counts = {"steps": np.zeros(1), "seen": set(), "last": (torch.zeros(()), np.float32(1))}
            self.gate = nn.Linear(12, 9)
            self.optimizer.add_param_group({"params": self.gate.parameters(), "lr": 0.1})
            self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)

        def before_backward(self):
            self.counts["steps"] += 1
            self.counts["seen"] |= set(self.mb_y.tolist())
            scale = len(self.counts["seen"]) / float(self.counts["steps"][0]) + self.counts["last"][0]
            self.loss += scale * cross_entropy(self.gate(self.model.embed(self.mb_x)), self.mb_y)
            self.counts["last"] = (self.loss.detach() / 9, np.float32(1))

        def after_update(self):
            self.schedule.step()

    assert result(resumed(Keeps)) == result(trained(Keeps))


class Grows(Strategy, resumable=True):
    """After its first task, it adds a layer to the model and halves a gradient."""

    def after_training_exp(self):
        if not hasattr(self.model, "extra"):
            self.model.extra = nn.Linear(12, 9)
            self.model.head.weight.register_hook(lambda gradient: gradient / 2)

    def before_backward(self):
        if hasattr(self.model, "extra"):
            self.loss += cross_entropy(self.model.extra(self.model.embed(self.mb_x)), self.mb_y)


class GrowsAgain(Grows, resumable=True):
    def state_dict(self):
        return {"grown": hasattr(self.model, "extra")}

    def load_state_dict(self, state):
        if state["grown"]:
            self.after_training_exp()


def test_what_was_made_in_training_comes_back_through_load_state_dict_or_not_at_all():
    with pytest.raises(NotResumable, match=r"Unexpected key.*extra\.weight"):
        resumed(Grows)
    assert result(resumed(GrowsAgain)) == result(trained(GrowsAgain))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"make_state": lambda self: setattr(self, "steps", iter(range(9)))}, "self.steps is no plain value"),
        ({"make_plugins": lambda self: [STOCK["ewc"]()]}, "EWCPlugin.saved_params is no plain value"),
        ({"state_dict": lambda self: {"path": PATH}}, "state_dict() must give only"),
    ],
)
def test_state_that_would_be_left_out_prevents_the_checkpoint_and_is_named(body, reason, capsys):
    trained(type("Method", (Strategy,), body, resumable=True), checkpoint=Checkpoint(PATH, "the run"))
    assert not PATH.exists()
    assert capsys.readouterr().err.count(reason) == 1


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
    run.load_state_dict(Checkpoint(PATH).load())
    assert run.strategy.model.encoder.limits == Limits(300, 0)
