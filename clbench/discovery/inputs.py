"""What a method has read besides its code: files, modules and variables, each as a name and a hash.

A name holds no absolute path, and a hash gives no value away, so both may stand in a published record.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from clbench.discovery.code import code_hash
from clbench.discovery.method import Method
from clbench.records.record import MethodFacts
from clbench.support.files import (
    cache_file,
    cached_json,
    digest,
    file_hash,
    read_cached,
    read_checked,
    stamp,
)

ABSENT = "absent"
# So that trying out the values of a password would take long.
_HASHING_ROUNDS = 100_000


def changed_inputs(inputs: Mapping[str, str], method: MethodFacts | None) -> list[str]:
    """Nothing can be said of a method that is known only from its records."""
    return changed_under(inputs, method.source.root) if isinstance(method, Method) else []


def changed_under(inputs: Mapping[str, str], root: Path) -> list[str]:
    """The names of those that differ now, as a user would say them. `root` is the method's folder."""
    return [_plainly(name) for name, then in inputs.items() if _hash_now(name, root) != then]


def _plainly(name: str) -> str:
    kind, _, rest = name.partition(":")
    return f"the {kind} {rest}" if kind in ("variable", "module") else f"the file {Path(rest).name or rest}"


def _hash_now(name: str, root: Path) -> str | None:
    kind, _, rest = name.partition(":")
    if kind == "variable":
        return variable_hash(rest, os.environ.get(rest))
    if kind == "module":
        path = module_file(rest, sys.path)
    elif kind == "outside":
        place = read_cached(cache_file("places", rest), read_checked)
        path = place and Path(place)
    else:
        path = Path(rest) if kind == "working" else root / rest
    return content_hash(path) if path else None


def file_name(given: Path, root: Path) -> str:
    """Relative to the working folder if it was opened so, or else to the method's. Others are cached."""
    if not given.is_absolute():
        return f"working:{given.as_posix()}"
    path = Path(os.path.normpath(given))
    if path.is_relative_to(root.parent) and root.parent.name:
        return f"file:{os.path.relpath(path, root)}"
    name = f"{digest(str(path))}/{path.name}"
    cached_json("places", name, lambda: str(path))
    return f"outside:{name}"


def module_file(name: str, search_path: Sequence[str]) -> Path | None:
    """Found as an import would find it, but without running any package."""
    top, *inner = name.split(".")
    specs = (finder.find_spec(top, search_path if finder is PathFinder else None) for finder in sys.meta_path)
    if not (spec := next(filter(None, specs), None)):
        return None
    places = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    files = [file for place in places for file in (place / "__init__.py", place.with_suffix(".py"))]
    return next((file for file in files or [Path(spec.origin or "")] if file.is_file()), None)


@cache
def variable_hash(name: str, value: str | None) -> str:
    if value is None:
        return ABSENT
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(value), os.fsencode(name), _HASHING_ROUNDS).hex()[:16]


def content_hash(path: Path) -> str:
    """Of a folder, its list of names."""
    with suppress(OSError):
        if path.is_dir():
            return digest(sorted(one.name for one in path.iterdir() if not one.name.startswith((".", "__"))))
        if path.is_file():
            return _file_hash(path, *stamp(path))
    return ABSENT


@cache
def _file_hash(path: Path, *state: object) -> str:
    if path.suffix == ".py":
        with suppress(SyntaxError, ValueError):
            return code_hash({path: ast.parse(path.read_bytes())})
    return cached_json("inputs-of-methods", state, lambda: file_hash(path)[:16])
