"""The server process: it loads libraries, data and pretrained weights once, and forks a child for each call.

It never loads a method. Methods run in its children.
"""

import os
import signal
import sys
import threading
from multiprocessing.connection import Connection, wait

from clbench.execution.isolation import Child, answer
from clbench.execution.pool import Call


def _exit_with_parent(lifeline: int) -> None:
    # Nothing is ever written: the read ends when the parent does, even by SIGKILL.
    os.read(lifeline, 1)
    os._exit(1)


def _serve(pool: Connection) -> None:
    children: dict[int, Child] = {}
    while True:
        if pool in wait([pool, *(child.connection for child in children.values())], timeout=1):
            ticket, call = pool.recv()
            if child := _begin(ticket, call, pool):
                children[ticket] = child
        for ticket in [ticket for ticket, child in children.items() if child.has_ended()]:
            pool.send((ticket, *children.pop(ticket).reply()))


def _begin(ticket: int, call: Call, pool: Connection) -> Child | None:
    """None if the call has its answer already."""
    if call.place == "server":
        pool.send((ticket, *answer(call.target, *call.arguments)))
    elif call.place == "fork" and call.preload and (error := answer(call.preload)[1]):
        pool.send((ticket, None, error))
    else:
        return Child(call.target, call.arguments, fork=call.place == "fork")
    return None


def main() -> None:
    # Ctrl-C reaches the whole process group. The parent alone acts on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    channel, lifeline = map(int, sys.argv[1:])
    os.set_inheritable(channel, False)
    threading.Thread(target=_exit_with_parent, args=(lifeline,), daemon=True).start()
    try:
        _serve(Connection(channel))
    except (EOFError, ConnectionError):
        os._exit(0)


if __name__ == "__main__":
    main()
