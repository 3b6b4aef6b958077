"""What `train`, `validation` or `test` may name: a file, a pattern of files, or a folder of classes."""

import glob
import itertools
from functools import partial
from pathlib import Path

from clbench.data.readers.class_folders import ClassFolders
from clbench.data.readers.combined import join
from clbench.data.readers.json_table import holds_splits
from clbench.data.readers.layout import SPLIT_NAMES, Layout
from clbench.data.readers.rows import Extent, Source, fold
from clbench.data.readers.table_file import TableFile
from clbench.data.task_spec import Split, TaskSpec
from clbench.support.errors import InputError
from clbench.support.files import cached_json, stamp


def layout_for(task: TaskSpec, split: Split, path: Path) -> Layout:
    return Layout(
        task.text_columns,
        task.label,
        encoding=task.encoding_of(split, path),
        delimiter=task.delimiter,
        header=task.header,
        sheet=task.sheet.get(split) if isinstance(task.sheet, dict) else task.sheet,
        keys=SPLIT_NAMES[split],
        class_names=task.class_names is not False,
        prompt=task.parsed_prompt,
    )


def open_path(task: TaskSpec, split: Split, path: Path) -> Source:
    if path.is_dir():
        if task.prompt:
            raise InputError(f"{path} is a folder of classes, which has no columns for the `prompt`")
        return ClassFolders(path, partial(task.encoding_of, split))
    return TableFile(path, layout_for(task, split, path))


def open_files(task: TaskSpec, split: Split, folder: Path) -> Source:
    name = Path(task.source_name(split)).expanduser()
    if (folder / name).exists() or not glob.has_magic(str(name)):
        return open_path(task, split, folder / name)
    # Unlike Path.glob, this takes absolute patterns and leaves hidden files out.
    matches = [folder / match for match in sorted(glob.glob(str(name), root_dir=folder, recursive=True))]  # noqa: PTH207
    if not (files := [path for path in matches if path.is_file()]):
        raise InputError(f"no data file matches {folder / name}")
    return join(str(folder / name), [open_path(task, split, path) for path in files])


def shared_file(first: Source, second: Source) -> Path | None:
    """A file from which both read the same examples, under whatever names."""
    files: dict[tuple[int, int], tuple[list[Extent], list[Extent]]] = {}
    for side, source in enumerate((first, second)):
        for extent in source.extents():
            status = extent.path.stat()
            files.setdefault((status.st_dev, status.st_ino), ([], []))[side].append(extent)
    pairs = (pair for sides in files.values() for pair in itertools.product(*sides))
    return next((one.path for one, other in pairs if _overlap(one, other)), None)


def _overlap(one: Extent, other: Extent) -> bool:
    if one.sheet != other.sheet or max(one.span.start, other.span.start) >= min(
        one.span.stop, other.span.stop
    ):
        return False
    if not one.keys or set(map(fold, one.keys)) & set(map(fold, other.keys)):
        return True
    return not cached_json("splits", stamp(one.path), lambda: holds_splits(one.path, one.encoding))
