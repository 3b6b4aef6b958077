from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from clbench.cli.options import MethodsDir, Set

app = Typer(rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def show(context: Context, methods_dir: MethodsDir = None) -> None:
    """List the methods with their settings; start a new one; test one."""
    context.obj = methods_dir or []
    if context.invoked_subcommand is None:
        from clbench.commands.methods import find_methods, list_methods

        catalog = find_methods(context.obj)
        print(list_methods(catalog))
        catalog.select("all")


@app.command()
def new(
    context: Context,
    name: Annotated[str, Argument(help="The method's name, such as my-replay.")],
    episodic: Annotated[bool, Option("--episodic", help="Start from MetaStrategy, not Strategy.")] = False,
    methods_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write it: methods by default.")
    ] = None,
) -> None:
    """Write a working, commented starting point."""
    from clbench.commands.methods import find_methods
    from clbench.discovery.scaffold import write_method

    folder = methods_dir or next(iter(context.obj), Path("methods"))
    path = write_method(name, folder, episodic, find_methods([folder] if folder.is_dir() else []))
    where = "" if folder == Path("methods") else f" --methods-dir {folder}"
    print(f"Wrote {path}. Next: clbench methods test {name}{where}")


@app.command()
def test(
    context: Context,
    name: Annotated[str, Argument(help="A method, several with commas, or all.")],
    methods_dir: MethodsDir = None,
    assignments: Set = None,
) -> None:
    """Check that a method learns, repeats, keeps to its budget and does not learn from test rows."""
    from clbench.commands.methods import try_methods
    from clbench.planning.request import parse_overrides

    passed = []
    for method, checks in try_methods(
        name, [*context.obj, *(methods_dir or [])], parse_overrides(assignments or [])
    ):
        for check, ok, seen in checks:
            print(f"{'ok    ' if ok else 'FAILED'} {method} {check}: {seen}")
            passed.append(ok)
    if not all(passed):
        raise Exit(1)
