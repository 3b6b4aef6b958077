"""Fetching pinned files into the cache, once. Failures raise OSError."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from clbench.data.task_spec import Archive, PinnedFile
from clbench.support.console import progress, warn
from clbench.support.files import cache_dir, cached_json, safe_name, stamp
from clbench.support.network import require_reachable

# Attempts in a row that may bring nothing new. The pause between them doubles.
RETRIES = 5
PAUSE_SECONDS = 1.0
STALL_SECONDS = 30.0
_BLOCK_BYTES = 1 << 20
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PARTIAL_CONTENT, _NOTHING_LEFT = 206, 416


def checksum(path: Path, algorithm: str) -> str:
    def compute() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(
                file, lambda: hashlib.new(algorithm, usedforsecurity=False)
            ).hexdigest()

    return cached_json("checksums", [algorithm, stamp(path)], compute)


@dataclass(frozen=True)
class Download:
    url: str
    algorithm: str
    expected: str
    suffix: str = ""
    size_hint: int = 0

    @classmethod
    def of(cls, pinned: Archive | PinnedFile) -> Self:
        if isinstance(pinned, Archive):
            return cls(pinned.url, "md5", pinned.md5.lower(), ".tgz", pinned.bytes)
        return cls(pinned.url, "sha256", pinned.sha256.lower())

    @property
    def path(self) -> Path:
        return cache_dir() / "downloads" / f"{safe_name(self.expected)}{self.suffix}"

    def matches(self, path: Path) -> bool:
        return path.is_file() and checksum(path, self.algorithm) == self.expected

    def is_cached(self) -> bool:
        return self.matches(self.path)

    def fetch(self) -> Path:
        if self.is_cached():
            return self.path
        from filelock import FileLock

        for folder in (self.path.parent, cache_dir() / "locks"):
            folder.mkdir(parents=True, exist_ok=True)
        # The partial file outlives the command, so that the next one goes on from there.
        with FileLock(cache_dir() / "locks" / f"{self.path.name}.lock"):
            if not self.is_cached():
                if self.path.exists():
                    warn(f"{self.path} is damaged and will be fetched again")
                require_reachable(self.url)
                self._fetch_checked(self.path.with_name(f"{self.path.name}.part"))
        return self.path

    def _fetch_checked(self, partial: Path) -> None:
        inherited = partial.exists()
        self._fetch_with_retries(partial)
        if (found := checksum(partial, self.algorithm)) == self.expected:
            partial.replace(self.path)
            return
        size = partial.stat().st_size
        partial.unlink()
        if not inherited:
            name = {"md5": "MD5", "sha256": "SHA-256"}[self.algorithm]
            raise OSError(f"{self.url} gave {size:,} bytes with {name} {found}, not {self.expected}")
        # What an earlier command left may be the damaged part.
        self._fetch_checked(partial)

    def _fetch_with_retries(self, partial: Path) -> None:
        import requests
        from urllib3.exceptions import HTTPError, MaxRetryError
        from urllib3.util import Retry

        retry = fresh = Retry(total=RETRIES, backoff_factor=PAUSE_SECONDS)
        furthest = 0
        while True:
            try:
                return self._fetch_rest(partial)
            except (requests.RequestException, HTTPError) as error:
                response = getattr(error, "response", None)
                if response is not None and response.status_code not in _PASSING_STATUSES:
                    raise
                if (size := _size(partial)) > furthest:
                    furthest, retry = size, fresh
                try:
                    retry = retry.increment("GET", self.url, error=error)
                except MaxRetryError:
                    raise OSError(
                        f"{self.url} failed {RETRIES + 1} times in a row ({error}); "
                        f"the {size:,} bytes so far are kept for the next try"
                    ) from error
                warn(f"the download of {self.url} broke off after {size:,} bytes; trying again")
                retry.sleep()

    def _fetch_rest(self, partial: Path) -> None:
        import requests

        start = _size(partial)
        # A range counts the bytes as sent, so they must not be compressed on the way.
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
        with requests.get(self.url, headers=headers, stream=True, timeout=STALL_SECONDS) as response:
            if start and response.status_code == _NOTHING_LEFT:
                return
            response.raise_for_status()
            length = response.headers.get("Content-Length", "")
            title = f"Downloading {self.url.rpartition('/')[2]} (bytes)"
            # Unlike iter_content, read1 holds nothing back that a broken connection would lose.
            blocks: Iterator[bytes] = iter(lambda: response.raw.read1(_BLOCK_BYTES), b"")
            with (
                partial.open("ab" if response.status_code == _PARTIAL_CONTENT else "wb") as file,
                progress(title, int(length) if length.isdecimal() else self.size_hint) as advance,
            ):
                for block in blocks:
                    advance(file.write(block))


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
