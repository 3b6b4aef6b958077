"""A results folder: <results>/<benchmark>/<profile>/. docs/records.md lists what it holds."""

import itertools
import lzma
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from clbench.records.formats import FORMAT_VERSION, added_later, read_versioned
from clbench.records.identity import Identity
from clbench.records.record import DataFacts, Record, RunSpec, parse_record, read_record
from clbench.records.settings import StoredSettings
from clbench.support.console import warn
from clbench.support.errors import InputError
from clbench.support.files import atomic, digest, editing, remove_partial, safe_name, write_text

DEFAULT_RESULTS = Path("results/local")
PUBLISHED_MARKER = "PUBLISHED"
# A published board's records, one a line.
PACK = "runs.jsonl.xz"


def shipped_root() -> Path:
    """The published runs that come with clbench."""
    return Path(import_module("clbench.published").__path__[0])


def results_root(given: str | Path | None) -> Path:
    root = Path(given or os.environ.get("CLBENCH_RESULTS") or DEFAULT_RESULTS).expanduser()
    if root.exists() and not root.is_dir():
        raise InputError(f"the results folder {root} is a file")
    return root


def is_published(root: Path) -> bool:
    return (root / PUBLISHED_MARKER).is_file()


def with_published(own: list[Record], published: list[Record]) -> list[Record]:
    """The user's own count as the newer ones, and a finished one takes the place of its published twin."""
    finished = {record.run_id for record in own if record.outcome}
    return [record for record in published if record.run_id not in finished] + own


class Manifest(BaseModel):
    """What the last sweep ran on, for commands that are not given the data."""

    format: int = FORMAT_VERSION
    defaults: StoredSettings = {}
    full_size: int | None = None
    # By split, and by encoder name.
    data: dict[str, DataFacts] = {}
    encoders: dict[str, str] = {}
    # Of a published folder: the tables and pictures that clbench wrote, and so may remove.
    written: list[str] = added_later([])


