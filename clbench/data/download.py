"""Fetching archives and Hugging Face data sets into the cache, once. Failures raise OSError."""

import hashlib
from pathlib import Path

from clbench.data.spec import Archive
from clbench.support.console import progress, say
from clbench.support.files import atomic, cache_dir, digest, read_cached, safe_name, stamp
from clbench.support.network import require_reachable

_BLOCK_BYTES = 1 << 20


def archive_path(archive: Archive) -> Path:
    return cache_dir() / "downloads" / f"{safe_name(archive.md5)}.tgz"


def has_archive(archive: Archive) -> bool:
    def check(path: Path) -> bool:
        if path.stat().st_size != archive.bytes:
            raise EOFError
        return True

    return bool(read_cached(archive_path(archive), check))


def fetch_archive(archive: Archive) -> Path:
    import requests

    if has_archive(archive):
        return archive_path(archive)
    require_reachable(archive.url)
    checksum, size = hashlib.md5(usedforsecurity=False), 0
    title = f"Downloading {archive.url.rpartition('/')[2]} (bytes)"
    with (
        requests.get(archive.url, stream=True, timeout=30) as response,
        atomic(archive_path(archive)) as file,
    ):
        response.raise_for_status()
        with progress(title, archive.bytes) as advance:
            for block in response.iter_content(_BLOCK_BYTES):
                file.write(block)
                checksum.update(block)
                size += len(block)
                advance(len(block))
        if (size, checksum.hexdigest()) != (archive.bytes, archive.md5):
            raise OSError(
                f"{archive.url} gave {size:,} bytes with MD5 {checksum.hexdigest()}, "
                f"not {archive.bytes:,} with {archive.md5}"
            )
    return archive_path(archive)


class HubSplit:
    """One split of a data set on the Hub or in a local folder, kept in the cache as a Parquet file."""

    def __init__(
        self, dataset: str | Path, split: str, config: str | None, revision: str | None, class_names: bool
    ) -> None:
        self._dataset, self._split, self._config, self._revision = dataset, split, config, revision
        self._class_names = class_names
        files = sorted(dataset.rglob("*")) if isinstance(dataset, Path) else []
        key = [str(dataset), split, config, revision, class_names, [stamp(file) for file in files]]
        self._path = cache_dir() / "downloads" / f"{safe_name(Path(dataset).name)}-{digest(key)}.parquet"

    def is_cached(self) -> bool:
        def check(path: Path) -> bool:
            if path.stat().st_size < 8:
                raise EOFError
            with path.open("rb") as file:
                file.seek(-4, 2)
                if file.read() != b"PAR1":
                    raise EOFError
            return True

        return bool(read_cached(self._path, check))

    def fetch(self) -> Path:
        if self.is_cached():
            return self._path
        from huggingface_hub import constants

        if not isinstance(self._dataset, Path) and not constants.HF_HUB_OFFLINE:
            require_reachable(f"{constants.ENDPOINT}/api/datasets/{self._dataset}")
        say(f"Loading the {self._split} split of {self._dataset}")
        try:
            self._convert()
        except Exception as error:  # The errors of `datasets` share no base class.
            reason = str(error).strip().split("\n")[0]
            raise OSError(f"{self._dataset}: {reason}") from error
        return self._path

    def _convert(self) -> None:
        import datasets

        rows = datasets.load_dataset(
            str(self._dataset), self._config, split=self._split, revision=self._revision
        )
        for column, feature in rows.features.items():
            if self._class_names and isinstance(feature, datasets.ClassLabel):
                # Names, not numbers, are what two tasks can share. -1 marks a row without a label.
                names = [
                    feature.names[code] if code is not None and code >= 0 else None for code in rows[column]
                ]
                rows = rows.remove_columns(column).add_column(column, names)
        with atomic(self._path) as file:
            rows.to_parquet(file, batch_size=10_000)
