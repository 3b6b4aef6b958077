"""Leaving out the methods that need what an experiment does not give."""

from collections.abc import Callable, Collection

from clbench.discovery.method import Method
from clbench.records.settings import Value
from clbench.support.console import say
from clbench.support.errors import InputError


def fitting(
    methods: list[Method], named: Collection[str], choices: Callable[[str], list[Value]]
) -> list[Method]:
    """`choices` gives a setting's values in the experiment."""
    if any(choices("frozen")) and (unfit := [one.name for one in methods if one.needs_fine_tuning]):
        if refused := [name for name in unfit if name in named]:
            raise InputError(f"{refused[0]} needs a fine-tuned encoder; use --profile small or paper")
        methods = _without(methods, unfit, "the encoder is frozen", " Use --profile small or paper.")
    if "words" in choices("answers_in") and (
        unfit := [one.name for one in methods if one.needs_class_scores]
    ):
        methods = _without(methods, unfit, "they need class scores, and this model answers in words")
    if any(choices("blur")) and (unfit := [one.name for one in methods if one.needs_boundaries]):
        methods = _without(methods, unfit, "they need task boundaries, and a blurred stream has none")
    return methods


def _without(methods: list[Method], unfit: list[str], reason: str, advice: str = "") -> list[Method]:
    say(f"Skipped, because {reason}: {', '.join(unfit)}.{advice}")
    if not (kept := [method for method in methods if method.name not in unfit]):
        raise InputError("none of the chosen methods suits this experiment")
    return kept
