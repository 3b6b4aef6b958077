"""No run is changed by another, nor by sharing a first task, nor by an interruption."""

import os
import re
import sys
import textwrap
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
HIDDEN_STATE = """
    import itertools, random, tempfile
    from pathlib import Path
    import torch
    from avalanche.core import SupervisedPlugin
    from clbench import Strategy

    class Counter:
        count = 0
        def __call__(self):
            self.count += 1
            return self.count

    next_number = Counter()

    class OnTheModel(Strategy):
        name = "on-the-model"
        def criterion(self):
            self.model.seen = getattr(self.model, "seen", 0) + 1
            if self.clock.train_iterations == 0:
                Path("first-tasks").mkdir(exist_ok=True)
                tempfile.mkdtemp(dir="first-tasks")
            return super().criterion() * (1 + self.model.seen % 7 + random.random())

    class InTheModule(Strategy):
        name = "in-the-module"
        def criterion(self):
            return super().criterion() * (next_number() % 7)

    class InAHook(Strategy):
        name = "in-a-hook"
        def criterion(self):
            if self.clock.train_iterations == 5:
                self.model.hidden.weight.register_hook(torch.neg)
            return super().criterion()

    class InAClass(Strategy):
        name = "in-a-class"
        def criterion(self):
            if self.clock.train_iterations == 5:
                torch.nn.Linear.forward = lambda layer, x: x @ layer.weight.T
            return super().criterion()

    class InAFile(Strategy):
        name = "in-a-file"
        def make_state(self):
            self.file = Path(tempfile.mkdtemp(dir="."), "count")
            torch.save(torch.zeros(()), self.file)
        def criterion(self):
            torch.save(count := torch.load(self.file) + 1, self.file)
            return super().criterion() * (count % 7)
"""
HIDING = "on-the-model,in-the-module,in-a-hook,in-a-class,in-a-file"


def losses(results):
    outcomes = {path.name: read_record(path).result for path in record_files(results)}
    return {name: (outcome.mean_loss, outcome.accuracy) for name, outcome in outcomes.items()}


def test_a_method_that_changes_its_process_changes_no_other():
    options = f"run {SMALL_DEMO} --orders 1 --seeds 0 --methods"
    clbench(f"{options} naive,er --results alone")
    write("methods/rude.py", RUDE)
    clbench(f"{options} a-rude,naive,er --results together")
    assert losses("alone").items() < losses("together").items()


def test_an_order_scores_the_same_alone_and_beside_one_that_starts_alike():
    write("methods/hiding.py", HIDDEN_STATE)
    options = f"run {SMALL_DEMO} --seeds 0 --methods {HIDING},maml-cl-all,replay --orders"
    clbench(f"{options} 1,2 --results together")
    assert len(list(Path("first-tasks").iterdir())) == 1
    clbench(f"{options} 2 --results alone")
    assert len(losses("alone")) == 7
    assert losses("alone").items() < losses("together").items()


def test_a_resumed_run_equals_a_whole_one_or_starts_again_and_says_why(monkeypatch):
    stop = """
    import os, signal
    from clbench import Strategy
    steps = Strategy.optimizer_step

    def step_or_die(self):
        if self.clock.train_iterations == 17 and os.environ.get("DIE"):
            os.kill(os.getpid(), signal.SIGKILL)
        steps(self)

    Strategy.optimizer_step = step_or_die
    """
    write("methods/hiding.py", textwrap.dedent(HIDDEN_STATE) + textwrap.dedent(stop))
    options = f"run {SMALL_DEMO} --seeds 0 --orders 1 --methods {HIDING}"
    clbench(f"{options} --results whole")
    with monkeypatch.context() as patch:
        patch.setenv("DIE", "1")
        patch.setenv("CLBENCH_CHECKPOINT_SECONDS", "0")
        clbench(options, status=1)
    said = clbench(options).stderr
    assert re.findall(r"(\S+), order 1, seed 0 resumes", said) == ["on-the-model", "in-the-module"]
    assert (
        re.findall(r"(\S+), order 1, seed 0 restarts from the beginning: \S", said) == HIDING.split(",")[2:]
    )
    assert losses("results/local") == losses("whole")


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
