"""Calls in other processes. One server is kept between them, replaced if it dies, and ends with its parent.

Not multiprocessing.Pool: that re-imports the user's script, and cannot tell which call killed a worker.
"""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from typing import Any, Literal, Self

from clbench.execution.isolation import CAN_FORK, Crash, ending
from clbench.support.console import STALLED_SECONDS, warn
from clbench.support.errors import SweepError

TUNED_ENVIRONMENT = {
    # A run sets its own number of threads, which must not depend on the machine.
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # A method that loops over a set of strings must get the same order in every worker.
    "PYTHONHASHSEED": "0",
    # glibc would hand each large tensor back to the kernel, and fault its pages in again at every step.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
    # Huge pages for the heap, where the kernel gives them on request.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def environment_for(devices: Sequence[str]) -> dict[str, str]:
    """Adam's step asks for the GPU's stream, and so would start CUDA in a worker that never uses it."""
    return TUNED_ENVIRONMENT | ({"CUDA_VISIBLE_DEVICES": ""} if list(devices) == ["cpu"] else {})


Place = Literal["server", "fork", "new process"]


def child_for(device: str = "cpu") -> Place:
    # CUDA does not survive a fork.
    return "fork" if CAN_FORK and device == "cpu" else "new process"


@dataclass(frozen=True)
class Call:
    # A module-level function.
    target: Callable[..., Any]
    arguments: tuple[Any, ...]
    place: Place
    # Loads in the server what its forks would each have to load.
    preload: Callable[[], None] | None = None


@dataclass(frozen=True)
class Reply:
    ticket: int
    value: Any = None
    error: Exception | None = None
    # How the process ended, if it did.
    crash: str | None = None

    def unwrap(self) -> Any:
        if self.crash is not None:
            raise SweepError(f"a worker ended unexpectedly ({self.crash})")
        if self.error is not None:
            raise self.error
        return self.value


class _Server:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handles = (theirs.fileno(), lifeline)
        self.process = subprocess.Popen(
            # -B: no .pyc files beside users' methods. -P: the working directory shadows no library.
            [sys.executable, "-B", "-P", "-m", "clbench.execution.server", *map(str, handles)],
            pass_fds=handles,
            stdin=subprocess.DEVNULL,
            # What a method prints must not end up in a table or an export.
            stdout=2,
            env={**os.environ, **environment},
        )
        theirs.close()
        os.close(lifeline)

    def stop(self, grace: float = 0) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.process.kill()
        code = self.process.wait()
        self.connection.close()
        os.close(self._lifeline)
        return ending(code)


class Pool:
    def __init__(self, size: int = 1, environment: Mapping[str, str] = TUNED_ENVIRONMENT) -> None:
        """`size` is the number of calls at a time."""
        self.size, self.environment = size, environment
        self._server: _Server | None = None
        self._tickets = itertools.count()
        self.busy: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._server:
            self._server.stop()
        self._server, self.busy = None, set()

    @property
    def has_room(self) -> bool:
        return len(self.busy) < self.size

    def submit(self, call: Call) -> int:
        """Gives the ticket that the reply will have."""
        if self._server and not self.busy and self._server.process.poll() is not None:
            self.close()
        self._server = self._server or _Server(self.environment)
        self.busy.add(ticket := next(self._tickets))
        # A server that has just died is noticed by `wait`.
        with suppress(ConnectionError):
            self._server.connection.send((ticket, call))
        return ticket

    def wait(self, timeout: float = 1.0) -> list[Reply]:
        if not (server := self._server):
            time.sleep(timeout)
            return []
        with suppress(EOFError, OSError):
            if server.connection.poll(timeout):
                ticket, value, error = server.connection.recv()
                self.busy.remove(ticket)
                is_crash = isinstance(error, Crash)
                return [Reply(ticket, crash=str(error)) if is_crash else Reply(ticket, value, error)]
            # A dead server's children may hold its connection open.
            if server.process.poll() is None:
                return []
        crash, lost = server.stop(grace=2), self.busy
        self._server, self.busy = None, set()
        return [Reply(ticket, crash=crash) for ticket in lost]

    def call(self, call: Call, title: str = "") -> Reply:
        """A call with a title is named if it takes long."""
        self.submit(call)
        started = time.monotonic()
        while not (replies := self.wait()):
            if title and time.monotonic() - started >= STALLED_SECONDS:
                warn(f"{title} has taken {STALLED_SECONDS:.0f} seconds, and goes on")
                title = ""
        return replies[0]

    def ask(self, target: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function in the server itself, which keeps what it loads."""
        return self.call(Call(target, arguments, "server")).unwrap()

    def map(self, calls: Sequence[Call]) -> Iterator[tuple[int, Any]]:
        """Yields (position in `calls`, result) as calls finish."""
        waiting, positions = list(enumerate(calls))[::-1], {}
        while waiting or self.busy:
            while waiting and self.has_room:
                position, call = waiting.pop()
                positions[self.submit(call)] = position
            for reply in self.wait():
                yield positions[reply.ticket], reply.unwrap()
