"""A worker process: calls the functions that its pool names, until the pool is gone.

It loads libraries, data and pretrained weights, but never a method. Methods run in its children.
"""

import os
import signal
import sys
import threading
from multiprocessing.connection import Connection

from clbench.execution.isolation import answer


def _exit_with_parent(lifeline: int) -> None:
    # Nothing is ever written: the read ends when the parent does, even by SIGKILL.
    os.read(lifeline, 1)
    os._exit(1)


def main() -> None:
    # Ctrl-C reaches the whole process group. The parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel, lifeline = map(int, sys.argv[1:])
    os.set_inheritable(channel, False)
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    connection = Connection(channel)
    try:
        while True:
            target, arguments = connection.recv()
            connection.send(answer(target, *arguments))
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
