"""--tuned: finding the winners, and the methods that have one."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from clbench.discovery.method import Method
from clbench.planning.request import Request
from clbench.records.formats import FORMAT_VERSION
from clbench.records.record import Record
from clbench.records.store import Store
from clbench.records.tuning import TUNED_FILE, Search, Tuning, read_tuning, stored_tuning
from clbench.support.console import say
from clbench.support.errors import InputError


def tuning_of(request: Request, store: Store) -> Tuning | None:
    if not isinstance(request.tuned, bool):
        return read_tuning(Path(request.tuned).expanduser())
    if not request.tuned:
        return None
    if not (published := published_winners(request, store)):
        return read_tuning(store.folder / TUNED_FILE)
    own = stored_tuning(store.folder)
    return Tuning(format=FORMAT_VERSION, methods=published | (own.methods if own else {}))


def published_winners(request: Request, store: Store) -> dict[str, Search]:
    return (
        tuning.methods if request.with_published and (tuning := stored_tuning(store.shipped.folder)) else {}
    )


def with_all_runs(tuning: Tuning, records: list[Record]) -> Tuning:
    """Any validation run of a method, on any code and settings, can have guided its author."""
    counts = Counter(record.method.name for record in records if record.identity.split == "validation")
    searches = {
        name: search.model_copy(update={"further_runs": max(search.further_runs, counts[name] - search.runs)})
        for name, search in tuning.methods.items()
    }
    return tuning.model_copy(update={"methods": searches})


def with_winners(tuning: Tuning | None, methods: list[Method], named: Collection[str]) -> list[Method]:
    """An untuned method never stands among tuned ones."""
    if tuning is None:
        return methods
    tuned = [method for method in methods if method.name in tuning.methods]
    untuned = [method.name for method in methods if method.name not in tuning.methods]
    if refused := ",".join(name for name in untuned if name in named or not tuned):
        raise InputError(f"there is no winner for {refused}; run `clbench tune --methods {refused}` first")
    if untuned:
        say(f"Left out, because they are not tuned: {', '.join(untuned)}.")
    return tuned
