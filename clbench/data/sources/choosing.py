"""Choosing where a task's examples come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clbench.data.readers.layout import Layout
from clbench.data.readers.notes import Notes
from clbench.data.readers.rows import Row, Source
from clbench.data.readers.table_file import TableFile, format_of
from clbench.data.readers.zhang import ZhangFile, find_file, unpack
from clbench.data.sources.data_sets import local_data_set, open_data_set
from clbench.data.sources.download import Download
from clbench.data.sources.hub import HubSplit
from clbench.data.sources.local_files import layout_for, open_files
from clbench.data.sources.synthetic import Generated
from clbench.data.task_spec import Archive, HubCopy, Split, TaskSpec
from clbench.support.console import warn
from clbench.support.errors import InputError


@dataclass(frozen=True)
class HubCopyFile(TableFile):
    """Counts a Hub copy's labels from 1, as Zhang's files do."""

    classes: int = 0

    def rows(self, notes: Notes) -> Iterator[Row]:
        shifted = {str(label): str(label + 1) for label in range(self.classes)}
        for number, label, text in super().rows(notes):
            if label not in shifted:
                raise InputError(
                    f"{self.place(number)}: the label '{label}' is not among 0-{self.classes - 1}"
                )
            yield number, shifted[label], text


def needs_download(task: TaskSpec, folder: Path, data: Path | None) -> bool:
    """Whether the task's examples come from the network, now or at some time before."""
    if task.zhang or task.folder:
        return data is None
    return bool(task.dataset) and not local_data_set(task, folder)


def open_source(task: TaskSpec, split: Split, folder: Path, data: Path | None) -> Source:
    """`folder` holds the benchmark file; `data` is --data."""
    if task.generator:
        return Generated(task.generator, split)
    if task.zhang and task.classes:
        if data is None:
            return _download_zhang(task, split, task.classes)
        path = find_file(data, task.zhang, split)
        return ZhangFile(path, task.classes, task.encoding_of(split, path))
    if task.dataset:
        return open_data_set(task, split, folder)
    if not task.folder:
        return open_files(task, split, folder)
    if data is None:
        return _download_pinned(task, split)
    if not (data / task.folder).is_dir():
        raise InputError(f"{data} holds no folder {task.folder}; leave --data out to download it")
    return open_files(task, split, data / task.folder)


def is_published_file(task: TaskSpec, split: Split, source: Source) -> bool:
    pinned = task.files.get(task.source_name(split))
    return pinned is not None and all(Download.of(pinned).matches(extent.path) for extent in source.extents())


def _download_pinned(task: TaskSpec, split: Split) -> Source:
    name = task.source_name(split)
    reason = "it has no public source"
    if pinned := task.files.get(name):
        try:
            path = Download.of(pinned).fetch()
            return TableFile(
                path, layout_for(task, split, Path(name)), f"{task.folder}/{name}", format_of(name)
            )
        except OSError as error:
            reason = str(error)
    raise InputError(
        f"cannot download {task.folder}/{name} ({reason}).\nPass --data DIR, a folder that holds that file."
    )


def _download_zhang(task: TaskSpec, split: Split, classes: int) -> Source:
    def remote(origin: Archive | HubCopy) -> Download | HubSplit:
        if isinstance(origin, Archive):
            return Download.of(origin)
        return HubSplit(origin.dataset, split, revision=origin.revision)

    origins = sorted(task.downloads, key=lambda origin: remote(origin).is_cached(), reverse=True)
    reason = "it has no public source"
    for origin in origins:
        try:
            path = remote(origin).fetch()
            if isinstance(origin, Archive):
                return ZhangFile(unpack(path) / f"{split}.csv", classes)
            layout = Layout(origin.text, ("label",), class_names=False)
            return HubCopyFile(path, layout, f"{origin.dataset}, split {split}", classes=classes)
        except OSError as error:
            reason = str(error)
            if origin is not origins[-1]:
                warn(f"{reason}; trying the next source")
    raise InputError(
        f"cannot download {task.title or task.name} ({reason}).\n"
        f"Pass --data DIR, a folder that holds {task.zhang} in Zhang's CSV layout, "
        "or try the synthetic --benchmark demo."
    )
