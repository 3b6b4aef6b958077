"""The leaderboard: one row a method, over all seeds, with what each costs."""

from statistics import fmean

from clbench.records.record import Record
from clbench.reports.captions import method_notes, provenance
from clbench.reports.costs import BYTES, BYTES_MEANING, Compute, compute_in
from clbench.reports.derived import accuracy_matrix, forgetting_of, incremental_accuracy
from clbench.reports.results import Results
from clbench.reports.standings import Standing, orders_and_seeds, standings
from clbench.reports.statistics import ALPHA, difference_p_value, holm
from clbench.reports.tables.statistics import interval_text
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table
from clbench.reports.wording import counted, numbered

_HEADER = ["Method", "Accuracy", "95% interval", "Tied", "Incremental", "Forgetting", "Worst order"]


def leaderboard(results: Results) -> Table:
    everyone = standings(results)
    orders, seeds = orders_and_seeds(results, everyone)
    # Orders differ in difficulty, so a row that lacks one cannot be ranked.
    ranked = [one for one in everyone if one.orders == set(orders) and results.competes(one.config)]
    ties, compute = _ties(ranked), compute_in(results.records)
    others = [one for one in everyone if one.config.key not in ties]
    blocks = [
        Block([_row(results, one, ties.get(one.config.key, DASH), compute) for one in group])
        for group in (ranked, others)
        if group
    ]
    caption = (
        f"Final accuracy (%) and costs, over {numbered('order', orders)} and "
        f"{counted(len(seeds), 'seed')}, with no selection. {provenance(results)}"
    )
    if results.grid.tuning is None:
        caption += " No method is tuned."
    header = _HEADER + [cost.heading for cost in (BYTES, *compute.costs)]
    return Table("leaderboard", "Leaderboard", caption, header, blocks, _notes(results, everyone, compute))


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
    return verdicts | {one.config.key: "best" for one in ranked[:1]}


def _row(results: Results, one: Standing, tie: str, compute: Compute) -> Row:
    mean = one.accuracy
    order_means = [fmean(run.result.average for run in cell.runs) for cell in one.cells if cell.runs]
    figures = [
        one.over_runs(incremental_accuracy),
        one.over_runs(forgetting_of),
        min(order_means, default=None),
    ]
    entries = [
        Entry((f"{mean.value:.2f}" if mean else DASH) + one.mark, bold=tie == "best"),
        Entry(interval_text(mean) if mean else DASH),
        Entry(tie),
        *(Entry(DASH if value is None else f"{round(value, 2) + 0.0:.2f}") for value in figures),
        *(
            Entry(DASH if (value := one.cost(cost)) is None else cost.text(value))
            for cost in (BYTES, *compute.costs)
        ),
    ]
    return Row([one.label], entries, planned=results.planned(one.config, *results.orders))


def _is_scored_once(run: Record) -> bool:
    return run.method.order_free and accuracy_matrix(run) is None


def _notes(results: Results, everyone: list[Standing], compute: Compute) -> list[str]:
    notes = [
        "Intervals are Student's, over seeds; they do not cover the choice of examples. A method is tied "
        "with the best if a paired test over seeds cannot tell them apart at 5%, with Holm's correction. "
        "A tie does not show that two methods are equal: with few seeds, even a large gap can be tied."
        if len(results.seeds) > 1
        else "Intervals and ties need at least two seeds.",
        f"Incremental is the mean accuracy on the tasks seen so far. {BYTES_MEANING} {compute.meaning}",
    ]
    if any(one.mark for one in everyone):
        notes.append(
            "A mark such as [12/30] gives the runs behind a row, out of those asked for. A seed counts only "
            "with all of the row's orders, and a row that lacks an order is not ranked. "
            "Rows with different seeds are compared by Welch's test."
        )
    if any("untrained" in one.mark for one in everyone):
        notes.append("An untrained run took no step, because its stream is shorter than one episode.")
    if once := [one.label for one in everyone if one.runs and _is_scored_once(one.runs[0])]:
        notes.append(
            f"One training a seed serves all orders of each method that declares itself order-free: "
            f"{', '.join(once)}. The setting each_order trains each order, and fills in the dashes."
        )
    if any(one.runs and one.cost(cost) is None for one in everyone for cost in (BYTES, *compute.costs)):
        notes.append("A cost is a dash where a run does not record it.")
    return notes + method_notes(results)
