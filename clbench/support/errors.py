"""Errors that users read."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError


class InputError(ValueError):
    """Bad input. The command line prints the message alone and exits with status 2."""


class SweepError(RuntimeError):
    """Work failed although the input was good. The command line exits with status 1."""


def unknown(kind: str, given: str, valid: Iterable[str]) -> InputError:
    """An error for a name that is not among `valid`, with the nearest one that is."""
    choices = list(valid)
    nearest = difflib.get_close_matches(given.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"unknown {kind} '{given}'.{hint} Choose from: {', '.join(choices) or 'none'}.")


def first_problem(error: ValidationError) -> str:
    """Pydantic's first complaint, in one line."""
    problem: Any = error.errors()[0]
    place = ".".join(str(part + 1) if isinstance(part, int) else part for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("tuple_type", "list_type"):
        is_table = isinstance(problem["input"], dict)
        message = f"must be a list; start each entry with [[{place}]]" if is_table else "must be a list"
    return f"{place}: {message}" if place else message
