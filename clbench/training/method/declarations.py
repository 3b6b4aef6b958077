"""What a method tells the harness. A declaration is a class attribute, which a class keyword can also set."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from clbench.records.settings import PROFILES, VARIANT_KEYS, Value, make_settings
from clbench.support.errors import InputError, unknown

_F = TypeVar("_F", bound=Callable[..., Any])
_MARK = "_clbench_hook"
_LIBRARIES = ("clbench.training.", "avalanche.")


class Declarations:
    """With their safe defaults. A variant setting of the harness, such as `lr`, can be declared too."""

    # False for a ceiling that sees all tasks at once: it is never bold, and no order affects it.
    continual: ClassVar[bool] = True
    # Whether a one-hidden-layer network sits before the head. On frozen features one always does.
    hidden_layer: ClassVar[bool] = False
    # Whether the method reads memory on the sparse schedule.
    sparse_replay: ClassVar[bool] = False
    needs_fine_tuning: ClassVar[bool] = False
    # Whether it must be told where tasks end.
    needs_boundaries: ClassVar[bool] = False
    # False if it reads cached features of the profile's encoder, in every profile.
    trains_encoder: ClassVar[bool] = True
    # Whether classes that have not arrived compete in its training, also under a growing head.
    trains_all_classes: ClassVar[bool] = False
    uses_task_identity: ClassVar[bool] = False
    # With the one above: whether it does without where answers are words, since a prompt lists its options.
    prompt_gives_task: ClassVar[bool] = False
    # Whether it reads the head, the embeddings or the scores, which a model that answers in words lacks.
    needs_class_scores: ClassVar[bool] = False
    # Whether `clbench tune` searches `lr`.
    uses_lr: ClassVar[bool] = True
    # False if it reads texts alone, so that cached features cost it nothing.
    uses_encoder: ClassVar[bool] = True

    # These two are claims about all of a class's code, so a subclass has to make them again.
    order_free: ClassVar[bool] = False
    resumable: ClassVar[bool] = False

    @classmethod
    def is_told_the_task(cls, answers_in: str) -> bool:
        return cls.uses_task_identity and not (cls.prompt_gives_task and answers_in == "words")


FLAGS = tuple(Declarations.__annotations__)
_NOT_INHERITED = ("order_free", "resumable")
KEYWORDS = (*FLAGS, *VARIANT_KEYS, "adapts")


def declare(method: type[Declarations], keywords: dict[str, Any]) -> None:
    """Completes a new class with the keywords of its class line, and checks what it declares."""
    for key, value in keywords.items():
        if vars(method).get(key, value) != value:
            raise InputError(f"{method.__name__} gives {key} two values; keep the attribute or the keyword")
        setattr(method, key, value)
    for key in _NOT_INHERITED:
        setattr(method, key, vars(method).get(key, False))
    for key in FLAGS:
        if getattr(method, key) not in (True, False):
            raise InputError(f"{method.__name__}.{key} is a declaration, and must be True or False")
    if method.needs_fine_tuning and not method.trains_encoder:
        raise InputError(
            f"{method.__name__} cannot declare both needs_fine_tuning and trains_encoder = False"
        )
    declared_settings(method)
    _check_marked_hooks(method)


def declared_settings(method: type) -> dict[str, Value]:
    """The method's own defaults for the harness's settings."""
    given = {key: getattr(method, key) for key in VARIANT_KEYS if hasattr(method, key)}
    # With the widest schedule, so that only each value itself is judged here.
    parsed = make_settings(PROFILES["quick"] | {"batch_size": 1, "replay_interval": 2**31} | given)
    return {key: getattr(parsed, key) for key in given}


def hook(function: _F) -> _F:
    """Checks that the harness calls a function of this name, as `typing.override` does for a base class."""
    setattr(function, _MARK, True)
    return function


def _check_marked_hooks(method: type) -> None:
    called = {
        name
        for base in method.__mro__
        if base.__module__.startswith(_LIBRARIES)
        for name, value in vars(base).items()
        if callable(value) and not name.startswith("_")
    }
    for name, value in vars(method).items():
        if hasattr(value, _MARK) and name not in called:
            raise unknown("@hook", name, sorted(called))
