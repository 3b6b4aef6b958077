"""Reading the methods out of one file. Runs in a worker."""

import ast
import difflib
import inspect
import traceback
import typing
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import PydanticUserError, TypeAdapter

from clbench.discovery.code import Source, attributes_read, code_hash
from clbench.discovery.groups import is_extra
from clbench.discovery.loading import import_source, with_added_roots
from clbench.discovery.method import Method, is_settable, parse_option
from clbench.models.classifier import Classifier
from clbench.records.settings import (
    FULL_SIZE,
    LATER_DEFAULTS,
    PROFILES,
    VARIANT_KEYS,
    MemorySize,
    Settings,
    make_settings,
)
from clbench.support.errors import InputError
from clbench.support.files import file_hash
from clbench.training.declarations import HOOK_NAMES, KEYWORDS, declared, has_hook
from clbench.training.meta import MetaStrategy
from clbench.training.plugin_rules import hooks_of
from clbench.training.strategy import Strategy


def describe(source: Source) -> dict[str, Any]:
    """The file's methods as JSON, or where and why it fails."""
    files = [source.path]
    line = 1
    try:
        files = list(source.read())
        module = import_source(source)
        source = with_added_roots(source)
        trees = source.read()
        files = list(trees)
        wanted = (source.entry_point or "").partition(":")[2]
        found = {wanted: getattr(module, wanted)} if wanted else vars(module)
        classes = {
            key: value
            for key, value in found.items()
            if isinstance(value, type)
            and issubclass(value, Strategy)
            and (wanted or value.__module__ == module.__name__)
        }
        methods, unnamed, notes = {}, [], []
        for key, method in classes.items():
            line = next(
                (node.lineno for node in trees[source.path].body if getattr(node, "name", "") == key), 1
            )
            if "name" in vars(method):
                methods[method] = _method(method, key, source, trees).model_dump(mode="json")
                notes += _idle_names(method, attributes_read(trees))
            elif not any(other is not method and issubclass(other, method) for other in classes.values()):
                unnamed.append([line, key])
        return {
            "methods": list(methods.values()),
            "unnamed": unnamed,
            "notes": notes,
            "files": {str(path): file_hash(path) for path in files},
        }
    except BaseException as error:  # A script may call sys.exit() as it is imported.
        return {"methods": [], "problem": locate(error, files, line)}


