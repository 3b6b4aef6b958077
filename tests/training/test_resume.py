import pickle
import threading
from pathlib import Path

import pytest
import torch

from clbench import Strategy
from clbench.training.checkpoint import Checkpoint
from clbench.training.state import UnsavableError
from tests.helpers.commands import BUILT_IN
from tests.helpers.runs import hook, make_data, make_run, result, trained
from tests.training.test_stock_plugins import STOCK, with_plugins

PATH = Path("run.pt")
RESUMING = ("mas", "gem")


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
            run.restore(snapshot)
        try:
            run.advance()
            return run, pieces
        except Interrupted:
            torch.rand(3)
    raise AssertionError("the run makes no progress")


@pytest.mark.parametrize("fine_tuned", [False, True], ids=["frozen", "fine-tuned"])
@pytest.mark.parametrize("method", BUILT_IN)
def test_a_run_resumes_from_inside_exactly(method, fine_tuned, toy_encoder):
    data = make_data(test=40 if fine_tuned else 600, tokens=fine_tuned)
    values = {"data": data, "encoder": toy_encoder if fine_tuned else None, "replay_interval": 150}
    # On features, after every step and every test batch.
    run, pieces = finish_in_pieces(method, 5 if fine_tuned else 1, **values)
    assert pieces > 2
    assert result(run) == result(trained(method, **values))


@pytest.mark.parametrize("method", [name for name in BUILT_IN if name != "joint"])
def test_a_shared_first_task_changes_no_result(method):
    first, order = make_run(method, replay_interval=150), ["yelp", "amazon", "agnews"]
    first.advance(tasks=1)
    snapshot = first.snapshot()
    first.advance()
    second = make_run(method, order=order, replay_interval=150)
    second.restore(snapshot)
    second.advance()
    assert result(second) == result(trained(method, order=order, replay_interval=150))


@pytest.mark.parametrize("name", STOCK)
def test_a_stock_plugin_resumes_exactly_or_says_why_not(name, capsys):
    method = with_plugins(Strategy, STOCK[name])
    with pytest.raises(Interrupted):
        trained(method, checkpoint=StopsAfterSaving(14))
    run, snapshot = make_run(method), Checkpoint(PATH, "the run").load()
    assert (snapshot is not None) == (name in RESUMING)
    if snapshot:
        run.restore(snapshot)
        assert (run.progress.tasks_trained, run.progress.batches) == (1, 0)
        run.advance()
        assert result(run) == result(trained(method))
    else:
        assert "the run restarts from the beginning: " in capsys.readouterr().err


def test_state_that_cannot_be_saved_restarts_the_run_and_says_so(capsys):
    class Locks(Strategy):
        def make_plugins(self):
            return [hook("after_update", lambda strategy: setattr(strategy, "guard", threading.Lock()))]

    with pytest.raises(Interrupted):
        trained(Locks, checkpoint=StopsAfterSaving(1))
    assert Checkpoint(PATH, "the run").load() is None
    assert "the run restarts from the beginning: Locks.guard holds a lock" in capsys.readouterr().err


def test_two_names_for_one_tensor_are_not_saved_as_two():
    run = make_run("naive")
    run.strategy.first = torch.zeros(4)
    run.strategy.second = run.strategy.first[2:]
    with pytest.raises(UnsavableError, match="share one tensor"):
        run.snapshot()


def test_a_checkpoint_never_unpickles_objects(capsys):
    class Marks:
        def __reduce__(self):
            return Path.touch, (Path("unpickled"),)

    torch.save({"progress": Marks()}, PATH, pickle_module=pickle)
    assert Checkpoint(PATH, "the run").load() is None
    assert not Path("unpickled").exists()
    assert "run.pt is damaged" in capsys.readouterr().err
