"""Choosing where a task's rows come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from clbench.data.download import HubSplit, fetch_archive, has_archive
from clbench.data.readers import TableFile
from clbench.data.rows import Row, Source
from clbench.data.spec import Archive, HubCopy, Split, TaskSpec
from clbench.data.synthetic import Generated
from clbench.data.zhang import ZhangFile, find_file, unpack
from clbench.support.console import warn
from clbench.support.errors import InputError


@dataclass(frozen=True)
class HubCopyFile(TableFile):
    """Counts a Hub copy's labels from 1, as Zhang's files do."""

    classes: int = 0

    def rows(self, notes: list[str]) -> Iterator[Row]:
        shifted = {str(label): str(label + 1) for label in range(self.classes)}
        for number, label, text in super().rows(notes):
            if label not in shifted:
                raise InputError(
                    f"{self.place(number)}: the label '{label}' is not among 0-{self.classes - 1}"
                )
            yield number, shifted[label], text


def needs_download(task: TaskSpec, folder: Path, data: Path | None) -> bool:
    """Whether the task's rows come from the network, now or at some time before."""
    return data is None if task.zhang else bool(task.dataset) and not (folder / str(task.dataset)).is_dir()


def open_source(task: TaskSpec, split: Split, folder: Path, data: Path | None) -> Source:
    """`folder` holds the benchmark file; `data` is --data."""
    if task.generator:
        return Generated(task.generator, split)
    if task.zhang and task.classes:
        if data is None:
            return _download(task, split, task.classes)
        return ZhangFile(find_file(data, task.zhang, split), task.classes)
    name = (task.train or "train") if split == "train" else str(task.test)
    if not task.dataset:
        path = folder / Path(name.replace("\\", "/")).expanduser()
        return TableFile(path, task.text, str(task.label), task.encoding)
    dataset = task.dataset if needs_download(task, folder, data) else folder / task.dataset
    try:
        path = HubSplit(dataset, name, task.config, task.revision, class_names=True).fetch()
    except OSError as error:
        raise InputError(f"cannot load the data set of task '{task.name}' ({error})") from error
    return TableFile(path, task.text, str(task.label))


def _download(task: TaskSpec, split: Split, classes: int) -> Source:
    def hub(copy: HubCopy) -> HubSplit:
        return HubSplit(copy.dataset, split, None, copy.revision, class_names=False)

    def is_cached(origin: Archive | HubCopy) -> bool:
        return has_archive(origin) if isinstance(origin, Archive) else hub(origin).is_cached()

    origins = sorted(task.downloads, key=is_cached, reverse=True)
    reason = "it has no public source"
    for origin in origins:
        try:
            if isinstance(origin, Archive):
                return ZhangFile(unpack(fetch_archive(origin)) / f"{split}.csv", classes)
            return HubCopyFile(hub(origin).fetch(), origin.text, "label", classes=classes)
        except OSError as error:
            reason = str(error)
            if origin is not origins[-1]:
                warn(f"{reason}; trying the next source")
    raise InputError(
        f"cannot download {task.title or task.name} ({reason}).\n"
        f"Pass --data DIR, a folder that holds {task.zhang} in Zhang's CSV layout, "
        "or try the synthetic --benchmark demo."
    )