@dataclass(frozen=True)
class RunFiles:
    folder: Path
    stem: str

    @property
    def record(self) -> Path:
        return self.folder / "runs" / f"{self.stem}.json"

    @property
    def failure(self) -> Path:
        # Apart from the record, so that copying one results folder over another never loses a finished run.
        return self.folder / "runs" / f"{self.stem}.failed.json"

    def predictions(self, inputs: dict[str, str]) -> Path:
        """The same run on other inputs has others."""
        return self.folder / "predictions" / f"{self.stem}{f'-{digest(inputs)}' if inputs else ''}.npz"

    @property
    def log(self) -> Path:
        return self.folder / "logs" / f"{self.stem}.log"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoints" / f"{self.stem}.pt"

    @property
    def tensorboard(self) -> Path:
        return self.folder / "tensorboard" / self.stem

    @property
    def heartbeat(self) -> Path:
        return self.folder / "locks" / f"{self.stem}.txt"

    @property
    def _lock(self) -> Path:
        return self.folder / "locks" / f"{self.stem}.lock"

    @contextmanager
    def claim(self) -> Iterator[bool]:
        """Yields whether this process has the run to itself. The system frees a dead process's lock."""
        lock = FileLock(self._lock, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            self.heartbeat.unlink(missing_ok=True)
            lock.release()
            if self.record.exists():
                self.tidy()

    def is_running(self) -> bool:
        if not self._lock.exists():
            return False
        try:
            with FileLock(self._lock, timeout=0):
                return False
        except Timeout:
            return True

    def finish(self, record: Record) -> None:
        remove_partial(self.record)
        write_text(self.record, record.to_json())

    def set_aside(self, record: Record) -> None:
        """Frees its name for the same run on other inputs. It counts again if its own come back."""
        self.record.replace(self.record.with_name(f"{digest(record.inputs)}-{self.record.name}"))

    def fail(self, spec: RunSpec, error: str, details: str) -> None:
        write_text(self.log, f"{spec.title}\n{details}")
        write_text(self.failure, Record.of(spec, None, {}, error).to_json())

    def tidy(self) -> None:
        """Removes what a finished run no longer needs."""
        remove_partial(self.checkpoint)
        for path in (self.checkpoint, self.failure, self.log, self.heartbeat, self._lock):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Store:
    folder: Path

    @classmethod
    def under(cls, root: Path, benchmark: str, profile: str) -> "Store":
        return cls(root / safe_name(benchmark) / profile)

    @classmethod
    def all_under(cls, root: Path) -> list["Store"]:
        folders = {found.parent for name in ("runs", PACK) for found in root.glob(f"*/*/{name}")}
        return [cls(folder) for folder in sorted(folders)]

    @property
    def shipped(self) -> "Store":
        """The same board among the published runs that come with clbench."""
        return Store(shipped_root().joinpath(*self.folder.parts[-2:]))

    def files(self, run: Identity, stored_id: str | None = None) -> RunFiles:
        stem = f"{safe_name(run.config.method)}-o{run.order}-s{run.seed}-{stored_id or run.run_id}"
        return RunFiles(self.folder.absolute(), stem)

    def load(self, set_aside_damaged: bool = False) -> list[Record]:
        """Each run once for the same inputs, oldest first. A finished record hides its run's failure."""
        records = self._packed()
        for path in sorted((self.folder / "runs").glob("[!.]*.json")):
            try:
                records.append(read_record(path))
            except FileNotFoundError:
                continue
            except InputError:
                raise
            except ValueError:
                fate = "its run will be trained again" if set_aside_damaged else "it is left out"
                warn(f"{path} is damaged; {fate}")
                if set_aside_damaged:
                    with suppress(FileNotFoundError):
                        path.replace(path.with_suffix(".damaged"))
        kept: dict[str, list[Record]] = {}
        for record in sorted(records, key=lambda one: (one.outcome is not None, one.created), reverse=True):
            same_run = kept.setdefault(record.run_id, [])
            if not any(record.agrees_with(other.inputs) for other in same_run):
                same_run.append(record)
        return sorted(itertools.chain(*kept.values()), key=lambda one: (one.created, one.run_id))

    def _packed(self) -> list[Record]:
        if not (path := self.folder / PACK).exists():
            return []
        try:
            return [parse_record(line, path) for line in lzma.decompress(path.read_bytes()).splitlines()]
        except InputError:
            raise
        except (lzma.LZMAError, ValueError) as error:
            raise InputError(f"{path} is damaged; restore it from a copy, or remove it") from error

    def pack(self, records: Iterable[Record]) -> None:
        """Makes these the folder's only records, in one file that appears whole or not at all."""
        singles = self.load()
        ordered = sorted(records, key=lambda record: self.files(record.identity).stem)
        with atomic(self.folder / PACK) as file:
            file.write(
                lzma.compress("".join(one.to_json().replace("\n", "") + "\n" for one in ordered).encode())
            )
        for record in singles:
            self.remove_single(record)
        with suppress(OSError):
            (self.folder / "runs").rmdir()

    def predictions(self, record: Record) -> Path | None:
        path = self.files(record.identity, record.run_id).predictions(record.inputs)
        return path if path.exists() else None

    def remove_single(self, record: Record) -> None:
        self.files(record.identity, record.run_id).record.unlink(missing_ok=True)

    def manifest(self, records: list[Record]) -> Manifest:
        """What the file lacks is taken from the newest records."""
        stored = Manifest()
        path = self.folder / "manifest.json"
        try:
            stored = Manifest.model_validate(read_versioned(path))
        except FileNotFoundError:
            pass
        except InputError:
            raise
        except ValueError:
            warn(f"{path} is damaged; the newest records stand in for it until the next sweep")
        data: dict[str, DataFacts] = {record.identity.split: record.data for record in records}
        encoders = {
            str(record.identity.config.settings["encoder"]): record.identity.encoder for record in records
        }
        known = {"data": data, "encoders": encoders}
        return stored.model_copy(update={key: values | getattr(stored, key) for key, values in known.items()})

    def update_manifest(self, **changes: Any) -> None:
        """`data` and `encoders` are added to those that the file has by now."""
        with editing(self.folder):
            stored = self.manifest([])
            for key in changes.keys() & {"data", "encoders"}:
                changes[key] = getattr(stored, key) | changes[key]
            write_text(
                self.folder / "manifest.json",
                stored.model_copy(update=changes).model_dump_json(indent=1) + "\n",
            )
