"""Importing a method's file. Runs in a worker."""

import importlib
import importlib.util
import sys
import types
from pathlib import Path
from typing import Any

from clbench.discovery.code import BUILT_IN_FOLDERS, Source, code_hash, short_path
from clbench.discovery.method import Method

_PACKAGE = "_clbench_methods"

_folder: Path | None = None
_files: set[str] = set()
_library_modules: set[str] = set()


def import_source(source: Source, files: list[Path]) -> types.ModuleType:
    """Imports a dropped-in file and its helpers afresh, so that no variable outlives a run."""
    global _folder, _files
    for name in _own_modules():
        del sys.modules[name]
    if _folder is not None and str(_folder) in sys.path:
        sys.path.remove(str(_folder))
    _files, _folder = set(map(str, files)), None
    _library_modules.difference_update([name for name in _library_modules if name.startswith("clbench.")])
    importlib.invalidate_caches()
    if source.entry_point:
        return importlib.import_module(source.entry_point.partition(":")[0])
    if source.root != BUILT_IN_FOLDERS["clbench.baselines"]:
        _folder = source.root
        sys.path.insert(0, str(_folder))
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


def _own_modules() -> list[str]:
    """The loaded modules that come from the last method's files."""
    own = []
    for name in sys.modules.keys() - _library_modules:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if name.startswith(_PACKAGE) or file in _files:
            own.append(name)
        else:
            _library_modules.add(name)
    return own


def load_method(method: Method) -> tuple[Any, list[types.ModuleType]]:
    """The method's class, and the modules that hold its code."""
    trees = method.source.read()
    if code_hash(trees) != method.code:
        raise RuntimeError(
            f"{short_path(method.source.path)} or a helper was edited during the sweep; run it again"
        )
    module = import_source(method.source, list(trees))
    return getattr(module, method.class_name), [sys.modules[name] for name in sorted(_own_modules())]