def locate(error: BaseException, files: list[Path], line: int) -> list[Any]:
    """The file, line and cause of an error: its innermost place in the method's own code."""
    if isinstance(error, SyntaxError) and error.filename:
        return [error.filename, error.lineno, f"SyntaxError: {error.msg}"]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    place = next((place for place in reversed(places) if Path(place[0]) in files), (str(files[0]), line))
    return [*place, str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"]


def _method(method: type[Strategy], class_name: str, source: Source, trees: dict[Path, ast.Module]) -> Method:
    name = method.name
    if (
        not isinstance(name, str)
        or not name
        or name != name.strip()
        or "," in name
        or name in ("all", "paper")
    ):
        raise InputError(
            f"{name!r} cannot be a method's name: it must be text without commas, not 'all' or 'paper'"
        )
    if hooks := hooks_of(method):
        raise InputError(
            f"{class_name}.{hooks[0]} would never be called: put it on a plugin in make_plugins()"
        )
    _refuse_misspelt_overrides(method)
    schemas = _schemas(method)
    described = Method(
        name=name,
        label=vars(method).get("label") or name,
        code=code_hash(trees),
        continual=method.continual,
        episodic=issubclass(method, MetaStrategy),
        defaults={key: getattr(method, key) for key in schemas},
        source=source,
        class_name=class_name,
        summary=inspect.cleandoc(method.__doc__ or "").partition("\n")[0],
        sparse_replay=method.sparse_replay,
        adapts_encoder=issubclass(method, MetaStrategy)
        and (method.adapts != "head" or has_hook(method, "inner_weights")),
        is_extra=is_extra(name, source.path),
        rates=_rates(method, attributes_read(trees)),
        **declared(method)._asdict(),
        schemas=schemas,
    )
    defaults = {key: parse_option(described, key, value) for key, value in described.defaults.items()}
    return described.model_copy(update={"defaults": defaults})


def _idle_names(method: type[Strategy], read: set[str]) -> list[str]:
    """Names that are the method's own, look like the harness's, and that its code never uses."""
    advice = {key: f"use the setting {key}" for key in LATER_DEFAULTS}
    advice |= {key: f"write `class {method.__name__}(Strategy, {key}=...)`" for key in KEYWORDS}
    advice |= {key: "mark it with @clbench.hook" for key in HOOK_NAMES if not has_hook(method, key)}
    return [
        f"{method.__name__}.{key} has no effect; to tell the harness, {text}"
        for key, text in advice.items()
        if hasattr(method, key) and key not in read
    ]


def _rates(method: type[Strategy], read: set[str]) -> list[str]:
    has_adam = method.build_optimizer is Strategy.build_optimizer or "build_optimizer" in read
    steps = method.training_step is Strategy.training_step or read & {
        "training_step",
        "optimizer",
        "optimizer_step",
    }
    uses = {"lr": (has_adam and steps) or "lr" in read, "inner_lr": issubclass(method, MetaStrategy)}
    return [rate for rate, is_used in uses.items() if is_used]


def _refuse_misspelt_overrides(method: type[Strategy]) -> None:
    own = {key for owner in method.__mro__ if owner not in MetaStrategy.__mro__ for key in vars(owner)}
    inherited = {key for owner in (Strategy, MetaStrategy) for key in vars(owner) if key[0] != "_"} - own
    for key in sorted(own - _reserved()):
        close = difflib.get_close_matches(key, inherited, n=1, cutoff=0.9)
        if close and key[0] != "_" and callable(getattr(method, key)):
            raise InputError(
                f"{method.__name__}.{key} would never be called. Did you mean {close[0]}? "
                f"If not, name it _{key}."
            )
    if not issubclass(method, MetaStrategy) and (episodic := own & {"queries_memory", "read_query"}):
        raise InputError(f"{method.__name__}.{min(episodic)} would never be called: subclass MetaStrategy")


def _schemas(method: type[Strategy]) -> dict[str, dict[str, Any]]:
    hints: dict[str, Any] = {"memory_size": MemorySize} if hasattr(method, "memory_size") else {}
    for owner in reversed(method.__mro__):
        if owner not in MetaStrategy.__mro__:
            hints |= inspect.get_annotations(owner, eval_str=True)
    for key in (*Settings.model_fields, FULL_SIZE):
        # A method may be older than a setting, and then its own name wins.
        if hasattr(method, key) and key not in LATER_DEFAULTS:
            raise InputError(
                f"'{key}' is a setting of the harness, so {method.__name__}.{key} would have no effect: "
                + (
                    f"give it in the class line, as in `class {method.__name__}(Strategy, {key}=...)`"
                    if key in VARIANT_KEYS
                    else f"rename it, or use --set {key}=..."
                )
            )
    schemas = {}
    for key, hint in hints.items():
        is_field = hasattr(method, key) and typing.ClassVar not in (hint, typing.get_origin(hint))
        if not is_field or key.startswith("_") or key in _class_variables():
            continue
        try:
            schema = TypeAdapter(hint).json_schema()
        except PydanticUserError:
            continue
        if is_settable(schema) and "$defs" not in schema:
            if key in _reserved():
                raise InputError(f"'{key}' cannot be a setting: every Strategy has an attribute of that name")
            schemas[key] = schema
    return schemas


def _class_variables() -> set[str]:
    hints = Strategy.__annotations__ | MetaStrategy.__annotations__
    return {key for key, hint in hints.items() if typing.get_origin(hint) is typing.ClassVar}


@cache
def _reserved() -> set[str]:
    """The attributes of a strategy that adds nothing of its own."""
    settings = make_settings(PROFILES["quick"])
    model = Classifier(None, width=1, hidden_width=None, classes=2)
    return set(dir(MetaStrategy(model=model, settings=settings, options={}, device=torch.device("cpu"))))
