"""What `clbench methods` prints."""

from collections.abc import Sequence
from pathlib import Path

from clbench.discovery.code import short_path
from clbench.discovery.finding import Catalog, discover
from clbench.discovery.method import describe_type
from clbench.execution.pool import Pool
from clbench.support.console import warn


def find_methods(folders: Sequence[Path]) -> Catalog:
    with Pool() as pool:
        catalog = discover(folders, pool)
    for problem in catalog.problems:
        warn(problem)
    return catalog


def list_methods(catalog: Catalog) -> str:
    lines = []
    for method in catalog.methods.values():
        lines.append(
            f"{method.name}  ({'episodic' if method.episodic else 'plain'}, {short_path(method.source.path)})"
        )
        lines += [f"    {method.summary}"] * bool(method.summary)
        lines += [
            f"    {key} = {value}  ({describe_type(method.schemas[key])})"
            for key, value in method.defaults.items()
        ]
    return "\n".join(lines)
