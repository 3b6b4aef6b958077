"""The trials of a search: their runs, their scores and the winner."""

from dataclasses import dataclass
from statistics import fmean

from clbench.discovery.method import Method
from clbench.planning.experiment import Experiment
from clbench.planning.grid import show
from clbench.planning.search import Space, draw_trials
from clbench.records.identity import Config, Planned
from clbench.records.record import Record
from clbench.records.settings import ENGINE_VERSION
from clbench.records.tuning import Conditions, Search, Trial, best_trial

# The errors of arithmetic gone wrong. Any other is a fault, and says nothing about the settings.
_DIVERGENCE = ("FloatingPointError", "OverflowError", "LinAlgError", "_LinAlgError")


@dataclass(frozen=True)
class Trials:
    """The trials of one method's search."""

    experiment: Experiment
    method: Method
    space: Space
    count: int
    orders: list[int]
    seeds: list[int]

    def configs(self) -> list[Config]:
        grid = self.experiment.grid
        return [grid.single(self.method, **values) for values in draw_trials(self.space, self.count)]

    def wanted(self) -> list[Planned]:
        """A trial that has diverged would do so again, so none of its runs is wanted."""
        return [
            run for config in self.configs() if not self._has_diverged(config) for run in self._runs(config)
        ]

    def scored(self) -> list[Trial] | None:
        """None until every trial has finished or diverged."""
        trials = []
        for config in self.configs():
            scores = [record.result.average for record in self._records(config) if record.outcome]
            is_finished = len(scores) == len(self._runs(config))
            if not (is_finished or self._has_diverged(config)):
                return None
            settings = {key: config.values[key] for key in self.space}
            trials.append(Trial(settings=settings, score=round(fmean(scores), 4) if is_finished else None))
        return trials

    def search(self) -> Search | None:
        """None without a winner."""
        if not (trials := self.scored()) or not (best := best_trial(trials)):
            return None
        tuned_on = conditions(self.experiment, self.method, self.orders, self.seeds)
        records = [record for config in self.configs() for record in self._records(config)]
        tuned_on.inputs = {name: value for record in records for name, value in record.inputs.items()}
        further = self._further_trials()
        return Search(winner=best.settings, trials=trials, further_trials=further, tuned_on=tuned_on)

    def _further_trials(self) -> int:
        """On any code of the method: what they showed can still have guided this search."""
        defaults = self.configs()[0].values
        tried = {
            show({key: record.identity.config.values.get(key, defaults[key]) for key in self.space})
            for record in self.experiment.records
            if (record.method.name, record.identity.split) == (self.method.name, "validation")
        }
        return len(tried - {show({key: one.values[key] for key in self.space}) for one in self.configs()})

    def _runs(self, config: Config) -> list[Planned]:
        return [Planned(config, order, seed) for seed in self.seeds for order in self.orders]

    def _records(self, config: Config) -> list[Record]:
        wanted = {self.experiment.identity(run).run_id for run in self._runs(config)}
        return [record for record in self.experiment.unchanged if record.run_id in wanted]

    def _has_diverged(self, config: Config) -> bool:
        return any(record.error in _DIVERGENCE for record in self._records(config))


def conditions(experiment: Experiment, method: Method, orders: list[int], seeds: list[int]) -> Conditions:
    """The experiment is on the validation split, and untuned."""
    grid = experiment.grid
    return Conditions(
        benchmark=experiment.benchmark.name,
        profile=experiment.profile,
        orders=orders,
        seeds=seeds,
        data=experiment.data.fingerprint,
        encoder=experiment.encoder_fingerprint(str(grid.experiment["encoder"])),
        code=method.code,
        engine=ENGINE_VERSION,
        # The size of the test sample has no part in a validation run.
        settings={key: value for key, value in grid.experiment.items() if key != "test_size"},
        fixed=grid.variant(method, grid.single(method)),
    )


def changes(then: Conditions, now: Conditions) -> list[str]:
    """How today's runs differ from a method's trials. Winners of another benchmark are a choice."""
    changed = {"its code": then.code != now.code, "the harness's arithmetic": then.engine != now.engine}
    if (then.benchmark, then.profile) == (now.benchmark, now.profile):
        before = {key: value for key, value in then.settings.items() if now.settings.get(key, value) != value}
        changed |= {
            # A fingerprint is empty where the files were not found.
            "the data": now.data not in ("", then.data),
            "the encoder": now.encoder not in ("", then.encoder),
            f"the settings (then {show(before)})": bool(before),
            f"its --set (the trials had {show(then.fixed) or 'none'})": then.fixed != now.fixed,
        }
    return [what for what, has_changed in changed.items() if has_changed]
