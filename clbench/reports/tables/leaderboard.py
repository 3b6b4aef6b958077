"""The leaderboard: one row a method, over all seeds, with what each costs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import fmean

from clbench.planning.metrics import ACCURACY, RECORDED, Metric
from clbench.records.record import Record
from clbench.reports.captions import method_notes, provenance
from clbench.reports.costs import BYTES, BYTES_MEANING, Compute, Cost, compute_in
from clbench.reports.results import Results
from clbench.reports.standings import Standing, orders_and_seeds, ranked_among, standing_of, standings
from clbench.reports.statistics import ALPHA, difference_p_value, holm
from clbench.reports.tables.statistics import interval_text
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table
from clbench.reports.wording import counted, number_list, numbered

# By heading, what gives a row's text there, or None for a dash.
Columns = dict[str, Callable[[Standing], str | None]]


def leaderboard(results: Results) -> Table:
    everyone, compute, metric = standings(results), compute_in(results.records), results.metric
    ranked = ranked_among(results, everyone)
    ties = _ties(ranked)
    columns = _columns(results, everyone, ties, compute)

    def row(one: Standing) -> Row:
        score = (metric.text(one.mean.value) if one.mean else DASH) + one.mark
        entries = [Entry(score, bold=ties.get(one.config.key) == "best")]
        entries += [Entry(text(one) or DASH) for text in columns.values()]
        return Row([one.label], entries, planned=results.planned(one.config, *results.orders))

    others = [one for one in everyone if one.config.key not in ties]
    orders, seeds = orders_and_seeds(results, everyone)
    return Table(
        "leaderboard",
        "Leaderboard",
        f"{metric.axis}{', where lower is better,' if metric.lower_is_better else ''} and costs, over "
        f"{numbered('order', orders)} and {counted(len(seeds), 'seed')}, with no selection.",
        ["Method", metric.title, *columns],
        [Block(list(map(row, group))) for group in (ranked, others) if group],
        _notes(results, everyone, compute),
        _legend(results, everyone, compute),
        provenance(results),
    )


def _columns(results: Results, everyone: list[Standing], ties: dict[str, str], compute: Compute) -> Columns:
    metric = results.metric
    columns: Columns = {
        "95% interval": lambda one: interval_text(one.mean, metric=metric) if one.mean else None,
        "Tied": lambda one: ties.get(one.config.key),
    }
    if any(
        _at_defaults(results, one)
        for one in everyone
        if results.grid.is_moved_by_winner(results.methods[one.config.method])
    ):
        columns["At defaults"] = partial(_at_defaults, results)
    throughout = [name for name in ("online", "anytime") if _recorded(everyone, name)]
    by_task = [] if results.grid.experiment["blur"] else ["incremental", "forgetting"]
    for other in (ACCURACY, *(RECORDED[name] for name in throughout + by_task)):
        if other.name != metric.name:
            columns[other.title] = partial(_mean_of, other)
    if len(results.benchmark.orders) > 1:
        columns["Worst order"] = partial(_worst_order, metric)
    return columns | {cost.heading: partial(_cost, cost) for cost in (BYTES, *compute.costs)}


def _recorded(rows: list[Standing], measure: str) -> list[int]:
    return sorted(
        {run.result.measures[measure] for one in rows for run in one.runs if measure in run.result.measures}
    )


def _mean_of(metric: Metric, one: Standing) -> str | None:
    return None if (value := one.over_runs(metric.read)) is None else metric.text(value)


def _cost(cost: Cost, one: Standing) -> str | None:
    return None if (value := one.cost(cost)) is None else cost.text(value)


def _worst_order(metric: Metric, one: Standing) -> str | None:
    means = [fmean(map(metric.of, cell.runs)) for cell in one.cells if cell.runs]
    return metric.text(min(means, key=lambda mean: metric.sign * mean)) if means else None


def _at_defaults(results: Results, one: Standing) -> str | None:
    """On the very orders and seeds of the tuned row."""
    method = results.methods[one.config.method]
    if one.config.key != results.grid.single(method).key:
        return None
    scores = standing_of(results, replace(results.grid, tuning=None).single(method)).scores
    is_whole = one.scores and one.scores.keys() <= scores.keys()
    return results.metric.text(fmean(scores[place] for place in one.scores)) if is_whole else None


def _ties(ranked: list[Standing]) -> dict[str, str]:
    """For each row, whether the seeds fail to tell it from the first."""
    verdicts = dict.fromkeys((one.config.key for one in ranked), DASH)
    p_values = {
        one.config.key: p_value
        for one in ranked[1:]
        if (p_value := difference_p_value(one.scores, ranked[0].scores)) is not None
    }
    for key, adjusted in zip(p_values, holm(list(p_values.values())), strict=True):
        verdicts[key] = "no" if adjusted < ALPHA else "yes"
    return verdicts | {one.config.key: "best" for one in ranked if one.level == ranked[0].level}


def _is_scored_once(run: Record) -> bool:
    is_blurred = run.identity.config.settings["blur"]
    return run.method.order_free and not is_blurred and len(run.result.curve) < len(run.identity.tasks)


def _legend(results: Results, everyone: list[Standing], compute: Compute) -> list[str]:
    legend = [
        "Intervals are Student's, over seeds; they do not cover the choice of examples. A method is tied "
        "with the best if a paired test over seeds cannot tell them apart at 5%, with Holm's correction. "
        "A tie does not show that two methods are equal: with few seeds, even a large gap can be tied."
        if len(results.seeds) > 1
        else "Intervals and ties need at least two seeds.",
        (
            ""
            if results.grid.experiment["blur"]
            else "Incremental is the mean accuracy on the tasks seen so far. "
        )
        + f"{BYTES_MEANING} {compute.meaning}",
    ]
    if delays := _recorded(everyone, "online_delay"):
        legend.append(
            "Online is the accuracy on the stream's own examples, predicted before they are learned from in "
            f"blocks of {number_list(delays)}. That work counts among the test FLOPs."
        )
    if intervals := _recorded(everyone, "eval_every"):
        legend.append(
            "Anytime is the mean test accuracy on the classes seen so far, "
            f"taken every {number_list(intervals)} examples."
        )
    if once := [one.label for one in everyone if one.runs and _is_scored_once(one.runs[0])]:
        legend.append(
            f"One training a seed serves all orders of each method that declares itself order-free: "
            f"{', '.join(once)}. The setting each_order trains each order, and fills in the dashes."
        )
    return legend


def _notes(results: Results, everyone: list[Standing], compute: Compute) -> list[str]:
    notes = []
    if any(one.mark for one in everyone):
        notes.append(
            "A mark such as [12/30] gives the runs behind a row, out of those asked for. A seed counts only "
            "with all of the row's orders, and a row that lacks an order is not ranked. "
            "Rows with different seeds are compared by Welch's test."
        )
    if any("untrained" in one.mark for one in everyone):
        notes.append("An untrained run took no step, because its stream is shorter than one episode.")
    if any(one.runs and one.cost(cost) is None for one in everyone for cost in (BYTES, *compute.costs)):
        notes.append("A cost is a dash where a run does not record it.")
    return notes + method_notes(results)
