"""Importing a method's file, in a process that has imported no other."""

import importlib
import importlib.util
import sys
import types
from typing import Any

from clbench.discovery.code import BUILT_IN_FOLDERS, MethodFile, code_hash, short_path
from clbench.discovery.method import Method

_PACKAGE = "_clbench_methods"


def import_source(source: MethodFile) -> types.ModuleType:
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


def load_method(method: Method) -> Any:
    """The method's class."""
    if code_hash(method.source.read()) != method.code:
        raise RuntimeError(
            f"{short_path(method.source.path)} or a helper was edited during the sweep; run it again"
        )
    return getattr(import_source(method.source), method.class_name)
