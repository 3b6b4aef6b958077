"""One run in the caller's process, and what a run predicted."""

import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import clbench
from tests.helpers import docs
from tests.helpers.commands import CLBENCH, SMALL_DEMO, write
from tests.helpers.commands import clbench as command
from tests.helpers.corpora import write_csv

SMALL = {"benchmark": "demo", "settings": {"train_size": 250, "test_size": 250}}
ONE = f"{SMALL_DEMO} --orders 1 --seeds 0"
STOPS = """
    from clbench import Strategy


    class Stops(Strategy):
        name = "stops"

        def before_training_exp(self):
            if self.clock.train_exp_counter == 1:
                breakpoint()
"""


def test_a_run_in_this_process_equals_the_stored_one_and_stores_nothing():
    torch.manual_seed(5)
    expected, threads = torch.rand(1), torch.get_num_threads()
    torch.manual_seed(5)
    with torch.no_grad():
        here = clbench.train("er", order=2, seed=3, **SMALL)
    assert (torch.rand(1), torch.get_num_threads(), list(Path().iterdir())) == (expected, threads, [])
    assert len(here.strategy.memory) == 45
    command(f"run {SMALL_DEMO} --methods er --orders 2 --seeds 3")
    (stored,) = clbench.load_results().to_dict("records")
    assert {key: stored[key] for key in here.scores} | {"seconds": 0} == here.scores | {"seconds": 0}
    answers = clbench.load_predictions(stored["run_id"], benchmark="demo", profile="quick")
    pd.testing.assert_frame_equal(answers, here.predictions)
    assert list(answers) == ["task", "text", "label", "predicted", "confidence"]
    right = (answers.label == answers.predicted).groupby(answers.task).mean()
    assert {
        f"acc_{task}": pytest.approx(100 * share) for task, share in right.items()
    }.items() <= stored.items()
    assert stored["macro_f1"] == pytest.approx(
        100 * f1_score(answers.label, answers.predicted, average="macro")
    )
    with pytest.raises(clbench.InputError, match="no finished run"):
        clbench.load_predictions("0" * 16, benchmark="demo")


def test_the_notebook_of_the_manual_runs_twice_beside_its_own_results(monkeypatch):
    code = re.search(r"```python\n(.*?)```", docs.page("debugging.md"), re.DOTALL)[1]
    code = code.replace('{"strength": 1e-3}', str({"strength": 1e-3, **SMALL["settings"]}))
    notebook = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    notebook.earlier = clbench.train("er", **SMALL)
    exec(code, vars(notebook))
    first = notebook.result
    exec(code, vars(notebook))
    assert notebook.result.strategy.strength == 1e-3
    assert notebook.result.scores["average"] == first.scores["average"] > 20
    assert notebook.result.scores["memory_peak"] == 0


def test_an_edited_helper_counts_at_the_next_call():
    write(
        "methods/m.py",
        "import sizes, clbench\nclass M(clbench.Strategy):\n    name = 'm'\n    SIZE = sizes.SIZE",
    )
    for size in (1, 2):
        write("methods/sizes.py", f"SIZE = {size}")
        assert size == clbench.train("m", **SMALL).strategy.SIZE


def test_a_breakpoint_stops_debug_and_fails_a_sweep_with_that_advice():
    write("methods/stops.py", STOPS)
    typed = "p 'tasks done', self.clock.train_exp_counter\nc\n"
    done = subprocess.run(
        [*CLBENCH, "debug", "stops", *SMALL_DEMO.split()], input=typed, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "(Pdb) ('tasks done', 1)" in done.stdout and "average: " in done.stdout
    assert not Path("results").exists()
    assert "works in `clbench debug stops`" in command(f"run {ONE} --methods stops", status=1).stderr


def test_a_logged_value_reaches_tensorboard():
    write("methods/logs.py", STOPS.replace("breakpoint()", "self.log('mine', 0.25)"))
    command(f"run {ONE} --methods stops --tensorboard")
    events = EventAccumulator(str(next(Path("results").glob("**/tensorboard/*")))).Reload()
    assert [(event.step, event.value) for event in events.Scalars("mine")] == [(10, 0.25)]


def test_predictions_keep_no_text_and_follow_each_order_of_a_split(monkeypatch, tmp_path_factory):
    words = ["Horse", "whale", "violin", "rocket", "apple", "river"]
    write_csv("all.csv", [["text", "label"], *([f"a {words[n % 6]}, {n}", words[n % 6]] for n in range(120))])
    write("own.toml", '[split]\ntasks = 3\ntrain = "all.csv"\ntext = "text"\nlabel = "label"')
    command("run --benchmark own.toml --methods ncm --orders 1-2 --seeds 0")
    assert not any(b"whale" in path.read_bytes() for path in Path("results").glob("**/*.npz"))
    runs = clbench.load_results().run_id
    monkeypatch.setenv("CLBENCH_CACHE", str(tmp_path_factory.mktemp("emptied")))
    first, second = (clbench.load_predictions(run, benchmark="own.toml") for run in runs)
    assert all(text.startswith(f"a {label},") for text, label in zip(first.text, first.label, strict=True))
    assert first.label.equals(first.predicted) and first.text.equals(second.text)
    assert set(first.groupby("task").label.nunique()) == {2} and not first.task.equals(second.task)


def test_the_worked_examples_train(toy_encoder):
    docs.write_files("worked-examples.md")
    (line,) = docs.commands("worked-examples.md")
    done = command(line, *f"--set train_size=50 --set test_size=25 --set encoder={toy_encoder}".split())
    assert "2 trained" in done.stderr and "warning: p" not in done.stderr
