"""The command line: one module a command. Each imports what it needs only when it runs."""

import io
import os
import signal
import sys
from types import FrameType
from typing import Annotated

import typer

from clbench.cli import (
    bench,
    check,
    data,
    debug,
    export,
    methods,
    plot,
    publish,
    report,
    run,
    status,
    tables,
    tune,
)

app = typer.Typer(
    help="Continual learning on text: train the MAML-CL paper's methods and your own, and get its tables.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (run.run, tune.tune, tables.tables, status.status, export.export, report.report, check.check):
    app.command()(command)
for command in (plot.plot, publish.publish, debug.debug, data.data, bench.bench):
    app.command()(command)
app.add_typer(methods.app, name="methods")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"clbench {version('clbench')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _interrupt(number: int, _: FrameType | None) -> None:
    os.write(2, b"\nStopped. Finished runs are kept, and the same command carries on.\n")
    raise SystemExit(128 + number)


def main() -> None:
    # Tables hold ± and users' names, whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    try:
        app()
    except Exception as error:
        from clbench.support.errors import InputError, SweepError

        if not isinstance(error, InputError | SweepError | OSError):
            raise
        advice = (
            ". Finished runs are kept, and the same command carries on." if isinstance(error, OSError) else ""
        )
        print(f"error: {error}{advice}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
