"""Running a command without waiting ten seconds for its worker to import torch.

The command and its workers are forks of a server that has imported what a worker would. Everything after
that is the product's own code. A test starts real processes by giving its command an environment.
"""

import math
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from multiprocessing import forkserver
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

_PRELOADED = [
    "clbench.cli",
    "clbench.execution.training",
    "clbench.discovery.describe",
    "clbench.models.encoders",
]


def _server():
    forkserver.set_forkserver_preload(_PRELOADED)
    # The first test to need the server must not hand its own clbench to all later ones.
    with mock.patch.dict(os.environ, PYTHONPATH=""):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def run_warm(arguments):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _Forked(_server(), _command, arguments, Path.cwd(), dict(os.environ), outputs)
        process.wait(900)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.poll(), *(path.read_text() for path in outputs))


def start_warm(arguments, log, environment):
    """In a process group of its own, once it has begun."""
    return _Forked(_server(), _command_in_own_group, arguments, Path.cwd(), environment, [log, log])


def _command_in_own_group(*arguments):
    os.setsid()
    _command(*arguments)


def _command(arguments, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "PYTHONPATH" in environment:
        # It may hold another clbench, so only the libraries stay imported.
        sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)
        for name in [name for name in sys.modules if name.partition(".")[0] == "clbench"]:
            del sys.modules[name]
    from clbench.cli import main
    from clbench.execution import pool

    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    pool.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _fork_worker})
    sys.argv = ["clbench", *arguments]
    main()


class _Forked:
    """As much of Popen as the pool and the tests use."""

    def __init__(self, context, target, *arguments):
        self._process = context.Process(target=target, args=arguments)
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=math.inf):
        # Not join, which relies on a pipe that a worker closes.
        deadline = time.monotonic() + timeout
        while self.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
        return self.poll()


def _fork_worker(command, pass_fds, env, **_):
    return _Forked(multiprocessing.get_context("fork"), _work, pass_fds, env)


def _work(handles, environment):
    from clbench.execution.server import main

    # A worker that kept its parent's end of the lifeline would never see the parent die.
    nothing = os.open(os.devnull, os.O_RDWR)
    for path in list(Path("/dev/fd").iterdir()):
        if int(path.name) not in handles and path.is_fifo():
            os.dup2(nothing, int(path.name))
    os.environ.update(environment)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.argv, sys.dont_write_bytecode = ["worker", *map(str, handles)], True
    main()
