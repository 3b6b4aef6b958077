"""The command line's work, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from clbench.commands.export import export_rows
from clbench.commands.predictions import predictions_of_run
from clbench.commands.run import run_sweep
from clbench.execution.sweep import Execution
from clbench.planning.grid import show
from clbench.planning.request import DEFAULT_SEEDS, Request, parse_overrides
from clbench.reports.export import columns_of, run_row

if TYPE_CHECKING:
    from clbench.commands.train import Trained
    from clbench.training.method.strategy import Strategy


def run(
    methods: str | Sequence[str] | None = None,
    orders: str | int | Iterable[int] | None = None,
    seeds: str | int | Iterable[int] = DEFAULT_SEEDS,
    *,
    profile: str | None = None,
    benchmark: str | Path | None = None,
    data: str | Path | None = None,
    results: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    methods_dir: str | Path | None = None,
    validation: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    tuned: bool | str | Path = False,
    with_published: bool = False,
) -> pd.DataFrame:
    """Trains what is missing, as `clbench run` does, and returns these runs, one a row.

    `settings` is --set: a list sweeps a setting. `tuned` is --tuned, or the file of --tuned-from.
    Raises InputError for bad input, and SweepError if a run fails, once the others have finished.
    """
    request = Request(
        benchmark,
        profile,
        data,
        results,
        parse_overrides(settings or {}),
        _folders(methods_dir),
        validation,
        device,
        methods=methods,
        tuned=tuned,
        with_published=with_published,
    )
    records, grid, summary = run_sweep(request, Execution(jobs), orders, seeds)
    summary.raise_on_failure()
    return _frame(
        [
            run_row(record, show(grid.variant(record.method, record.identity.config)), "finished")
            for record in records
        ]
    )


def load_results(
    results: str | Path | None = None,
    *,
    profile: str | None = None,
    benchmark: str | Path | None = None,
    methods_dir: str | Path | None = None,
    validation: bool = False,
    failed: bool = False,
    outdated: bool = False,
    tuned: bool | str | Path = False,
    with_published: bool = False,
) -> pd.DataFrame:
    """The current, finished, test-split runs of a folder, as in `clbench export`. Flags add others."""
    request = Request(
        benchmark,
        profile,
        results=results,
        methods_dirs=_folders(methods_dir),
        tuned=tuned,
        with_published=with_published,
    )
    return _frame(export_rows(request, validation, failed, outdated))


def train(
    method: "str | type[Strategy]",
    *,
    benchmark: str | Path | None = None,
    profile: str | None = None,
    order: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    data: str | Path | None = None,
    methods_dir: str | Path | None = None,
    validation: bool = False,
    device: str = "auto",
) -> "Trained":
    """Trains one run in this process, and stores nothing. Gives `.strategy`, `.scores` and `.predictions`."""
    from clbench.commands.train import train_one

    overrides = parse_overrides(settings or {})
    request = Request(benchmark, profile, data, None, overrides, _folders(methods_dir), validation, device)
    return train_one(request, method, order, seed)


def load_predictions(
    run_id: str,
    *,
    benchmark: str | Path | None = None,
    profile: str | None = None,
    results: str | Path | None = None,
    data: str | Path | None = None,
) -> pd.DataFrame:
    """A stored run's final answers: `task`, `text`, `label`, `predicted` and `confidence`."""
    return predictions_of_run(Request(benchmark, profile, data, results), run_id)


def _folders(folder: str | Path | None) -> list[Path]:
    return [Path(folder)] if folder else []


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=columns_of(rows))
