"""Reading the methods out of one file. Runs in a worker."""

import difflib
import inspect
import traceback
import typing
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from clbench.discovery.code import MethodFile, code_hash
from clbench.discovery.loading import import_source
from clbench.discovery.method import Method, is_settable, parse_option
from clbench.discovery.metrics import metrics_in
from clbench.discovery.observing import Observer
from clbench.records.settings import EXPERIMENT_KEYS, FULL_SIZE, MemorySize
from clbench.support.errors import InputError
from clbench.training.method.declarations import KEYWORDS, declared_settings
from clbench.training.method.meta import MetaStrategy, adapts_more_than_the_head
from clbench.training.method.plugin_rules import check_own_hooks
from clbench.training.method.strategy import Strategy
from clbench.training.state import HARNESS_ATTRIBUTES

_RESERVED = HARNESS_ATTRIBUTES | set(dir(MetaStrategy))


def describe(source: MethodFile) -> dict[str, Any]:
    """The file's methods as JSON, or where and why it fails, and what importing it has read."""
    observer = Observer(source)
    with observer.observing():
        found = _describe(source)
    return found | {"inputs": observer.inputs()}


def _describe(source: MethodFile) -> dict[str, Any]:
    files = [source.path]
    line = 1
    try:
        files = list(trees := source.read())
        module = import_source(source)
        wanted = (source.entry_point or "").partition(":")[2]
        found = {wanted: getattr(module, wanted)} if wanted else vars(module)
        classes = {
            key: value
            for key, value in found.items()
            if isinstance(value, type)
            and issubclass(value, Strategy)
            and (wanted or value.__module__ == module.__name__)
        }
        methods, unnamed = {}, []
        for key, method in classes.items():
            line = next(
                (node.lineno for node in trees[source.path].body if getattr(node, "name", "") == key), 1
            )
            if "name" in vars(method):
                methods[method] = describe_class(
                    method, method.name, key, source, code_hash(trees)
                ).model_dump(mode="json")
            elif not any(other is not method and issubclass(other, method) for other in classes.values()):
                unnamed.append([line, key])
        metrics = [metric.model_dump(mode="json") for metric in metrics_in(module, source)]
        return {"methods": list(methods.values()), "unnamed": unnamed, "metrics": metrics}
    except BaseException as error:  # A script may call sys.exit() as it is imported.
        return {"methods": [], "problem": locate(error, files, line)}


def locate(error: BaseException, files: list[Path], line: int) -> list[Any]:
    """The file, line and cause of an error: its innermost place in the method's own code."""
    if isinstance(error, SyntaxError) and error.filename:
        return [error.filename, error.lineno, f"SyntaxError: {error.msg}"]
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    place = next((place for place in reversed(places) if Path(place[0]) in files), (str(files[0]), line))
    return [*place, str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"]


def describe_class(
    method: type[Strategy], name: str, class_name: str, source: MethodFile, code: str
) -> Method:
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
    check_own_hooks(method)
    _refuse_misspelt_overrides(method)
    schemas = _schemas(method)
    described = Method(
        name=name,
        label=vars(method).get("label") or name,
        code=code,
        continual=method.continual,
        episodic=issubclass(method, MetaStrategy),
        defaults={key: getattr(method, key) for key in schemas},
        source=source,
        class_name=class_name,
        summary=inspect.cleandoc(method.__doc__ or "").partition("\n")[0],
        sparse_replay=method.sparse_replay,
        adapts_encoder=issubclass(method, MetaStrategy) and adapts_more_than_the_head(method),
        needs_fine_tuning=method.needs_fine_tuning,
        # Telling it the task, or serving a task again, takes boundaries too.
        needs_boundaries=method.needs_boundaries
        or method.uses_task_identity
        or getattr(method, "epochs", 1) > 1,
        uses_task_identity=method.is_told_the_task("classes"),
        uses_task_identity_in_words=method.is_told_the_task("words"),
        needs_class_scores=method.needs_class_scores
        or issubclass(method, MetaStrategy)
        or not method.trains_encoder,
        order_free=method.order_free,
        trains_encoder=method.trains_encoder,
        trains_all_classes=method.trains_all_classes,
        resumable=method.resumable,
        uses_lr=method.uses_lr,
        settings=declared_settings(method),
        schemas=schemas,
    )
    defaults = {key: parse_option(described, key, value) for key, value in described.defaults.items()}
    return described.model_copy(update={"defaults": defaults})


def _refuse_misspelt_overrides(method: type[Strategy]) -> None:
    own = {key for owner in method.__mro__ if owner not in MetaStrategy.__mro__ for key in vars(owner)}
    inherited = {key for owner in (Strategy, MetaStrategy) for key in vars(owner) if key[0] != "_"} - own
    for key in sorted(own - _RESERVED):
        close = difflib.get_close_matches(key, inherited, n=1, cutoff=0.9)
        if close and key[0] != "_" and callable(getattr(method, key)):
            raise InputError(
                f"{method.__name__}.{key} would never be called. Did you mean {close[0]}? "
                f"If not, name it _{key}."
            )
    if not issubclass(method, MetaStrategy) and (
        episodic := own & {"queries_memory", "read_query", "inner_weights"}
    ):
        raise InputError(f"{method.__name__}.{min(episodic)} would never be called: subclass MetaStrategy")


def _schemas(method: type[Strategy]) -> dict[str, dict[str, Any]]:
    hints: dict[str, Any] = {"memory_size": MemorySize} if hasattr(method, "memory_size") else {}
    for owner in reversed(method.__mro__):
        if owner not in MetaStrategy.__mro__:
            hints |= inspect.get_annotations(owner, eval_str=True)
    for key in (*EXPERIMENT_KEYS, FULL_SIZE):
        if hasattr(method, key):
            raise InputError(
                f"'{key}' is a setting of the whole experiment, so {method.__name__}.{key} would have no "
                f"effect: rename it, or use --set {key}=..."
            )
    schemas = {}
    for key, hint in hints.items():
        is_field = hasattr(method, key) and typing.ClassVar not in (hint, typing.get_origin(hint))
        if not is_field or key.startswith("_") or key in ("name", "label", *KEYWORDS):
            continue
        try:
            schema = TypeAdapter(hint).json_schema()
        except PydanticUserError:
            continue
        if is_settable(schema) and "$defs" not in schema:
            if key in _RESERVED:
                raise InputError(f"'{key}' cannot be a setting: every Strategy has an attribute of that name")
            schemas[key] = schema
    return schemas
