"""Atomic writes, hashes, safe file names and the user's cache."""

import gzip
import hashlib
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import platformdirs
from filelock import FileLock

from clbench.support.console import warn

T = TypeVar("T")


def cache_dir() -> Path:
    return Path(os.environ.get("CLBENCH_CACHE") or platformdirs.user_cache_dir("clbench")).absolute()


def digest(value: Any) -> str:
    """A short, stable hash of anything JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> list[Any]:
    """Changes whenever the file does, without reading it."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def safe_name(name: str) -> str:
    """A file name for any text. Different texts give different names, even where case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,59}", name):
        return name
    return f"{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')[:40] or 'x'}-{digest(name)[:8]}"


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that appears at `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def editing(folder: Path) -> FileLock:
    """Held by whoever reads a shared file of the folder in order to change it."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.resolve() / ".lock", is_singleton=True)


def remove_partial(path: Path) -> None:
    """Removes what a killed writer of `path` left. The caller must be its only writer."""
    for partial in path.parent.glob(f".{path.name}.*.part"):
        partial.unlink(missing_ok=True)


def write_files(folder: Path, files: Mapping[str, bytes] | Mapping[Path, bytes]) -> None:
    for name, content in files.items():
        with atomic(folder / name) as file:
            file.write(content)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def read_cached(path: Path, read: Callable[[Path], T]) -> T | None:
    """Reads a cache file. A damaged one is named and removed, so that the caller rebuilds it."""
    try:
        return read(path)
    except FileNotFoundError:
        return None
    except Exception as error:  # Each format has its own ways to say "cut short".
        warn(f"{path} is damaged ({type(error).__name__}) and will be rebuilt")
        path.unlink(missing_ok=True)
        return None


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_checked(path: Path) -> Any:
    """JSON in the cache is gzipped, for the checksum that comes with that."""
    return json.loads(gzip.decompress(path.read_bytes()))


def write_checked(path: Path, value: Any) -> None:
    with atomic(path) as file:
        file.write(gzip.compress(json.dumps(value).encode(), compresslevel=1))


def cache_file(folder: str, key: Any) -> Path:
    return cache_dir() / folder / f"{digest(key)}.json.gz"


def cached_json(folder: str, key: Any, build: Callable[[], T]) -> T:
    path = cache_file(folder, key)
    value = read_cached(path, read_checked)
    if value is None:
        write_checked(path, value := build())
    return value
