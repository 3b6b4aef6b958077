"""What `clbench run` prints when it is done."""

from statistics import fmean

from tabulate import tabulate

from clbench.planning.grid import Grid
from clbench.records.record import Record


def summarise_sweep(records: list[Record], grid: Grid) -> str:
    """The mean of each row's runs. On the validation split, also each method's best setting."""
    if not records:
        return ""
    scores: dict[tuple[str, str], dict[tuple[int, int], float]] = {}
    for record in records:
        run = record.identity
        row = record.method.name, grid.differences(record.method, run.config)
        scores.setdefault(row, {})[run.order, run.seed] = record.result.average
    first = records[0]
    data = f"{'synthetic ' if first.benchmark.synthetic else ''}{first.identity.split} examples"
    rows = [[*row, len(runs), f"{fmean(runs.values()):.2f}"] for row, runs in scores.items()]
    lines = [
        f"Profile {first.profile}, benchmark {first.benchmark.name}: mean accuracy of all runs on {data}",
        tabulate(rows, ["Method", "Settings", "Runs", "Accuracy"], disable_numparse=True),
    ]
    if first.identity.split == "validation":
        lines += _best_settings(scores)
    return "\n".join(lines) + "\n"


def _best_settings(scores: dict[tuple[str, str], dict[tuple[int, int], float]]) -> list[str]:
    lines = []
    for method in dict.fromkeys(method for method, _ in scores):
        settings = {setting: runs for (name, setting), runs in scores.items() if name == method}
        # A setting must not win by having failed on the hard orders.
        shared = set.intersection(*map(set, settings.values()))
        if len(settings) > 1 and shared:
            means = {setting: fmean(runs[key] for key in shared) for setting, runs in settings.items()}
            best = max(means, key=lambda setting: means[setting])
            lines.append(
                f"Best for {method}: {best or 'the defaults'} ({means[best]:.2f} over {len(shared)} run(s))"
            )
    return lines
