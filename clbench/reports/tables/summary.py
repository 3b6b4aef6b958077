"""Several boards in one table, with each method's mean rank."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

from clbench.reports.captions import machine_notes, method_notes, provenance
from clbench.reports.provenance import Provenance
from clbench.reports.results import Results
from clbench.reports.standings import Standing, orders_and_seeds, ranked_among, standings
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table, bold_the_best
from clbench.reports.wording import counted, numbered


def summary(boards: Mapping[str, Results]) -> Table:
    """A column for each board, under its name."""
    decimals = max(results.metric.decimals for results in boards.values())
    metric = replace(next(iter(boards.values())).metric, decimals=decimals)
    of_columns = _settings_of_columns(list(boards.values()))
    found = {
        name: [
            replace(one, label=results.label(one.config.method, one.config, *of_columns))
            for one in standings(results)
            # A method that was named keeps its row.
            if one.runs or results.only
        ]
        for name, results in boards.items()
    }
    by_label = [{one.label: one for one in rows} for rows in found.values()]
    competing = [{one.label for one in ranked_among(boards[name], rows)} for name, rows in found.items()]
    labels = list(dict.fromkeys(label for board in by_label for label in board))
    # Among the same rivals on every board, or a board with few rows would hand out good ranks.
    rivals = [label for label in labels if all(label in some for some in competing)]
    rivals = rivals if len(rivals) > 1 else []

    def entry(one: Standing | None, competes: bool) -> Entry:
        if not (one and one.mean):
            return Entry(DASH)
        interval = one.mean.interval()
        margin = interval[1] - one.mean.value if interval else None
        text = (
            metric.text(one.mean.value) + ("" if margin is None else f" ± {metric.text(margin)}") + one.mark
        )
        return Entry(text, one.mean.value, competes=competes, margin=margin, mark=one.mark)

    rows = {
        label: Row(
            [label],
            [entry(board.get(label), label in some) for board, some in zip(by_label, competing, strict=True)],
        )
        for label in labels
    }
    bold_the_best(list(rows.values()), metric)
    scores = [[metric.sign * (one.value or 0) for one in rows[label].entries] for label in rivals]
    ranks = dict(zip(rivals, _mean_ranks(scores), strict=True))
    for label, row in rows.items():
        rank = ranks.get(label)
        row.entries.append(
            Entry(DASH) if rank is None else Entry(f"{rank:.2f}", bold=rank == min(ranks.values()))
        )
    groups = sorted(rivals, key=ranks.__getitem__), [label for label in labels if label not in ranks]
    return Table(
        "summary" + next(iter(boards.values())).suffix,
        "Summary",
        f"{metric.axis} over {_scope(boards, found)}, and each method's mean rank"
        f"{', where lower is better in both' if metric.lower_is_better else ''}.",
        ["Method", *boards, "Mean rank"],
        [Block([rows[label] for label in group]) for group in groups if group],
        _notes(boards, found, has_unranked=bool(groups[1])),
        ["Ranks are taken within each board, among the methods that have one. Equal scores share a rank."],
        _provenance(boards, found),
    )


def _settings_of_columns(boards: list[Results]) -> set[str]:
    """Those that set one column apart from another. They make no other row of a method."""
    given = [results.grid.overrides for results in boards]
    choices = {key: {tuple(one.get(key, ())) for one in given} for some in given for key in some}
    return {
        key.rpartition(".")[2]
        for key, values in choices.items()
        if len(values) > 1 and max(map(len, values)) == 1
    }


def _scope(boards: Mapping[str, Results], found: Mapping[str, list[Standing]]) -> str:
    runs = [orders_and_seeds(results, found[name]) for name, results in boards.items()]
    parts = []
    for unit, counts in zip(("order", "seed"), zip(*runs, strict=True), strict=True):
        fewest, most = min(map(len, counts)), max(map(len, counts))
        parts.append(f"{fewest} to {counted(most, unit)}" if fewest < most else counted(most, unit))
    has_intervals = any(len(seeds) > 1 for _, seeds in runs)
    return " and ".join(parts) + (", with its 95% interval over seeds" if has_intervals else "")


def _mean_ranks(scores: list[list[float]]) -> list[float]:
    """A row of scores for each method, where higher is better."""
    from scipy.stats import rankdata

    negated = [[-round(score, 9) for score in row] for row in scores]
    return [fmean(row) for row in rankdata(negated, axis=0)] if scores else []


def _provenance(boards: Mapping[str, Results], found: Mapping[str, list[Standing]]) -> Provenance:
    each = {name: provenance(results) for name, results in boards.items()}
    details = []
    for name, results in boards.items():
        orders, seeds = orders_and_seeds(results, found[name])
        details.append(
            f"{name}: {numbered('order', orders)}, {counted(len(seeds), 'seed')}. {each[name].details}"
        )
    is_tuned = any(results.grid.tuning for results in boards.values())
    caveats = [f"{name}: {caveat}" for name, one in each.items() for caveat in one.caveats]
    for name, results in boards.items():
        settings = results.grid.experiment
        caveats += [f"{name} has synthetic data."] if results.benchmark.synthetic else []
        caveats += [f"{name} is in {settings['precision']}."] if settings["precision"] != "fp32" else []
    brief = "Each method is tuned on validation data." if is_tuned else "No method is tuned."
    return Provenance(brief, " ".join([brief, *details]), tuple(caveats))


def _notes(
    boards: Mapping[str, Results], found: Mapping[str, list[Standing]], has_unranked: bool
) -> list[str]:
    unranked = "A row without a rank lacks a board or an order, solves another problem, or has no rival."
    notes = [unranked] if has_unranked else []
    if any(one.mark for rows in found.values() for one in rows):
        notes.append("A mark such as [12/30] gives the runs behind a figure, out of those asked for.")
    notes += method_notes(
        *(
            replace(boards[name], only=[one.config.method for one in rows])
            for name, rows in found.items()
            if rows
        )
    )
    for name, results in boards.items():
        if missing := [one.label for one in found[name] if not one.runs]:
            notes.append(f"{name} has no runs of {', '.join(missing)}.")
        planned = [run for one in found[name] for run in results.planned(one.config, *results.orders)]
        notes += [f"{name}: {note}" for note in machine_notes(results, planned)]
    return notes
