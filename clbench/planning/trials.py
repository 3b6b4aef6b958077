"""One method's search as runs: its trials, the confirmation of the best, and the winner."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from clbench.discovery.method import Method
from clbench.planning.experiment import Experiment
from clbench.planning.grid import show
from clbench.planning.predictions import measured
from clbench.planning.search import Point, Scored, Searcher
from clbench.planning.spaces import Space, fingerprint
from clbench.records.identity import Planned
from clbench.records.record import Record
from clbench.records.settings import ENGINE_VERSION, IMPLIED, SCORING_KEYS
from clbench.records.tuning import Conditions, Search, Trial, best_trial, without_none
from clbench.support.errors import InputError

# The errors of arithmetic gone wrong. Any other is a fault, and says nothing about the settings.
_DIVERGENCE = ("FloatingPointError", "OverflowError", "LinAlgError", "_LinAlgError")
# The defaults and the best others are each trained on this many further sets of seeds.
_FINALISTS, _CONFIRMATIONS = 4, 2


@dataclass(frozen=True)
class Budget:
    trials: int
    orders: list[int]
    seeds: list[int]

    @property
    def trainings(self) -> int:
        """Trials and confirmations together. Where a space has too few points, confirming gets the rest."""
        return self.trials + _CONFIRMATIONS * min(self.trials, _FINALISTS)

    def further_seeds(self, number: int) -> list[int]:
        first = max(self.seeds) + 1 + number * len(self.seeds)
        return list(range(first, first + len(self.seeds)))


class _Untrained(Exception):
    def __init__(self, runs: list[Planned]) -> None:
        self.runs = runs


@dataclass(frozen=True)
class Trials:
    """It keeps no state: each call goes through the search again, as far as the records reach."""

    experiment: Experiment
    method: Method
    space: Space
    budget: Budget
    tuned_on: Conditions

    @cached_property
    def searched(self) -> Space:
        held = self.experiment.grid.reaching(self.method)
        return {key: values for key, values in self.space.items() if key not in held}

    def wanted(self) -> list[Planned]:
        """The next round's runs. None are left once the search is over."""
        try:
            self._conduct([])
        except _Untrained as untrained:
            return untrained.runs
        return []

    def search(self) -> Search | None:
        """Of a search that is over. None if every trial diverged."""
        records: list[Record] = []
        trials = self._conduct(records)
        if not (best := best_trial(trials, self.tuned_on.lower_is_better)):
            return None
        inputs = {name: value for record in records for name, value in record.inputs.items()}
        return Search(
            winner=best.settings,
            trials=trials,
            allowed_trials=self.budget.trials if len(trials) < self.budget.trials else 0,
            tuned_on=self.tuned_on.model_copy(update={"inputs": inputs}),
        )

    def would_repeat(self, search: Search) -> bool:
        """Whether that one had this budget and these conditions."""
        same_trials = (search.allowed_trials or len(search.trials)) == self.budget.trials
        same_keys = search.winner.keys() == self.searched.keys()
        then, now = search.tuned_on, self.tuned_on
        same_runs = all(
            getattr(then, key) == getattr(now, key) for key in ("orders", "seeds", "metric", "fixed")
        )
        return same_trials and same_keys and same_runs and not changes(then, now)

    def _conduct(self, used: list[Record]) -> list[Trial]:
        defaults, budget = self.experiment.grid.single(self.method).values, self.budget
        searcher = Searcher(self.searched, {key: defaults[key] for key in self.searched}, self._allows)
        sign = -1 if self.tuned_on.lower_is_better else 1
        scored: list[Scored] = []
        while len(scored) < budget.trials and (points := searcher.next_round(scored)):
            points = points[: budget.trials - len(scored)]
            scores = self._scores([(point, budget.seeds) for point in points], used)
            scored += zip(points, [score and sign * score for score in scores], strict=True)
        trials = [Trial(settings=point, score=score and sign * score) for point, score in scored]
        finished = [number for number, (_, score) in enumerate(scored) if score is not None]
        finalists = sorted(finished, key=lambda one: (one > 0, -(scored[one][1] or 0)))[:_FINALISTS]
        turns = [
            (finalists[turn % len(finalists)], budget.further_seeds(turn // len(finalists)))
            for turn in range(budget.trainings - len(scored) if finalists else 0)
        ]
        scores = self._scores([(scored[number][0], seeds) for number, seeds in turns], used)
        for (number, _), score in zip(turns, scores, strict=True):
            trials[number].confirmations.append("diverged" if score is None else score)
        return trials

    def _allows(self, point: Point) -> bool:
        try:
            self.experiment.grid.single(self.method, **point)
        except InputError:
            return False
        return True

    def _scores(self, points: list[tuple[Point, list[int]]], used: list[Record]) -> list[float | None]:
        """Each point's mean on its seeds, or None if it diverged. Adds their records to `used`."""
        experiment, finished, untrained = self.experiment, [], []
        for point, seeds in points:
            config = experiment.grid.single(self.method, **point)
            runs = [Planned(config, order, seed) for seed in seeds for order in self.budget.orders]
            records = experiment.stored(runs)
            used += records
            # It would do so again, so none of its other runs is wanted.
            has_diverged = any(self._is_divergence(point, record.error) for record in records if record.error)
            finished.append([] if has_diverged else records)
            untrained += [] if has_diverged else experiment.missing(runs)
        if untrained:
            raise _Untrained(untrained)
        metric = measured(experiment, [record for records in finished for record in records])
        if lacking := [record for records in finished for record in records if metric.read(record) is None]:
            raise InputError(f"{lacking[0].title} has no {metric.name}, so it cannot be tuned for that")
        return [float(f"{fmean(map(metric.of, records)):.8g}") if records else None for records in finished]

    def _is_divergence(self, point: Point, error: str) -> bool:
        """Past the range that its author wrote, a method may fail in any way."""
        defaults = self.experiment.grid.single(self.method).values
        is_inside = all(value == defaults[key] or value in self.space[key] for key, value in point.items())
        return error in _DIVERGENCE or not is_inside


def conditions(experiment: Experiment, method: Method, space: Space, budget: Budget) -> Conditions:
    """The experiment is on the validation split, and untuned."""
    grid = experiment.grid
    return Conditions(
        benchmark=experiment.benchmark.name,
        profile=experiment.profile,
        orders=budget.orders,
        seeds=budget.seeds,
        data=experiment.data.fingerprint,
        encoder=experiment.encoder_fingerprint(str(grid.experiment["encoder"])),
        code=method.code,
        engine=ENGINE_VERSION,
        settings={key: value for key, value in grid.experiment.items() if key not in SCORING_KEYS},
        fixed=grid.variant(method, grid.single(method)),
        space=fingerprint(space),
        metric=experiment.metric.name,
        lower_is_better=experiment.metric.lower_is_better,
    )


def changes(then: Conditions, now: Conditions) -> list[str]:
    """What the trials had that today's runs lack. A further --set is a variant, which its row names."""
    settings = without_none(IMPLIED) | then.settings
    before = {key: value for key, value in settings.items() if now.settings.get(key, value) != value}
    changed = {
        "its code": then.code != now.code,
        "its search space": then.space != now.space,
        "the harness's arithmetic": then.engine != now.engine,
        "the benchmark": (then.benchmark, then.profile) != (now.benchmark, now.profile),
        # A fingerprint is empty where the files were not found.
        "the data": now.data not in ("", then.data),
        "the encoder": now.encoder not in ("", then.encoder),
        f"the settings (then {show(before)})": bool(before),
        f"its --set (the trials had {show(then.fixed)})": not then.fixed.items() <= now.fixed.items(),
    }
    return [what for what, has_changed in changed.items() if has_changed]
