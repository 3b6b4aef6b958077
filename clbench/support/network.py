"""Failing fast when there is no network. Download clients retry for minutes."""

import queue
import threading
from urllib.parse import urlsplit

DEADLINE_SECONDS = 10


def require_reachable(url: str) -> None:
    """Raises ConnectionError unless the server answers, with any status, within the deadline."""
    import requests
    from urllib3.exceptions import ProtocolError

    answers: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def ask() -> None:
        try:
            requests.head(url, timeout=DEADLINE_SECONDS)
            answers.put(True)
        except requests.RequestException as error:
            # A server that drops the connection is there, and worth the client's retries.
            answers.put(any(isinstance(cause, ProtocolError) for cause in error.args))

    # A thread, because no socket timeout covers name look-up.
    threading.Thread(target=ask, daemon=True).start()
    try:
        if answers.get(timeout=DEADLINE_SECONDS):
            return
    except queue.Empty:
        pass
    raise ConnectionError(f"no answer from {urlsplit(url).netloc}")
