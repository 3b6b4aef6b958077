"""What a sweep's workers are given, and what it tells of them."""

import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import pytest

from clbench.execution import devices, heartbeats
from clbench.records.store import Store, shipped_root
from clbench.records.tuning import add_searches, stored_tuning
from clbench.support import machine
from tests.helpers.commands import SMALL_DEMO, clbench, start, wait_until, write
from tests.helpers.corpora import write_counts
from tests.helpers.records import empty_results, tuned


def test_a_worker_on_the_cpu_sees_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    body = " name = 'mine'\n def make_state(self): print('sees', repr(os.environ['CUDA_VISIBLE_DEVICES']))"
    write("methods/mine.py", f"import os\nfrom clbench import Strategy\nclass Mine(Strategy):\n{body}")
    assert "sees ''" in clbench(f"run {SMALL_DEMO} --methods mine --orders 1 --seeds 0").stderr


@pytest.mark.parametrize("profile", ["quick", "small", "paper", "t5"])
def test_the_default_workers_fit_in_memory_at_the_peak_of_the_published_runs(profile, monkeypatch):
    monkeypatch.setattr(devices, "usable_cores", lambda: 64)
    monkeypatch.setattr(devices, "memory_bytes", lambda: 32 << 30)
    boards = [store for store in Store.all_under(shipped_root()) if store.folder.name == profile]
    peak = max(run.result.peak_memory_mb for store in boards for run in store.load()) << 20
    assert 16 << 30 < devices.default_jobs(["cpu"], None, 1, profile) * peak <= 32 << 30


def test_a_running_run_is_shown_with_its_task_and_step_and_a_stalled_one_is_named(monkeypatch, capsys):
    pause = "time.sleep({13: 1.1, 14: 600}.get(self.clock.train_iterations, 0))"
    body = f" name = 'mine'\n def after_update(self): {pause}"
    write("methods/mine.py", f"import time\nfrom clbench import Strategy\nclass Mine(Strategy):\n{body}")
    sweep = start(f"run {SMALL_DEMO} --methods mine --orders 1 --seeds 0", warm=True)
    try:
        (beat,) = wait_until(
            lambda: [
                path for path in Path("results").rglob("locks/*.txt") if "2 of 3, step 4" in path.read_text()
            ]
        )
        job = SimpleNamespace(spec=SimpleNamespace(title="mine"), files=SimpleNamespace(heartbeat=beat))
        monitor, clock = heartbeats.Monitor(), SimpleNamespace(now=0)
        monkeypatch.setattr(heartbeats, "time", SimpleNamespace(monotonic=lambda: clock.now))
        for clock.now in (0, 100, 130, 140):
            assert monitor.lines({0: [job]}) == ["mine: task 2 of 3, step 4"]
    finally:
        os.killpg(sweep.pid, 9)
    assert (
        capsys.readouterr().err
        == "warning: mine has made no progress for 0:02:10; it was last at: task 2 of 3, step 4\n"
    )


def test_tuning_computes_no_features_that_a_test_run_has_cached(toy_encoder):
    train = write_counts("a.csv", {"a": 400, "b": 170, "c": 31})
    write("own.toml", f'[[tasks]]\nname = "t"\ntrain = "{train}"\ntext = "text"\nlabel = "label"')
    options = f"--benchmark own.toml --methods slda --set encoder={toy_encoder} --set curve_size=20"
    assert "Computing features" in clbench(f"run {options} --seeds 0").stderr
    assert "Computing features" not in clbench(f"tune {options} --trials 2 --jobs 1").stderr


def add_own(name):
    search = tuned(empty_results(), {"er": {"lr": 0.1}}, trials=30).grid.tuning.methods["er"]
    for number in range(5):
        add_searches(Path("board"), {f"{name}{number}": search})
        Store(Path("board")).update_manifest(encoders={f"{name}{number}": "hash"})


def test_commands_at_once_lose_nothing_of_a_shared_file():
    empty_results()
    with ProcessPoolExecutor(3, get_context("fork")) as pool:
        list(pool.map(add_own, "abc"))
    assert len(stored_tuning(Path("board")).methods) == len(Store(Path("board")).manifest([]).encoders) == 15


@pytest.mark.parametrize(
    ("system", "name"), [("darwin", "Apple M2 Pro"), ("linux", "0x41 0xd40")], ids=["macOS", "Linux on ARM"]
)
def test_arm_processors_are_told_apart(system, name, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(subprocess, "check_output", lambda command, text: "Apple M2 Pro\n")
    monkeypatch.setattr(
        machine, "_CPU_INFO", write("cpuinfo", "CPU implementer\t: 0x41\nCPU part\t: 0xd40\n" * 2)
    )
    assert machine.processor_name() == name
