"""Each method's standing over all seeds, which the leaderboard and its figures share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

from clbench.records.identity import Config
from clbench.records.record import Record
from clbench.reports.costs import Cost
from clbench.reports.results import Cell, Results, shortfall
from clbench.reports.statistics import Estimate, Scores, mean_of


@dataclass(frozen=True)
class Standing:
    label: str
    config: Config
    # One an order. A seed that lacks one of the method's orders is not comparable, and is left out.
    cells: list[Cell]

    @property
    def runs(self) -> list[Record]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def scores(self) -> Scores:
        return {
            (run.identity.order, run.identity.seed): cell.metric.of(run)
            for cell in self.cells
            for run in cell.runs
        }

    @property
    def mean(self) -> Estimate | None:
        return mean_of(self.scores)

    @property
    def level(self) -> float | None:
        """The mean without the noise of its summation, so that equal rows are equal."""
        return round(self.mean.value, 9) if self.mean else None

    @property
    def orders(self) -> set[int]:
        return {run.identity.order for run in self.runs}

    @property
    def mark(self) -> str:
        return shortfall(self.cells)

    def over_runs(
        self, measure: Callable[[Record], float | None], combine: Callable[[list[float]], float] = fmean
    ) -> float | None:
        """None unless every run has it, so that all figures of a row rest on the same runs."""
        values = [value for run in self.runs if (value := measure(run)) is not None]
        return combine(values) if values and len(values) == len(self.runs) else None

    def cost(self, cost: Cost) -> float | None:
        return self.over_runs(lambda run: run.result.measures.get(cost.measure), cost.combine)


def standing_of(results: Results, config: Config) -> Standing:
    cells = [results.cell(config, order) for order in results.orders]
    seeds = set(results.seeds).intersection(
        *({run.identity.seed for run in cell.runs} for cell in cells if cell.runs)
    )
    whole = [
        replace(
            cell, runs=[run for run in cell.runs if run.identity.seed in seeds], expected=len(results.seeds)
        )
        for cell in cells
    ]
    return Standing(results.label(config.method, config), config, whole)


def standings(results: Results) -> list[Standing]:
    """Of the rows that were asked for and of extra methods with runs, the best first."""
    found = [
        standing_of(results, config)
        for config, asked in results.rows
        if asked
        or (config.method in results.unasked and config in results.grid.asked(results.methods[config.method]))
    ]
    sign = results.metric.sign
    return sorted(found, key=lambda one: math.inf if one.level is None else -sign * one.level)


def ranked_among(results: Results, rows: list[Standing]) -> list[Standing]:
    """Orders differ in difficulty, so a row that lacks one cannot be ranked."""
    orders, _ = orders_and_seeds(results, rows)
    return [one for one in rows if one.orders == set(orders) and results.competes(one.config)]


def orders_and_seeds(results: Results, rows: list[Standing]) -> tuple[list[int], list[int]]:
    """Those that have runs, for a caption. With no runs at all, those that were asked for."""
    places = [place for one in rows for place in one.scores]
    orders, seeds = sorted({order for order, _ in places}), sorted({seed for _, seed in places})
    return orders or results.orders, seeds or results.seeds
