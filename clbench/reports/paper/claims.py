"""The paper's claims, each with a verdict computed from all seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from clbench.discovery.groups import PAPER_METHODS
from clbench.records.identity import Planned
from clbench.reports.captions import provenance
from clbench.reports.paper.printed import differences_from_paper, has_papers_tasks
from clbench.reports.paper.protocol import MAML_CL, memory_sizes
from clbench.reports.results import Results
from clbench.reports.statistics import Estimate, paired_difference, spread_across_orders
from clbench.reports.tables.statistics import interval_text, scores_of
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table

ALL, RANDOM = MAML_CL


@dataclass(frozen=True)
class Condition:
    """An estimate that must lie above its bound, or with `sign` -1 below it."""

    name: str
    estimate: Estimate | None
    bound: float = 0.0
    sign: int = 1
    planned: Sequence[Planned] = ()


def judge(conditions: Sequence[Condition]) -> tuple[str, Condition | None]:
    """The verdict on "all of these hold", and the condition that decides it."""
    margins = []
    for condition in conditions:
        if condition.estimate is None:
            return "not run", None
        ends = condition.estimate.interval(len(conditions)) or (-float("inf"), float("inf"))
        low, high = sorted(condition.sign * (end - condition.bound) for end in ends)
        margins.append((low, high, condition.sign * (condition.estimate.value - condition.bound), condition))
    if (worst := min(margins, key=lambda margin: margin[1]))[1] < 0:
        return "does not hold", worst[3]
    weakest = min(margins, key=lambda margin: (margin[0], margin[2]))
    return "holds" if weakest[0] > 0 else "inconclusive", weakest[3]


def _conditions(results: Results) -> dict[str, list[Condition]]:
    every_order = range(1, len(results.benchmark.orders) + 1)

    def complete(estimate: Estimate | None, orders: Sequence[int]) -> Estimate | None:
        return estimate if estimate and estimate.orders == len(orders) else None

    def above(
        first: str, second: str, orders: Sequence[int] = every_order, bound: float = 0, **changes: Any
    ) -> Condition:
        configs = {name: results.config(name, **changes) for name in (first, second)}
        scores = [scores_of(results, config, orders) for config in configs.values()]
        name = " - ".join(results.label(name, config, *changes) for name, config in configs.items())
        memory = f", memory {changes['memory_size']}" if changes else ""
        order = "" if orders == every_order else f", order {orders[0]}"
        planned = [run for config in configs.values() for run in results.planned(config, *orders)]
        estimate = complete(paired_difference(*scores), orders)
        return Condition(name + memory + order, estimate, bound, planned=planned)

    def selecting(first: str, second: str) -> Condition:
        configs = [results.config(RANDOM, selection=rule) for rule in (first, second)]
        estimate = paired_difference(*(scores_of(results, config, [1]) for config in configs))
        planned = [run for config in configs for run in results.planned(config, 1)]
        return Condition(f"{first} - {second}, order 1", estimate, planned=planned)

    budgets = {config.options["memory_size"] for name in (ALL, "er") if (config := results.config(name))}
    control = above(ALL, "er") if len(budgets) == 1 else Condition("", None)
    spread = complete(spread_across_orders(scores_of(results, results.config(ALL), every_order)), every_order)
    unlimited = above(RANDOM, "oml-er", [1], memory_size="unlimited")
    by_size = [
        above(name, "oml-er-limit", [1], memory_size=size)
        for size in memory_sizes(results.grid)
        for name in (ALL, RANDOM)
    ]
    return {
        "MAML-CL-all is best overall": [above(ALL, other) for other in PAPER_METHODS if other != ALL],
        "It is 12 points above OML-ER": [above(ALL, "oml-er", bound=12)],
        "Its spread across orders is under 5": [Condition("deviation of the order means", spread, 5, -1)],
        "MAML-CL-random is second": [
            above(ALL, RANDOM),
            *(above(RANDOM, other) for other in PAPER_METHODS if other not in (ALL, RANDOM)),
        ],
        "PMR is below MAML": [above("maml", "pmr")],
        "MAML-CL leads at each memory size": [*by_size, unlimited],
        "Query editing beats replay": [above(ALL, "pmr", [1]), unlimited],
        "Diversity beats uncertainty, which beats random": [
            selecting("nearest", "farthest"),
            selecting("farthest", "random"),
        ],
        "Our control: MAML-CL-all beats ER at the same memory": [control],
    }


def _changed_settings(results: Results) -> list[str]:
    changed = [
        results.label(name, config)
        for name in (*PAPER_METHODS, "er")
        if (config := results.config(name)) and results.grid.departures(results.methods[name], config)
    ]
    return [f"These are not the default settings: {'; '.join(changed)}."] if changed else []


def claims(results: Results) -> Table:
    rows = []
    for claim, conditions in _conditions(results).items():
        verdict, deciding = judge(conditions)
        figures = [DASH] * 3
        if deciding and deciding.estimate:
            figures = [f"{deciding.estimate.value:.2f}", interval_text(deciding.estimate, len(conditions))]
            figures.append(
                str(min(condition.estimate.seeds for condition in conditions if condition.estimate))
            )
        labels = [claim, verdict, deciding.name if deciding else DASH]
        planned = [run for condition in conditions for run in condition.planned]
        rows.append(Row(labels, [Entry(text) for text in figures], planned=planned))
    notes = [
        "A claim holds if every one of its intervals lies on the claimed side, and does not hold if one "
        "lies wholly on the other. A claim's intervals hold together at 95% (Bonferroni). They are paired, "
        "over all seeds that have every order, with the seed as the unit. The claims on memory size, query "
        "editing and selection use order 1, as the paper does.",
        *_changed_settings(results),
        *([differences_from_paper(results)] if has_papers_tasks(results) else []),
    ]
    header = ["Claim", "Verdict", "Deciding figure", "Points", "95% interval", "Seeds"]
    return Table(
        "claims",
        "The paper's claims",
        "Verdicts among the paper's eight methods, and one control of ours.",
        header,
        [Block(rows)],
        notes,
        provenance=provenance(results),
    )
