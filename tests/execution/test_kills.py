import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.helpers.commands import SMALL_DEMO, clbench, exported, group_members, start, wait_until

SWEEP = f"run {SMALL_DEMO} --orders 1-2 --seeds 0-1 --jobs 1 --set replay_interval=250"
FOLDER = Path("results/local/demo/quick")


def written():
    """Changes whenever a checkpoint or a record is stored."""
    with suppress(FileNotFoundError):
        return {(path, path.stat().st_mtime_ns) for path in FOLDER.glob("[cr]*/[!.]*")}


def test_a_sweep_killed_at_20_random_moments_ends_like_an_undisturbed_one():
    chance = random.Random(0)
    clbench(f"{SWEEP} --results undisturbed")
    for _ in range(20):
        before = written()
        # Most kills wait for training to begin. The others hit a real process that is still starting up.
        waits = chance.random() < 0.8
        sweep = start(SWEEP, warm=waits, CLBENCH_CHECKPOINT_SECONDS="0")
        if waits:
            wait_until(lambda before=before: written() != before)
        time.sleep(chance.uniform(0, 0.6))
        assert sweep.poll() is None
        target = chance.choice(["group", "parent", "worker"])
        if target == "worker":
            for worker in set(group_members(sweep.pid)) - {sweep.pid}:
                os.kill(worker, signal.SIGKILL)
            time.sleep(0.3)
        number = chance.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
        (os.kill if target == "parent" else os.killpg)(sweep.pid, number)
        assert sweep.wait(60) is not None
        wait_until(lambda sweep=sweep: not group_members(sweep.pid), 60)
    clbench(SWEEP)
    assert "resumes from its checkpoint" in Path("output.log").read_text()
    assert exported("--failed") == exported("--results undisturbed")
    assert not [*FOLDER.glob("checkpoints/*"), *FOLDER.glob("locks/*"), *FOLDER.glob("runs/.*")]
