"""What is known of a method without importing it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, ValidationError

from clbench.discovery.code import MethodFile
from clbench.discovery.groups import is_built_in
from clbench.records.record import MethodFacts
from clbench.support.errors import InputError, unknown

_TYPES: dict[str, Any] = {"integer": int, "number": float, "boolean": bool, "string": str, "null": None}
_BOUNDS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}


class Method(MethodFacts):
    source: MethodFile
    class_name: str
    summary: str
    sparse_replay: bool
    needs_fine_tuning: bool
    needs_boundaries: bool
    needs_class_scores: bool
    uses_task_identity_in_words: bool
    resumable: bool
    uses_lr: bool
    # Each setting's type, as JSON Schema.
    schemas: dict[str, dict[str, Any]]

    @property
    def rates(self) -> list[str]:
        """Those that `clbench tune` searches unasked."""
        return [rate for rate, is_used in {"lr": self.uses_lr, "inner_lr": self.episodic}.items() if is_used]

    @property
    def is_built_in(self) -> bool:
        return is_built_in(self.source.path)

    def in_words(self) -> Self:
        """As it is where answers are words."""
        return self.model_copy(update={"uses_task_identity": self.uses_task_identity_in_words})

    def facts(self) -> MethodFacts:
        return MethodFacts(**{key: getattr(self, key) for key in MethodFacts.model_fields})


def is_settable(schema: Mapping[str, Any]) -> bool:
    return all(form.get("type") in _TYPES or "enum" in form for form in schema.get("anyOf", [schema]))


def describe_type(schema: Mapping[str, Any]) -> str:
    return " | ".join(_describe(form) for form in schema.get("anyOf", [schema]))


def _describe(form: Mapping[str, Any]) -> str:
    if words := _words(form):
        return " | ".join(map(str, words))
    signs = {"ge": ">=", "le": "<=", "gt": ">", "lt": "<"}
    bounds = [f"{signs[bound]} {form[key]:g}" for key, bound in _BOUNDS.items() if key in form]
    return " ".join([form["type"].replace("null", "none"), *bounds])


def _words(form: Mapping[str, Any]) -> list[Any]:
    return [form["const"]] if "const" in form else form.get("enum", [])


def parse_option(method: MethodFacts, key: str, value: Any) -> Any:
    """A value from --set or from Python, as the type that the method declares."""
    if not isinstance(method, Method):
        # Only its records are here.
        return TypeAdapter(
            Annotated[int | float | bool | str, Field(union_mode="left_to_right")]
        ).validate_python(value)
    forms = method.schemas[key].get("anyOf", [method.schemas[key]])
    words = {str(word): word for form in forms for word in _words(form)}
    if str(value) in words:
        return words[str(value)]
    if any(form.get("type") == "null" for form in forms) and str(value).lower() == "none":
        return None
    for form in sorted(
        (form for form in forms if not _words(form)), key=lambda form: list(_TYPES).index(form["type"])
    ):
        limits: dict[str, Any] = {bound: form[name] for name, bound in _BOUNDS.items() if name in form}
        if form["type"] == "number":
            limits["allow_inf_nan"] = False
        kind: Any = _TYPES[form["type"]] or Literal[None]
        try:
            return TypeAdapter(Annotated[kind, Field(**limits)]).validate_python(value)
        except ValidationError:
            continue
    if all(map(_words, forms)):
        raise unknown(f"{method.name}.{key}", str(value), words)
    raise InputError(
        f"bad setting {method.name}.{key}: '{value}' is not {describe_type(method.schemas[key])}"
    )
