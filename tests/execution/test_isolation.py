"""No run is changed by another, nor by an interruption."""

import os
import re
import sys
from functools import partial
from pathlib import Path

import pytest

from clbench.execution.isolation import Crash, in_child
from clbench.records.record import read_record
from tests.helpers.commands import SMALL_DEMO, clbench, record_files, write

RUDE = """
    import torch
    from torch.optim.optimizer import register_optimizer_step_pre_hook
    from clbench import Strategy

    def halve(optimizer, *_):
        optimizer.param_groups[0]["lr"] /= 2

    register_optimizer_step_pre_hook(halve)

    class Rude(Strategy):
        name = "a-rude"

        def make_state(self):
            torch.set_autocast_enabled("cpu", True)
            Strategy.criterion = lambda self: self.mb_output.float().sum() * 0
"""
INTERRUPTED = """
    import itertools, os, signal
    from clbench import Strategy

    COUNT = itertools.count()

    class Dies(Strategy):
        def before_update(self):
            if self.clock.train_iterations == 17 and os.path.exists("die"):
                os.kill(os.getpid(), signal.SIGKILL)

    class InTheFile(Dies):
        name = "in-the-file"
        def criterion(self):
            return super().criterion() * (next(COUNT) % 7)

    class Plain(Dies):
        name, resumable, count = "plain", True, 0
        def criterion(self):
            self.count += 1
            return super().criterion() * (self.count % 7)

    class Grows(Dies):
        name, resumable = "grows", True
        def after_training_exp(self):
            self.model.register_buffer("late", self.loss.detach())
"""


def losses(results):
    outcomes = {path.name: read_record(path).result for path in record_files(results)}
    return {name: (outcome.mean_loss, outcome.accuracy) for name, outcome in outcomes.items()}


def test_a_method_that_changes_its_process_changes_no_other():
    options = f"run {SMALL_DEMO} --orders 1 --seeds 0 --methods"
    clbench(f"{options} naive,er --results alone")
    write("methods/rude.py", RUDE)
    clbench(f"{options} a-rude,naive,er --results together")
    assert losses("alone").items() < losses("together").items()


def test_a_resumed_run_equals_a_whole_one_and_any_other_starts_again(monkeypatch):
    write("methods/interrupted.py", INTERRUPTED)
    options = f"run {SMALL_DEMO} --seeds 0 --orders 1 --methods in-the-file,plain,grows"
    clbench(f"{options} --results whole")
    monkeypatch.setenv("CLBENCH_CHECKPOINT_SECONDS", "0")
    Path("die").touch()
    clbench(options, status=1)
    Path("die").unlink()
    said = clbench(options).stderr
    assert re.findall(r"(\S+), order 1, seed 0 resumes", said) == ["plain"]
    assert re.findall(r"(\S+), order 1, seed 0 restarts from the beginning: \S", said) == ["grows"]
    assert losses("results/local") == losses("whole")


def test_runs_side_by_side_are_children_of_one_server():
    body = """
    import os
    from clbench import Strategy

    class Tells(Strategy):
        name = "tells"
        def make_state(self):
            print(f"process {os.getpid()} of {os.getppid()}.")
    """
    write("methods/tells.py", body)
    said = clbench(f"run {SMALL_DEMO} --methods tells --orders 1-4 --seeds 0 --jobs 2").stderr
    children, parents = zip(*re.findall(r"process (\d+) of (\d+)\.", said), strict=True)
    assert (len(set(children)), len(set(parents))) == (4, 1)


def test_a_run_that_is_out_of_memory_goes_on_in_smaller_chunks(toy_encoder):
    body = """
    from clbench import Strategy

    class Hungry(Strategy):
        name = "hungry"
        def criterion(self):
            if self.model.encoder.limits.graph_bytes:
                raise MemoryError
            return super().criterion()
    """
    write("methods/hungry.py", body)
    options = f"run {SMALL_DEMO} --profile small --orders 1 --seeds 0 --methods hungry,naive --set"
    assert "goes on in smaller chunks" in clbench(options, f"encoder={toy_encoder}").stderr
    (hungry, _), (naive, _) = losses("results/local").values()
    assert hungry == pytest.approx(naive, rel=1e-4)


def test_without_a_fork_a_child_starts_empty():
    """As every run on a GPU does."""
    sys.marked_by_the_parent = True
    is_marked = partial(eval, "hasattr(__import__('sys'), 'marked_by_the_parent')")
    assert (in_child(is_marked, fork=True), in_child(is_marked, fork=False)) == (True, False)
    with pytest.raises(Crash, match="exit status 3"):
        in_child(os._exit, 3)
