"""Marks for a strategy's attributes, which tell checkpoints and counts what is not the method's state."""

import inspect
from typing import Annotated, Any, TypeVar

_T = TypeVar("_T")
# Set anew by each task or step before anything reads it. It is neither saved nor counted.
Transient = Annotated[_T, "transient"]
# Part of the latest step, or waiting for the next. It is saved, but not counted as stored.
Passing = Annotated[_T, "passing"]


def marked(kind: type, *marks: Any) -> frozenset[str]:
    """The attributes that the class or a base of it annotates with one of the marks."""
    wanted = [mark.__metadata__ for mark in marks]
    return frozenset(
        name
        for owner in kind.__mro__
        for name, hint in inspect.get_annotations(owner).items()
        if getattr(hint, "__metadata__", None) in wanted
    )
