import os
import re
import resource
import signal
import subprocess
from pathlib import Path

import pytest

from tests.helpers.commands import (
    CLBENCH,
    SMALL_DEMO,
    clbench,
    exported,
    group_members,
    record_files,
    start,
    wait_until,
    write,
)

FRAGILE = """
    import os, signal, time
    from pathlib import Path
    from clbench import Strategy

    class Fragile(Strategy):
        name = "fragile"
        fault: str = "none"

        def criterion(self):
            loss = super().criterion()
            # Asked in a way that does not make the file an input.
            if os.access("mended", os.F_OK):
                return loss
            if self.fault == "raises":
                raise KeyError("planted")
            if self.fault == "memory":
                raise MemoryError
            if self.fault == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hangs":
                Path("hanging").touch()
                time.sleep(600)
            return loss * float("nan") if self.fault == "nan" else loss

        def make_state(self):
            with open("started", "a") as log:
                log.write("x")
"""
ONE_RUN = f"{SMALL_DEMO} --methods fragile --orders 1 --seeds 0"
FOLDER = Path("results/local/demo/quick")


@pytest.fixture(autouse=True)
def fragile():
    write("methods/fragile.py", FRAGILE)


def test_failed_runs_are_recorded_marked_and_tried_again():
    options = f"{ONE_RUN} --set fault=raises,memory,dies,nan,none"
    assert "1 trained, 0 already done, 4 failed" in clbench(f"run {options} --jobs 1", status=1).stderr
    logs = "".join(path.read_text() for path in FOLDER.glob("logs/*"))
    for cause in ("in criterion", "KeyError: 'planted'", "MemoryError", "killed by SIGKILL", "not finite"):
        assert cause in logs
    assert len(exported()) == 1
    assert [row["average"] for row in exported("--failed") if row["status"] == "failed"] == [""] * 4
    assert clbench(f"tables 1 {options}").stdout.count("– [1 failed]") == 4
    assert "1 done, 0 running, 4 failed" in clbench(f"status {options}").stdout
    Path("mended").touch()
    assert "4 trained, 1 already done, 0 failed" in clbench(f"run {options} --jobs 1").stderr
    assert len(record_files()) == 5
    assert not list(FOLDER.glob("lo*/*"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_no_worker_and_no_lock_outlives_its_sweep(number):
    options = f"{ONE_RUN} --set fault=hangs"
    sweep = start(f"run {options}")
    try:
        wait_until(Path("hanging").exists)
        assert re.search(r"fault=hangs\) +1 running", clbench(f"status {options}").stdout)
    finally:
        sweep.send_signal(number)
    assert sweep.wait(60) in (130, -9)
    wait_until(lambda: not group_members(sweep.pid), 60)
    assert "0 running, 0 failed, 0 outdated, 1 missing" in clbench(f"status {options}").stdout
    assert "Traceback" not in Path("output.log").read_text()


def test_two_sweeps_split_the_work():
    command = f"run {SMALL_DEMO} --methods fragile --orders 1 --seeds 0-29 --jobs 1"
    sweeps = [start(command) for _ in range(2)]
    assert [sweep.wait(600) for sweep in sweeps] == [0, 0]
    assert len(Path("started").read_text()) == len(exported()) == 30


def test_a_full_disk_loses_nothing():
    clbench(f"run {ONE_RUN}")
    kept, more = exported(), f"run {ONE_RUN} --seeds 0-1"
    # A limit on file size fails writes as a full disk does: the manifest fits, and a record does not.
    full = subprocess.run(
        [*CLBENCH, *more.split()],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
    )
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    assert "File too large. Finished runs are kept" in full.stderr
    assert len(list(FOLDER.glob("runs/*"))) == 1
    assert "1 trained, 1 already done" in clbench(more).stderr
    assert exported()[:1] == kept
