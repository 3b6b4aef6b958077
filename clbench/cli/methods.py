from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from clbench.cli.options import Data, MethodsDir, Profile, Set, make_request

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
    profile: Profile = None,
    benchmark: Annotated[
        str | None, Option(metavar="NAME", help="A slice of it is used: demo by default.")
    ] = None,
    data: Data = None,
) -> None:
    """Check that a method learns, repeats, resumes, and is scored on the model that it trains."""
    from clbench.commands.methods import try_methods

    request = make_request(
        profile or "quick", benchmark, data, None, assignments, [*context.obj, *(methods_dir or [])]
    )
    passed = []
    for method, checks in try_methods(replace(request, methods=name)):
        for check, ok, seen in checks:
            print(f"{'ok    ' if ok else 'FAILED'} {method} {check}: {seen}")
            passed.append(ok)
    if not all(passed):
        raise Exit(1)
