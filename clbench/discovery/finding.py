"""Finding every method. A file is imported, in a worker, only when it or what it reads has changed."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from clbench.discovery.code import BUILT_IN_FOLDERS, MethodFile, short_path
from clbench.discovery.groups import EXTRA_METHODS, expand_names, in_table_order
from clbench.discovery.inputs import changed_under
from clbench.discovery.method import Method
from clbench.discovery.metrics import OwnMetric
from clbench.support.errors import InputError, unknown
from clbench.support.files import (
    cache_file,
    digest,
    file_hash,
    read_cached,
    read_checked,
    write_checked,
)

ENTRY_POINT_GROUP = "clbench.methods"
# Runs `describe.describe` in another process.
Describer = Callable[[MethodFile], dict[str, Any]]
_PACKAGE = Path(__file__).parents[1]
# What a description depends on, besides the method's own files.
_DESCRIBERS = [
    *sorted(_PACKAGE.glob("discovery/*.py")),
    *sorted(_PACKAGE.glob("training/method/*.py")),
    _PACKAGE / "records/settings.py",
]


@dataclass
class Catalog:
    methods: dict[str, Method] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    # For each name that two methods claim, the message.
    clashes: dict[str, str] = field(default_factory=dict)
    # A note for each built-in method that a user's has replaced.
    replacements: list[str] = field(default_factory=list)
    metrics: list[OwnMetric] = field(default_factory=list)

    def select(self, names: str | Sequence[str] | None) -> list[Method]:
        """None chooses all but the extra methods."""
        if names is None:
            names = [
                name for name, one in self.methods.items() if not (one.is_built_in and name in EXTRA_METHODS)
            ]
        chosen = expand_names(names, self.methods)
        for name in chosen:
            if name in self.clashes:
                raise InputError(self.clashes[name])
            if name not in self.methods:
                error = unknown("method", name, [*self.methods, "paper", "all"])
                raise InputError(f"{error} It may be in a skipped file.") if self.problems else error
        return [self.methods[name] for name in chosen]

    def _add(self, method: Method) -> None:
        if (other := self.methods.setdefault(method.name, method)) is method:
            return
        first, second = other.source.path, method.source.path
        # An installed clbench, used inside a checkout, meets its own methods a second time.
        is_copy = other.is_built_in and (first.name, other.code) == (second.name, method.code)
        if other.class_name == method.class_name and (is_copy or first == second):
            return
        if other.is_built_in != method.is_built_in:
            own = self.methods[method.name] = method if other.is_built_in else other
            self.replacements.append(
                f"'{own.name}' is your method in {short_path(own.source.path)}, not the built-in one. "
                "Rename yours to use both."
            )
        else:
            self.clashes[method.name] = (
                f"two methods are named '{method.name}': in {short_path(first)} and in {short_path(second)}"
            )


def discover(folders: Sequence[Path], describe: Describer, retry_broken: bool = True) -> Catalog:
    catalog = Catalog()
    helpers: set[Path] = set()
    unnamed: list[tuple[Path, int, str]] = []
    for source in _folder_sources(folders) + _entry_point_sources(catalog.problems):
        try:
            files = list(source.read())
            found = _description(source, files, describe, retry_broken)
        except SyntaxError as error:
            found = {
                "problem": [error.filename or source.path, error.lineno or 1, f"SyntaxError: {error.msg}"]
            }
        except (OSError, ValueError) as error:
            found = {"problem": [source.path, 1, str(error)]}
        if "problem" in found:
            path, line, cause = found["problem"]
            catalog.problems.append(
                f"{short_path(source.path)} is skipped: {short_path(path)}, line {line}: {cause}"
            )
            continue
        helpers.update(files[1:])
        unnamed += [(source.path, line, name) for line, name in found["unnamed"]]
        catalog.metrics += map(OwnMetric.model_validate, found["metrics"])
        for method in found["methods"]:
            catalog._add(Method.model_validate(method))
    catalog.problems += [
        f'{short_path(path)}, line {line}: {name} is skipped until it has a line name = "..."'
        for path, line, name in unnamed
        if path not in helpers
    ]
    catalog.methods = in_table_order(catalog.methods)
    return catalog


@cache
def _describers_hash() -> str:
    return digest([file_hash(path) for path in _DESCRIBERS])


def _description(
    source: MethodFile, files: list[Path], describe: Describer, retry_broken: bool
) -> dict[str, Any]:
    contents = [*map(file_hash, files), _describers_hash()]
    path = cache_file("methods", [str(source), contents])
    found = read_cached(path, read_checked)
    # A broken file may have been mended from outside, by installing what it imports.
    if (
        found is None
        or ("problem" in found and retry_broken)
        or changed_under(found.get("inputs", {}), source.root)
    ):
        found = describe(source)
        write_checked(path, found)
    return dict(found)


def _folder_sources(folders: Sequence[Path]) -> list[MethodFile]:
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"the methods folder {folder} does not exist")
    roots = dict.fromkeys(
        folder.resolve() for folder in [*BUILT_IN_FOLDERS.values(), Path("methods"), *folders]
    )
    return [
        MethodFile(path, root)
        for root in roots
        for path in sorted(root.glob("*.py"))
        if not path.name.startswith(("_", "."))
    ]


def _entry_point_sources(problems: list[str]) -> list[MethodFile]:
    sources = []
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        top, *inner = entry.module.split(".")
        # Only the top package is looked up: finding a submodule would import its parents.
        spec = importlib.util.find_spec(top)
        places = (spec.submodule_search_locations or [str(spec.origin)]) if spec else []
        root = Path(str(next(iter(places), ""))).parent
        module = root.joinpath(top, *inner)
        path = next(
            (path for path in (module / "__init__.py", module.with_suffix(".py")) if path.is_file()), None
        )
        if spec and path:
            sources.append(MethodFile(path, root, entry.module + (f":{entry.attr}" if entry.attr else "")))
        else:
            problems.append(f"the entry point {entry.name} is skipped: there is no module {entry.module}")
    return sources
