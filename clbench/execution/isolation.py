"""Calling a function in a process of its own, so that nothing it does reaches any other call."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from clbench.support.errors import InputError

_T = TypeVar("_T")
# Elsewhere, the system's libraries do not survive a fork.
CAN_FORK = sys.platform == "linux"
# A call's value, or its error.
Answer = tuple[Any, Exception | None]


class Crash(Exception):
    """The process ended without an answer. The message says how."""


def ending(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"


def answer(function: Callable[..., Any], *arguments: Any) -> Answer:
    """The value, or an error that any process can unpickle."""
    try:
        return function(*arguments), None
    except (InputError, OSError, Crash) as error:
        kind = next(kind for kind in (InputError, OSError, Crash) if isinstance(error, kind))
        return None, kind(str(error))
    except Exception:
        return None, RuntimeError(f"a worker failed:\n{traceback.format_exc()}")


class Child:
    """A call under way. A fork starts with all that this process has loaded; otherwise it starts empty."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], fork: bool) -> None:
        processes: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self.connection, theirs = processes.Pipe(duplex=False)
        self._process = processes.Process(target=_serve, args=(theirs, function, arguments))
        # Python warns of other threads. Ours only waits for the parent to end.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self._process.start()
        theirs.close()

    def has_ended(self, timeout: float = 0) -> bool:
        # A dead child's own children may hold the pipe open.
        return bool(self.connection.poll(timeout)) or not self._process.is_alive()

    def reply(self) -> Answer:
        """Once it has ended."""
        reply = None
        with self.connection, suppress(EOFError, OSError):
            reply = self.connection.recv() if self.connection.poll() else None
        self._process.join()
        reply = reply or (None, Crash(ending(self._process.exitcode)))
        self._process.close()
        return reply


def in_child(function: Callable[..., _T], *arguments: Any, fork: bool = CAN_FORK) -> _T:
    child = Child(function, arguments, fork)
    while not child.has_ended(1):
        pass
    value, error = child.reply()
    if error:
        raise error
    return cast(_T, value)


def _serve(connection: Connection, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    reply = answer(function, *arguments)
    sys.stdout.flush()
    connection.send(reply)
    # Without waiting for any thread that the function has left running.
    os._exit(0)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
