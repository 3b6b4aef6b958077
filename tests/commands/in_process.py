"""The command line in the test's own process, which saves a second a call."""

from typer.testing import CliRunner

from clbench.cli import app


def call(command, *more):
    """Bad input raises InputError."""
    done = CliRunner().invoke(app, [*command.split(), *map(str, more)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done
