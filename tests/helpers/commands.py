"""Using clbench as a user does."""

import csv
import io
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from tests.helpers.warm_start import run_warm, start_warm

CHECKOUT = Path(__file__).parents[2]
CLBENCH = [sys.executable, "-m", "clbench"]
SMALL_DEMO = "--benchmark demo --set train_size=250 --set test_size=250"
PAPER = ["maml", "replay", "agem", "oml-er", "oml-er-limit", "pmr", "maml-cl-all", "maml-cl-random"]
BUILT_IN = [*PAPER, "naive", "er", "er-ace", "der++", "slda", "joint"]
EXTRAS = ["naive-bayes", "ncm", "klda", "ranpac", "fecam", "ewc", "lwf", "er-ema", "mir", "gdumb"]
ADAPTERS = ["seq-lora", "inc-lora", "o-lora", "n-lora", "magmax", "lora-replay", "lora-joint"]
EXTRAS += ["anml-er", "seq-star", *ADAPTERS, "steady"]
# A checkout's methods/ may hold a user's files too.
OWN_FILES = [f"methods/{name}" for name in ("__init__.py", "maml_cl.py", "steady.py", "search.toml")]
ON_FEATURES = [name for name in BUILT_IN + EXTRAS if name not in ADAPTERS]
FINE_TUNED = [name for name in BUILT_IN + EXTRAS if name not in ("slda", "ncm", "klda", "fecam", "steady")]


def clbench(command, *more, status=0, **environment):
    if command.startswith(("run", "tables", "check")) and "--jobs" not in command:
        # A second worker would take longer to start than these runs take to train.
        more = (*more, "--jobs", 1)
    arguments = [*command.split(), *map(str, more)]
    if environment or "slurm" in arguments:
        done = subprocess.run(
            [*CLBENCH, *arguments], capture_output=True, text=True, env=os.environ | environment, timeout=900
        )
    else:
        done = run_warm(arguments)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(command, warm=False, **environment):
    """In a process group of its own, with its output in a file."""
    path = Path("output.log")
    if warm:
        return start_warm(command.split(), path, os.environ | environment)
    with path.open("a") as log:
        return subprocess.Popen(
            [*CLBENCH, *command.split()],
            stdout=log,
            stderr=log,
            env=os.environ | environment,
            start_new_session=True,
        )


def exported(options=""):
    """The export, times aside."""
    rows = csv.DictReader(io.StringIO(clbench(f"export {options}").stdout))
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


def record_files(results="results/local"):
    return sorted(Path(results).glob("*/*/runs/[!.]*.json"))


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.02)
    return value


def group_members(group):
    """The living processes of a process group."""
    listing = subprocess.run(["ps", "-A", "-o", "pid=,pgid=,stat="], capture_output=True, text=True).stdout
    rows = [line.split() for line in listing.splitlines()]
    return [int(pid) for pid, pgid, state in rows if int(pgid) == group and not state.startswith("Z")]
