"""Calling a function in a process of its own, so that nothing it does reaches any other call."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from clbench.support.errors import InputError

_T = TypeVar("_T")
# Elsewhere, the system's libraries do not survive a fork.
CAN_FORK = sys.platform == "linux"


class Crash(Exception):
    """The process ended without an answer. The message says how."""


def ending(code: int) -> str:
    return f"killed by {signal.Signals(-code).name}" if code < 0 else f"exit status {code}"


def answer(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None]:
    """The value, or an error that any process can unpickle."""
    try:
        return function(*arguments), None
    except (InputError, OSError, Crash) as error:
        return None, next(kind for kind in (InputError, OSError, Crash) if isinstance(error, kind))(
            str(error)
        )
    except Exception:
        return None, RuntimeError(f"a worker failed:\n{traceback.format_exc()}")


def in_child(function: Callable[..., _T], *arguments: Any, fork: bool = CAN_FORK) -> _T:
    """A fork starts with everything that this process has loaded. Otherwise the child starts empty."""
    processes: Any = multiprocessing.get_context("fork" if fork else "spawn")
    ours, theirs = processes.Pipe(duplex=False)
    child = processes.Process(target=_serve, args=(theirs, function, arguments))
    # Python warns of other threads. Ours only waits for the parent to end.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    theirs.close()
    with ours:
        # A dead child's own children may hold the pipe open.
        while not ours.poll(1) and child.is_alive():
            pass
        try:
            value, error = ours.recv() if ours.poll() else (None, EOFError())
        except (EOFError, OSError):
            value, error = None, EOFError()
    if isinstance(error, EOFError):
        child.join()
        raise Crash(ending(child.exitcode))
    child.join()
    child.close()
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
