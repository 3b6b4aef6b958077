"""Worker processes that are kept between jobs, replaced when they die, and never outlive their parent.

Not multiprocessing.Pool: that re-imports the user's script, and cannot tell which job killed a worker.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any, Self

from clbench.execution.isolation import Crash, ending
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


@dataclass(frozen=True)
class Reply:
    worker: int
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


class _Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        handles = (theirs.fileno(), lifeline)
        self.process = subprocess.Popen(
            # -B: no .pyc files beside users' methods. -P: the working directory shadows no library.
            [sys.executable, "-B", "-P", "-m", "clbench.execution.worker", *map(str, handles)],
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
    """A job is a module-level function and its arguments."""

    def __init__(self, size: int = 1, environment: Mapping[str, str] = TUNED_ENVIRONMENT) -> None:
        self.size = size
        self._environment = environment
        self._workers: dict[int, _Worker] = {}
        self.busy: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.process.kill()
        while self._workers:
            self._workers.popitem()[1].stop()
        self.busy.clear()

    def idle(self) -> list[int]:
        return [number for number in range(self.size) if number not in self.busy]

    def submit(self, number: int, target: Callable[..., Any], *arguments: Any) -> None:
        if number in self._workers and self._workers[number].process.poll() is not None:
            self.retire(number)
        if number not in self._workers:
            self._workers[number] = _Worker(self._environment)
        self.busy.add(number)
        # A worker that has just died is noticed by `wait`.
        with suppress(ConnectionError):
            self._workers[number].connection.send((target, arguments))

    def retire(self, number: int) -> None:
        """The next job of this number gets a new process."""
        if number in self._workers:
            self._workers.pop(number).stop()

    def wait(self, timeout: float = 1.0) -> list[Reply]:
        connections: dict[Connection, int] = {
            self._workers[number].connection: number for number in self.busy
        }
        ready = wait(list(connections), timeout)
        replies = []
        for connection, number in connections.items():
            # A dead worker's own children may hold its connection open.
            if connection in ready or self._workers[number].process.poll() is not None:
                replies.append(self._receive(number))
                self.busy.remove(number)
        return replies

    def _receive(self, number: int) -> Reply:
        connection = self._workers[number].connection
        with suppress(EOFError, OSError):
            if connection.poll():
                value, error = connection.recv()
                return (
                    Reply(number, crash=str(error))
                    if isinstance(error, Crash)
                    else Reply(number, value, error)
                )
        return Reply(number, crash=self._workers.pop(number).stop(grace=2))

    def ask(self, target: Callable[..., Any], *arguments: Any) -> Reply:
        self.submit(0, target, *arguments)
        while not (replies := self.wait()):
            pass
        return replies[0]

    def map(self, target: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[int, Any]]:
        """Yields (position in `calls`, result) as calls finish."""
        waiting, running = list(enumerate(calls))[::-1], {}
        while waiting or self.busy:
            for number in self.idle()[: len(waiting)]:
                running[number], arguments = waiting.pop()
                self.submit(number, target, *arguments)
            for reply in self.wait():
                yield running[reply.worker], reply.unwrap()
