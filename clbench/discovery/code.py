"""A method's code: the files that it consists of, and a hash that ignores comments and layout."""

import ast
import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from clbench.support.files import digest

BUILT_IN_FOLDERS = {
    name: Path(import_module(name).__path__[0]).resolve() for name in ("clbench.baselines", "clbench.methods")
}


@dataclass(frozen=True)
class MethodFile:
    """A file that may define methods."""

    path: Path
    # Where its absolute imports find helpers.
    root: Path
    # For an entry point: `package.module` or `package.module:Class`.
    entry_point: str | None = None

    def read(self) -> dict[Path, ast.Module]:
        """This file, then every helper that it imports, directly or not. Raises SyntaxError or OSError."""
        trees: dict[Path, ast.Module] = {}
        waiting = [self.path]
        while waiting:
            if (path := waiting.pop()) not in trees:
                trees[path] = ast.parse(path.read_bytes(), str(path))
                waiting.extend(self._imported_files(path, trees[path]))
        return trees

    def _imported_files(self, path: Path, tree: ast.Module) -> Iterator[Path]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                names, level = [alias.name for alias in node.names], 0
            elif isinstance(node, ast.ImportFrom):
                names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
                level = node.level
            else:
                continue
            for name in names:
                yield from _files_along(path.parents[level - 1], name) if level else self._resolve(name)

    def _resolve(self, name: str) -> Iterator[Path]:
        for package, folder in BUILT_IN_FOLDERS.items():
            if name.startswith(f"{package}."):
                yield from _files_along(folder, name.removeprefix(f"{package}."))
        top = name.partition(".")[0]
        # Beside an installed package lie all the other libraries, which are not part of the method.
        if top != "clbench" and (not self.entry_point or top == self.entry_point.split(":")[0].split(".")[0]):
            yield from _files_along(self.root, name)


def _files_along(folder: Path, dotted: str) -> Iterator[Path]:
    for part in dotted.split("."):
        for candidate in (folder / part / "__init__.py", folder / f"{part}.py"):
            if candidate.is_file():
                yield candidate
                break
        folder /= part


def code_hash(trees: dict[Path, ast.Module]) -> str:
    main, *helpers = trees
    shapes = [_shape(trees[main]), sorted((path.stem, digest(_shape(trees[path]))) for path in helpers)]
    return digest(shapes)


def _shape(node: Any) -> Any:
    """Unlike ast.dump, the same on every Python version: fields that are empty are left out."""
    if isinstance(node, list):
        return [_shape(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Python 3.12 adds empty strings to some f-strings.
        return ["f", *(_shape(part) for part in node.values if getattr(part, "value", None) != "")]
    if isinstance(node, ast.AST):
        fields = {name: _shape(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, fields]
    return node


def _is_docstring(node: Any) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def short_path(path: Path | str) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
