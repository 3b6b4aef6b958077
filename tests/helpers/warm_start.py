"""Running a command without waiting ten seconds for its worker to import torch.

The command and its workers are forks of a server that has imported what a worker would. Everything after
that is the product's own code. Tests that kill, install or change the environment start real processes.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        "clbench.cli",
        "clbench.execution.execute",
        "clbench.discovery.describe",
        "clbench.models.encoders",
    ]
)


def run_warm(arguments):
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        process = _PROCESSES.Process(target=_command, args=(arguments, Path.cwd(), dict(os.environ), outputs))
        process.start()
        process.join(900)
        process.kill()
        return subprocess.CompletedProcess(
            arguments, process.exitcode, *(path.read_text() for path in outputs)
        )


def _command(arguments, folder, environment, outputs):
    from clbench.cli import main
    from clbench.execution import pool

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    pool.subprocess = SimpleNamespace(**vars(subprocess) | {"Popen": _ForkedWorker})
    sys.argv = ["clbench", *arguments]
    main()


class _ForkedWorker:
    """As much of Popen as the pool uses."""

    def __init__(self, command, pass_fds, env, **_):
        self._process = multiprocessing.get_context("fork").Process(target=_work, args=(pass_fds, env))
        self._process.start()
        self.kill = self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self._process.exitcode


def _work(handles, environment):
    from clbench.execution.worker import main

    os.environ.update(environment)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.argv, sys.dont_write_bytecode = ["worker", *map(str, handles)], True
    main()
