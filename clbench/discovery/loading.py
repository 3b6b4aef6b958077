"""Importing a method's file, in a process that has imported no other."""

import importlib
import importlib.util
import sys
import sysconfig
import types
from dataclasses import replace
from pathlib import Path
from typing import Any

from clbench.discovery.code import BUILT_IN_FOLDERS, MethodFile, code_hash, short_path
from clbench.discovery.method import Method

_PACKAGE = "_clbench_methods"
_LIBRARY_FOLDERS = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
# Where modules were looked for before any method was imported.
_usual_folders: set[str] = set()


def import_source(source: MethodFile) -> types.ModuleType:
    _usual_folders.update(sys.path, sys.path_importer_cache)
    importlib.invalidate_caches()
    if source.entry_point:
        return importlib.import_module(source.entry_point.partition(":")[0])
    if source.root != BUILT_IN_FOLDERS["clbench.baselines"]:
        sys.path.insert(0, str(source.root))
    # Inside a package of its own, a file may have any name and use relative imports.
    package = sys.modules[_PACKAGE] = types.ModuleType(_PACKAGE)
    package.__path__ = [str(source.root)]
    spec = importlib.util.spec_from_file_location(
        f"{_PACKAGE}.{source.path.stem.replace('.', '_')}", source.path
    )
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled here: a cached .pyc is trusted to the second, and an edit can be quicker.
    exec(compile(source.path.read_bytes(), source.path, "exec"), vars(module))
    return module


def with_added_roots(source: MethodFile) -> MethodFile:
    """After its import: the source with the folders on a changed sys.path in which it has helpers."""
    # The cache also has those that were taken off the path again.
    searched = {*sys.path, *sys.path_importer_cache} - _usual_folders
    folders = {Path(folder).resolve() for folder in searched if Path(folder).is_dir()} - {source.root}
    roots = [
        folder
        for folder in sorted(folders)
        if not any(map(folder.is_relative_to, _LIBRARY_FOLDERS)) and not _is_a_loaded_package(folder)
    ]
    if not roots:
        return source
    added = replace(source, added_roots=tuple(roots)).read().keys() - source.read().keys()
    return replace(
        source, added_roots=tuple(root for root in roots if any(path.is_relative_to(root) for path in added))
    )


def _is_a_loaded_package(folder: Path) -> bool:
    packages = [module for name, module in sys.modules.items() if name.rpartition(".")[2] == folder.name]
    places = [Path(place).resolve() for module in packages for place in getattr(module, "__path__", ())]
    return str(folder) not in sys.path and folder in places


def unhashed_helpers(source: MethodFile) -> list[str]:
    """After a run: warnings about helpers that were found only while it trained."""
    late = with_added_roots(replace(source, added_roots=()))
    return [
        f"editing {path.name} would not retrain it, since sys.path leads there only during training; "
        "change sys.path at the top of the method's file"
        for path in (sorted(late.read().keys() - source.read().keys()) if late.added_roots else [])
    ]


def load_method(method: Method) -> Any:
    """The method's class."""
    if code_hash(method.source.read()) != method.code:
        raise RuntimeError(
            f"{short_path(method.source.path)} or a helper was edited during the sweep; run it again"
        )
    return getattr(import_source(method.source), method.class_name)
