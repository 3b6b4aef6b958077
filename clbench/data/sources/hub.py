"""Asking the `datasets` library where a data set's files are. Failures raise OSError."""

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from clbench.data.readers.table_file import format_of
from clbench.support.console import say
from clbench.support.files import (
    atomic,
    cache_dir,
    digest,
    read_cached,
    read_json,
    safe_name,
    stamp,
    write_text,
)
from clbench.support.network import require_reachable

_TABLE_BUILDERS = ("csv", "json", "parquet", "arrow")
# Options of a card that describe the data set, or that our readers have no need of.
_IDLE_OPTIONS = ("name", "version", "data_dir", "data_files", "description", "features", "quoting", "columns")
_APPLIED_OPTIONS = ("sep", "delimiter", "column_names", "names", "encoding", "field")


class Listing(TypedDict):
    # Each file's path on this machine, its name for the user, and its format.
    files: list[tuple[str, str, str]]
    # What the card says: class names by column, and how to read the files.
    classes: dict[str, list[str]]
    options: dict[str, Any]


@dataclass(frozen=True)
class HubSplit:
    """One split of a data set on the Hub or in a local folder."""

    dataset: str | Path
    split: str
    config: str | None = None
    revision: str | None = None

    @property
    def name(self) -> str:
        return f"{self.dataset}, split {self.split}"

    def listing(self) -> Listing:
        """The files as they were published, since `datasets` changes texts and labels as it parses them."""
        path = self._cache_file(".json")
        known = read_cached(path, read_json)
        if known and all(Path(file).is_file() for file, _, _ in known["files"]):
            return known
        with self._loading():
            listing = self._list_files()
        listing = listing or Listing(
            files=[(str(self.fetch()), self.name, "parquet")], classes={}, options={}
        )
        write_text(path, json.dumps(listing))
        return listing

    def is_cached(self) -> bool:
        def check(path: Path) -> bool:
            if path.stat().st_size < 8:
                raise EOFError
            with path.open("rb") as file:
                file.seek(-4, 2)
                if file.read() != b"PAR1":
                    raise EOFError
            return True

        return bool(read_cached(self._cache_file(".parquet"), check))

    def fetch(self) -> Path:
        """The split as `datasets` parses it, in one Parquet file."""
        path = self._cache_file(".parquet")
        if not self.is_cached():
            with self._loading(), atomic(path) as file:
                import datasets

                rows = datasets.load_dataset(
                    str(self.dataset), self.config, split=self.split, revision=self.revision
                )
                rows.to_parquet(file, batch_size=10_000)
        return path

    def _cache_file(self, suffix: str) -> Path:
        files = sorted(self.dataset.rglob("*")) if isinstance(self.dataset, Path) else []
        key = [str(self.dataset), self.split, self.config, self.revision, list(map(stamp, files))]
        return cache_dir() / "downloads" / f"{safe_name(Path(self.dataset).name)}-{digest(key)}{suffix}"

    @contextmanager
    def _loading(self) -> Iterator[None]:
        from huggingface_hub import constants

        if not isinstance(self.dataset, Path) and not constants.HF_HUB_OFFLINE:
            require_reachable(f"{constants.ENDPOINT}/api/datasets/{self.dataset}")
        say(f"Loading the {self.split} split of {self.dataset}")
        try:
            yield
        except Exception as error:  # The errors of `datasets` share no base class.
            reason = str(error).strip().split("\n")[0]
            raise OSError(f"{self.dataset}: {reason}") from error

    def _list_files(self) -> Listing | None:
        """None for a kind of data set that only `datasets` can read."""
        import datasets

        builder = datasets.load_dataset_builder(str(self.dataset), self.config, revision=self.revision)
        if builder.name not in _TABLE_BUILDERS:
            if builder.info.builder_name in ("csv", "json"):
                raise ValueError("only a parsed copy is cached, and its own files must be fetched once")
            return None
        splits = {str(name): files for name, files in builder.config.data_files.items()}
        if self.split not in (*splits, "all"):
            raise ValueError(f"it has no split '{self.split}', only {', '.join(splits)}")
        origins = splits.get(self.split) or [file for files in splits.values() for file in files]
        features = builder.info.features or {}
        return Listing(
            files=[file for origin in origins for file in _local_files(origin, builder.name)],
            classes={
                name: kind.names for name, kind in features.items() if isinstance(kind, datasets.ClassLabel)
            },
            options=_card_options(builder.config),
        )


def _local_files(origin: str, builder: str) -> list[tuple[str, str, str]]:
    import datasets

    manager = datasets.DownloadManager()
    path = origin if Path(origin).is_file() else str(manager.download(origin))
    if kind := format_of(origin):
        return [(path, origin, kind)]
    # Compressed in another way than gzip, or an archive of files.
    unpacked = str(manager.extract(path))
    return [
        (file, origin + file.removeprefix(unpacked), format_of(file) or builder)
        for file in map(str, manager.iter_files(unpacked))
    ]


def _card_options(config: Any) -> dict[str, Any]:
    plain = type(config)()
    names = [field.name for field in dataclasses.fields(config) if field.name not in _IDLE_OPTIONS]
    options = {name: getattr(config, name) for name in names if getattr(config, name) != getattr(plain, name)}
    if unapplied := [name for name in options if name not in _APPLIED_OPTIONS]:
        raise ValueError(
            f"its card sets `{unapplied[0]}`, which clbench does not apply; give its files as `train`"
        )
    return options
