"""Against the real cluster that `make test-slurm` starts."""

import os
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers.commands import SMALL_DEMO, clbench, exported, start, wait_until, write

pytestmark = pytest.mark.slurm

WAITS = """
    import os, time
    from pathlib import Path
    from clbench import Strategy

    class Waits(Strategy):
        name, resumable = "waits", True

        def criterion(self):
            # Asked in a way that does not make the file an input.
            while self.clock.train_iterations == 15 and os.access("hold", os.F_OK):
                Path("process").write_text(str(os.getpid()))
                Path("held").write_text(os.environ["SLURM_JOB_ID"])
                time.sleep(0.1)
            return super().criterion()

    class StartsAgain(Waits):
        name = "starts-again"
"""
# The cluster has no network, so the encoder is a local one.
SWEEP = f"run {SMALL_DEMO} --methods waits,maml-cl-all --methods-dir mine --orders 1-2 --seeds 0 --set"
ON_SLURM = "--backend slurm --partition main --time-limit 10 --concurrency 2 --runs-per-job 2"


@pytest.fixture
def sweep(toy_encoder):
    assert "ClusterName=test" in Path(os.environ["SLURM_CONF"]).read_text(), "use make test-slurm"
    write("mine/waits.py", WAITS)
    return f"{SWEEP} encoder={toy_encoder}"


def held_job():
    return wait_until(lambda: Path("held").exists() and Path("held").read_text())


def queue():
    return subprocess.check_output(["squeue", "--noheader"], text=True)


def is_running(process):
    with suppress(OSError):
        return "State:\tZ" not in (process / "status").read_text()
    return False


def has_ended_after_a_push(job):
    """Slurm would wait two minutes. A start soon after the requeue fails, and the job waits or is held."""
    if " PD " in queue():
        time.sleep(2)
        for push in (["release", job], ["update", f"JobId={job}", "StartTime=now"]):
            subprocess.run(["scontrol", *push], capture_output=True)
    return not queue()


def test_a_cancelled_job_is_made_up_by_the_next_sweep(sweep):
    clbench(f"{sweep} --results local")
    Path("hold").touch()
    first = start(f"{sweep} {ON_SLURM}")
    array = subprocess.check_output(["squeue", "-h", "-j", held_job(), "-o", "%F_%K"], text=True).split()[-1]
    subprocess.run(["scancel", array], check=True)
    assert first.wait(300) == 1
    assert "its job ended first" in Path("output.log").read_text()
    Path("hold").unlink()
    assert "2 trained, 2 already done" in clbench(f"{sweep} {ON_SLURM}").stderr
    assert len(exported()) == 4
    assert exported() == exported("--results local")


def test_a_pre_empted_job_resumes_with_the_method_that_it_carried(sweep):
    clbench(f"{sweep} --methods waits --results local")
    Path("hold").touch()
    submitted = clbench(f"{sweep} --methods waits {ON_SLURM} --no-wait", CLBENCH_CHECKPOINT_SECONDS="0")
    assert "2 submitted" in submitted.stderr
    shutil.rmtree("mine")
    job = held_job()
    process = Path("/proc", wait_until(Path("process").read_text))
    # As a pre-emption does that leaves the requeue to the job.
    for signal in ("TERM", "USR2"):
        subprocess.run(["scancel", f"--signal={signal}", job], check=True)
        time.sleep(1)
    # A run that outlived its job would finish instead of resuming.
    wait_until(lambda: " PD " in queue() and not is_running(process))
    Path("hold").unlink()
    wait_until(lambda: has_ended_after_a_push(job))
    assert len(exported()) == 2
    assert exported() == exported("--results local")
    assert "resumes from its checkpoint" in "".join(
        path.read_text() for path in Path("results").rglob("*.err")
    )


def test_a_run_that_cannot_resume_fails_at_the_time_limit_and_the_others_go_on(sweep):
    Path("hold").touch()
    waiting = start(f"{sweep} --methods starts-again,naive --orders 1 {ON_SLURM} --time-limit 1")
    job = held_job()
    wait_until(lambda: has_ended_after_a_push(job))
    assert waiting.wait(120) == 1
    assert "met the time limit of 1 minute(s) and cannot resume" in Path("output.log").read_text()
    assert {row["method"]: row["status"] for row in exported("--failed")} == {
        "starts-again": "failed",
        "naive": "finished",
    }


def test_a_resumable_run_goes_on_after_the_time_limit(sweep):
    clbench(f"{sweep} --methods waits --orders 1 --results local")
    Path("hold").touch()
    options = f"{sweep} --methods waits --orders 1 {ON_SLURM} --time-limit 1 --no-wait --jobs 2"
    clbench(options, CLBENCH_CHECKPOINT_SECONDS="0")
    job = held_job()
    assert " CPUs=2 " in subprocess.check_output(["scontrol", "show", "step", f"{job}.0"], text=True)
    wait_until(lambda: " PD " in queue())
    Path("hold").unlink()
    wait_until(lambda: has_ended_after_a_push(job))
    assert len(exported()) == 1
    assert exported() == exported("--results local")


def test_an_unknown_partition_is_explained(sweep):
    assert (
        "invalid partition" in clbench(f"{sweep} --backend slurm --partition gone", status=2).stderr.lower()
    )
