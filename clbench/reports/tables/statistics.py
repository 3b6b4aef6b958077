"""The tables that the paper lacks: all-seed statistics, and paired comparisons."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from clbench.planning.metrics import ACCURACY, Metric
from clbench.records.derived import accuracy_matrix, backward_transfer, forgetting
from clbench.records.identity import Config
from clbench.reports.captions import provenance
from clbench.reports.results import BEST_RUNS, Results
from clbench.reports.statistics import (
    Estimate,
    by_seed,
    holm,
    mean_of,
    paired_difference,
)
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table, signed

_UNIT = (
    "Intervals are Student's, over seeds: each seed's runs are averaged over the orders first, "
    "because they share their shuffles."
)


def scores_of(results: Results, config: Config | None, orders: Sequence[int]) -> dict[tuple[int, int], float]:
    cells = [results.cell(config, order) for order in orders]
    return {
        (run.identity.order, run.identity.seed): results.metric.of(run) for cell in cells for run in cell.runs
    }


def method_row(results: Results, config: Config, asked: bool, entries: Iterable[Entry]) -> Row:
    planned = results.planned(config, *results.orders)
    return Row([results.label(config.method, config)], list(entries), planned=planned, asked=asked)


def interval_text(estimate: Estimate, comparisons: int = 1, metric: Metric = ACCURACY) -> str:
    interval = estimate.interval(comparisons)
    return DASH if interval is None else f"[{metric.text(interval[0])}, {metric.text(interval[1])}]"


def statistics(results: Results) -> Table:
    header = [
        "Method",
        "Mean",
        "95% interval",
        "Best-3 gain",
        "Forgetting",
        "Backward transfer",
        "Worst order",
        "Rows stored",
        # Published runs were timed beside other work, and on other machines.
        *([] if results.is_published else ["Seconds a run"]),
        "Orders × seeds",
    ]
    rows = []
    for config, asked in results.rows:
        texts = _describe(results, config) or [DASH] * (len(header) - 1)
        rows.append(method_row(results, config, asked, map(Entry, texts)))
    legend = [
        _UNIT + " They cover the choice of seed, not the choice of examples.",
        f"Best-3 gain is what taking each order's best {BEST_RUNS} seeds adds to the mean.",
        "With a(t, j) the accuracy on task j after task t of T, and means taken over j < T: "
        "forgetting is the mean of max(a(j, j), ..., a(T-1, j)) - a(T, j), "
        "and backward transfer the mean of a(T, j) - a(j, j). "
        f"Both use a fixed sample of up to {results.grid.experiment['curve_size']:,} test examples a task.",
    ]
    what = f"{results.metric.axis} over all seeds, with no selection."
    return Table(
        "statistics", "All-seed statistics", what, header, [Block(rows)], [], legend, provenance(results)
    )


def _describe(results: Results, config: Config) -> list[str] | None:
    scores = scores_of(results, config, results.orders)
    if (mean := mean_of(scores)) is None:
        return None
    orders = sorted({order for order, _ in scores})
    columns = dict(zip(orders, zip(*by_seed(scores), strict=True), strict=True))
    metric = results.metric
    best = fmean(
        fmean(sorted(column, reverse=metric.lower_is_better)[-BEST_RUNS:]) for column in columns.values()
    )
    worst = min(orders, key=lambda order: metric.sign * fmean(columns[order]))
    runs = [run for order in orders for run in results.cell(config, order).runs]
    runs = [run for run in runs if all((order, run.identity.seed) in scores for order in orders)]
    matrices = [matrix for run in runs if (matrix := accuracy_matrix(run)) and len(matrix) > 1]
    return [
        metric.text(mean.value),
        interval_text(mean, metric=metric),
        metric.text(best - mean.value, "+"),
        f"{fmean(map(forgetting, matrices)):.2f}" if matrices else DASH,
        signed(fmean(map(backward_transfer, matrices))) if matrices else DASH,
        f"{metric.text(fmean(columns[worst]))} (order {worst})",
        f"{max(run.result.memory_peak for run in runs):,}",
        *([] if results.is_published else [f"{fmean(run.result.seconds for run in runs):.1f}"]),
        f"{mean.orders} × {mean.seeds}",
    ]


def comparisons(results: Results, versus: str) -> Table:
    reference = results.config(versus)
    theirs = scores_of(results, reference, results.orders)
    others = [
        (config, asked) for config, asked in results.rows if reference is None or config.key != reference.key
    ]
    estimates = [
        paired_difference(scores_of(results, config, results.orders), theirs) for config, _ in others
    ]
    tested = {
        index: p
        for index, estimate in enumerate(estimates)
        if estimate and (p := estimate.p_value()) is not None
    }
    adjusted = dict(zip(tested, holm(list(tested.values())), strict=True))
    rows = []
    for index, ((config, asked), estimate) in enumerate(zip(others, estimates, strict=True)):
        texts = [DASH] * 4
        if estimate:
            p_value = (
                DASH
                if index not in adjusted
                else "< 0.001"
                if adjusted[index] < 0.001
                else f"{adjusted[index]:.3f}"
            )
            texts = [
                results.metric.text(estimate.value, "+"),
                interval_text(estimate, max(len(tested), 1), results.metric),
                p_value,
                f"{estimate.orders} × {estimate.seeds}",
            ]
        rows.append(method_row(results, config, asked, map(Entry, texts)))
        rows[-1].planned += results.planned(reference, *results.orders)
    label = results.label(versus, reference)
    what = f"Each method's {results.metric.phrase} minus that of {label}, paired by order and seed."
    notes = [
        f"{_UNIT} For the {len(tested)} comparisons, "
        "they have Bonferroni's correction, and the p-values Holm's."
        if tested
        else "Intervals and p-values need at least two seeds."
        if theirs
        else f"{label} has no runs among those chosen; name another method with --versus."
    ]
    return Table(
        "comparisons",
        "Paired comparisons",
        what,
        ["Method", "Difference", "95% interval", "p", "Orders × seeds"],
        [Block(rows)],
        notes,
        provenance=provenance(results),
    )
