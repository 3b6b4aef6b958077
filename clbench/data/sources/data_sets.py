"""The splits of a `dataset`, read by the same readers as any other file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from clbench.data.readers.class_folders import holds_class_folders
from clbench.data.readers.combined import Sliced, join
from clbench.data.readers.layout import Layout
from clbench.data.readers.rows import Source, find_columns, fold
from clbench.data.readers.scan import scan
from clbench.data.readers.table_file import TableFile, format_of
from clbench.data.sources.hub import HubSplit, Listing
from clbench.data.sources.local_files import layout_for, open_path
from clbench.data.task_spec import Split, TaskSpec
from clbench.support.errors import InputError


def local_data_set(task: TaskSpec, folder: Path) -> Path | None:
    path = folder / Path(str(task.dataset).replace("\\", "/")).expanduser()
    return path if path.is_dir() or (path.is_file() and format_of(path.name)) else None


def open_data_set(task: TaskSpec, split: Split, folder: Path) -> Source:
    """The split's name may be written as `datasets` allows, such as train[:80%] or train+validation."""
    dataset = local_data_set(task, folder) or str(task.dataset)
    wanted = task.source_name(split)
    parts = []
    for term in map(str.strip, wanted.split("+")):
        name = term.partition("[")[0]
        try:
            whole = _open_split(task, split, dataset, name)
        except OSError as error:
            raise InputError(f"cannot load the data set of {task.subject} ({error})") from error
        parts.append(whole if name == term else _sliced(whole, term, name, task))
    return join(f"{dataset}, split {wanted}", parts)


def _open_split(task: TaskSpec, split: Split, dataset: str | Path, name: str) -> Source:
    if isinstance(dataset, Path):
        if dataset.is_file():
            return TableFile(dataset, replace(layout_for(task, split, dataset), keys=(name,)))
        if holds_class_folders(dataset / name):
            return open_path(task, split, dataset / name)
        if name == "train" and holds_class_folders(dataset):
            return open_path(task, split, dataset)
    origin = HubSplit(dataset, name, task.config, task.revision)
    listing = origin.listing()
    files: list[Source] = [
        TableFile(
            Path(path), _by_card(layout_for(task, split, Path(shown)), listing, origin.name), shown, kind
        )
        for path, shown, kind in listing["files"]
    ]
    return join(origin.name, files)


def _by_card(layout: Layout, listing: Listing, name: str) -> Layout:
    options = listing["options"]
    classes = {fold(column): names for column, names in listing["classes"].items()}
    changes: dict[str, Any] = {
        "declared": {
            index: classes[fold(column)]
            for index, column in enumerate(layout.columns)
            if isinstance(column, str) and fold(column) in classes
        },
        "encoding": layout.encoding or options.get("encoding"),
        "delimiter": layout.delimiter or options.get("delimiter") or options.get("sep"),
    }
    if len(changes["delimiter"] or "") > 1:
        raise InputError(f'{name}: its card gives no single character as delimiter; set delimiter = "..."')
    if "field" in options:
        changes["keys"] = (options["field"],)
    if header := options.get("column_names") or options.get("names"):
        for key in ("text", "label"):
            changes[key] = tuple(index + 1 for index in find_columns(header, getattr(layout, key), name))
        changes["header"] = bool(layout.header)
    return replace(layout, **changes)


def _sliced(whole: Source, term: str, name: str, task: TaskSpec) -> Source:
    from datasets import ReadInstruction

    count = len(scan(whole, task.label_rules("test")).codes)
    try:
        (part,) = ReadInstruction.from_spec(term).to_absolute({name: count})
    except ValueError as error:
        raise InputError(f"{task.subject} has the split '{term}', which cannot be read ({error})") from error
    return Sliced(
        f"{whole.name}{term.removeprefix(name)}",
        whole,
        range(part.from_ or 0, count if part.to is None else part.to),
    )
