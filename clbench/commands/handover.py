"""What a co-author needs beside published runs to train them again: code, benchmark file and a README."""

import shlex
from pathlib import Path

import tomlkit

from clbench.data.spec import BUILT_IN, benchmark_path, load_benchmark
from clbench.data.task_spec import SPLITS
from clbench.discovery.code import BUILT_IN_FOLDERS, MethodFile, short_path
from clbench.discovery.groups import is_built_in
from clbench.discovery.inputs import ABSENT
from clbench.planning.experiment import Experiment
from clbench.planning.request import DEFAULT_BENCHMARK
from clbench.planning.spaces import SEARCH_FILE, space_files
from clbench.records.record import Record
from clbench.records.store import Store
from clbench.records.toml_files import read_toml
from clbench.reports.tables.formats import markdown_text
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import write_files, write_text

# Not "methods", which clbench would import unasked for anyone who works inside the folder.
CODE_FOLDER = "code"
_BENCHMARK_FOLDER = "benchmark"
_WRITTEN_BY_US = "<!-- Written by `clbench publish`. -->"
_LIBRARIES = ("torch", "transformers", "avalanche-lib", "numpy")


def files_to_hand_over(experiment: Experiment, records: list[Record]) -> dict[Path, bytes]:
    """By their places in the board's folder."""
    catalog, names = experiment.catalog, {record.method.name for record in records}
    methods = [method for method in catalog.methods.values() if method.name in names]
    sources = [metric.source for metric in catalog.metrics]
    sources += [method.source for method in methods if not method.is_built_in]
    read = {name for record in records for name in record.inputs if name.startswith("file:")}
    files: dict[Path, bytes] = {}
    for source in (source for source in sources if not source.entry_point):
        for path in _files_of(source, read):
            place, content = CODE_FOLDER / path.relative_to(source.root), path.read_bytes()
            if files.setdefault(place, content) != content:
                raise InputError(f"two methods' folders each hold a {path.name}; rename {short_path(path)}")
    spaces: dict[str, dict[str, object]] = {}
    for method in methods:
        # A built-in's first file ships with clbench.
        for path in space_files(method, experiment.request.methods_dirs)[method.is_built_in :]:
            if path.is_file() and (table := read_toml(path).get(method.name)):
                spaces.setdefault(method.name, {}).update(table)
    shipped = {
        name for name in spaces if catalog.methods[name].is_built_in and _is_shipped_space(name, spaces[name])
    }
    if spaces := {name: table for name, table in spaces.items() if name not in shipped}:
        files[Path(CODE_FOLDER, SEARCH_FILE)] = tomlkit.dumps(spaces).encode()
    if (path := benchmark_path(experiment.request.benchmark or DEFAULT_BENCHMARK)).parent != BUILT_IN:
        files[Path(_BENCHMARK_FOLDER, path.name)] = path.read_bytes()
    return files


def _is_shipped_space(name: str, table: dict[str, object]) -> bool:
    """In a checkout, the user's methods/ is the built-in one."""
    return read_toml(BUILT_IN_FOLDERS["clbench.methods"] / SEARCH_FILE).get(name) == table


def _files_of(source: MethodFile, read: set[str]) -> list[Path]:
    """Its code, and what runs have read in its folder. A hidden file may hold a secret, and stays."""
    inputs = [(source.root / name.removeprefix("file:")).resolve() for name in sorted(read)]
    return [
        path
        for path in [*source.read(), *inputs]
        if path.is_file()
        and path.is_relative_to(source.root)
        and not is_built_in(path)
        and not any(part.startswith(".") for part in path.relative_to(source.root).parts)
    ]


def hand_over(files: dict[Path, bytes], root: Path, store: Store) -> None:
    search = Path(CODE_FOLDER, SEARCH_FILE)
    if search in files and (store.folder / search).exists():
        # Methods that were published earlier keep theirs.
        files[search] = tomlkit.dumps(
            read_toml(store.folder / search) | tomlkit.loads(files[search]).unwrap()
        ).encode()
    write_files(store.folder, files)
    if files:
        say(f"Copied to {store.folder}: {', '.join(map(str, files))}")
    readme = root / "README.md"
    if readme.exists() and not readme.read_bytes().startswith(_WRITTEN_BY_US.encode()):
        readme = root / "README-clbench.md"
    introduction = (
        f"{_WRITTEN_BY_US}\n# Published runs\n\nEach board has its runs and a report. Its command, "
        "typed in this folder, trains them again and fails if a number has moved. `--methods`, `--orders` "
        "and `--seeds` narrow it.\n"
    )
    write_text(readme, "\n".join([introduction, *(_section(root, one) for one in Store.all_under(root))]))


def _section(root: Path, store: Store) -> str:
    records, board = store.load(), store.folder.relative_to(root)
    name, newest = records[-1].benchmark.name, records[-1].environment
    own_file = next(
        iter(
            sorted((store.folder / _BENCHMARK_FOLDER).glob("*.toml"), key=lambda path: -path.stat().st_mtime)
        ),
        None,
    )
    command = ["clbench", "check", "--against", ".", "--profile", board.name, "--benchmark"]
    command.append(own_file.relative_to(root).as_posix() if own_file else name)
    reports = [
        f"[{path.name}]({board.as_posix()}/{path.name})" for path in sorted(store.folder.glob("report*.md"))
    ]
    versions = ", ".join(
        f"{key} {newest[key]}" for key in ("clbench", "python", *_LIBRARIES) if key in newest
    )
    facts = [f"The tables are in {' and '.join(reports)}. The newest run had {versions}."]
    if (store.folder / CODE_FOLDER).is_dir():
        command += ["--methods-dir", (board / CODE_FOLDER).as_posix()]
        facts.append(f"The command runs the code in `{board / CODE_FOLDER}`, so read that first.")
    if own_file:
        facts += _data_files(own_file, board)
    elif records[-1].data.origin == "local":
        command += ["--data", "DIR"]
        facts.append("DIR must hold the data that the runs had, which is not included.")
    if records[-1].data.origin == "public":
        facts.append("The command downloads the data, unless `--data DIR` holds it.")
    if needs := _other_inputs(store, records):
        facts.append(
            f"The methods also read these, which are not included: {markdown_text(', '.join(needs))}."
        )
    return (
        f"## {markdown_text(name)}, {board.name}\n\n{' '.join(facts)}\n\n```sh\n{shlex.join(command)}\n```\n"
    )


def _data_files(path: Path, board: Path) -> list[str]:
    tasks = [task for task in load_benchmark(path).tasks if not (task.folder or task.dataset)]
    names = dict.fromkeys(name for task in tasks for split in SPLITS if (name := task.source_name(split)))
    where = board / _BENCHMARK_FOLDER
    return (
        [f"The data is not included; put {markdown_text(', '.join(names))} into `{where}`."] if names else []
    )


def _other_inputs(store: Store, records: list[Record]) -> list[str]:
    inputs = {name: value for record in records for name, value in record.inputs.items() if value != ABSENT}
    return [
        name
        for name in sorted(inputs)
        if not (
            name.startswith("file:") and (store.folder / CODE_FOLDER / name.removeprefix("file:")).exists()
        )
    ]
