"""From --set to the settings of each run."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from clbench.discovery.groups import PAPER_METHODS, is_reference
from clbench.discovery.method import Method, parse_option
from clbench.models.weights import public_name
from clbench.planning.request import Overrides
from clbench.records.identity import Config
from clbench.records.record import MethodFacts, Record
from clbench.records.settings import (
    EPISODE_KEYS,
    EXPERIMENT_KEYS,
    FULL_SIZE,
    ROWS_PER_CLASS,
    VARIANT_KEYS,
    Settings,
    Value,
    make_settings,
)
from clbench.records.tuning import NEVER_TUNED, Tuning
from clbench.support.errors import InputError, unknown


def show(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{key}={'none' if value is None else value}" for key, value in values.items())


@dataclass(frozen=True)
class Grid:
    # The profile's and the benchmark's settings.
    defaults: dict[str, Any]
    overrides: Overrides
    classes: int
    # Under --tuned, each method's winner takes the place of its defaults.
    tuning: Tuning | None = None

    def check(self, methods: Sequence[MethodFacts], known: Iterable[MethodFacts] = ()) -> None:
        """Refuses an override that would reach none of these methods."""
        by_name = {method.name: method for method in methods}
        for target in self.overrides:
            scope, _, key = target.rpartition(".")
            if scope and scope not in by_name:
                raise unknown(f"method (in --set {target})", scope, by_name)
            if scope and key in (*EXPERIMENT_KEYS, FULL_SIZE) and key not in by_name[scope].defaults:
                raise InputError(
                    f"--set {target}: {key} is the same for all methods of a table; write --set {key}=..."
                )
            reached = [by_name[scope]] if scope else methods
            valid = dict.fromkeys(key for method in reached for key in _keys(method))
            if key not in valid:
                if not scope and (owners := [method.name for method in known if key in _keys(method)]):
                    raise InputError(
                        f"no chosen method has the setting {key}; these have: {', '.join(owners)}"
                    )
                error = unknown(f"setting of {scope}" if scope else "setting", key, [*valid, FULL_SIZE])
                is_own = scope and not (scope in PAPER_METHODS or is_reference(by_name[scope]))
                hint = f" A method's setting needs a type, as in `{key}: float = 1.0`." if is_own else ""
                raise InputError(f"{error}{hint}")
        for method in methods:
            self.asked(method)

    def asked(self, method: MethodFacts) -> list[Config]:
        """Every combination of the overrides that reach the method."""
        lists = self.reaching(method)
        combinations = itertools.product(*lists.values())
        configs = [self._build(method, dict(zip(lists, values, strict=True))) for values in combinations]
        return list({config.key: config for config in configs}.values())

    def single(self, method: MethodFacts, /, **changes: Any) -> Config:
        """The overrides that are not swept, and then `changes`."""
        fixed = {key: values[0] for key, values in self.reaching(method).items() if len(values) == 1}
        return self._build(method, fixed | changes)

    def default(self, method: MethodFacts, /, **changes: Any) -> Config:
        """The method's own row in this experiment."""
        return self._build(method, changes)

    @cached_property
    def swept(self) -> list[str]:
        """The settings of the experiment that were given several values."""
        return [key for key, values in self._of_experiment.items() if len(values) > 1]

    @property
    def _of_experiment(self) -> Overrides:
        return {key: self.overrides[key] for key in EXPERIMENT_KEYS if key in self.overrides}

    @cached_property
    def experiment(self) -> dict[str, Value]:
        """The settings that all rows of a table share."""
        given = {key: values[0] for key, values in self._of_experiment.items()}
        settings = make_settings(self.defaults | given).model_dump()
        return {key: settings[key] for key in EXPERIMENT_KEYS}

    def variant(self, method: MethodFacts, config: Config) -> dict[str, Value]:
        """What sets a row apart from the method's untuned defaults."""
        options, values = self._options(method, {}), config.values
        defaults = options | {key: self.defaults[key] for key in VARIANT_KEYS} | method.settings | options
        return {key: values[key] for key, default in defaults.items() if values.get(key, default) != default}

    def departures(self, method: MethodFacts, config: Config) -> dict[str, Value]:
        """What sets a row apart from the method's own row, which under --tuned is at its winner."""
        winner, values = self.winner(method), config.values
        shown = self.variant(method, config) | {key: values.get(key) for key in winner}
        return {key: value for key, value in shown.items() if key not in winner or winner[key] != value}

    def is_moved_by_winner(self, method: MethodFacts) -> bool:
        return self.single(method).key != replace(self, tuning=None).single(method).key

    def has_winner(self, method: MethodFacts, config: Config) -> bool:
        """Whether a stored run has the winner's values, whatever its other settings."""
        is_tuned = self.tuning is not None and method.name in self.tuning.methods
        return is_tuned and self.winner(method).items() <= config.values.items()

    def is_based_on_winner(self, record: Record) -> bool:
        """Whether it is at the winner, or at a variant of it."""
        winner = self.winner(record.method)
        return self.has_winner(record.method, record.identity.config) or bool(
            winner and record.winner == winner
        )

    def differences(self, method: MethodFacts, config: Config) -> str:
        """The variant, and any swept setting of the experiment."""
        swept = {key: config.settings[key] for key in self.swept}
        return show(swept | self.variant(method, config) | self.passes(config))

    def passes(self, config: Config) -> dict[str, Value]:
        """Shown also where they are the method's own default, since they change the protocol."""
        epochs = config.settings["epochs"]
        return {} if epochs == self.defaults["epochs"] else {"epochs": epochs}

    def admits(self, method: MethodFacts, config: Config) -> bool:
        """Whether a stored run has one of the given values of each override that reaches its method."""
        if self.tuning and (
            method.name not in self.tuning.methods
            or self.departures(method, config).keys() - self.reaching(method).keys()
        ):
            return False
        for key, given in self.reaching(method).items():
            candidates = [
                self._build(method, {key: public_name(str(value)) if key == "encoder" else value})
                for value in given
            ]
            if config.values.get(key) not in [other.values[key] for other in candidates]:
                return False
        return True

    def reaching(self, method: MethodFacts) -> Overrides:
        """The overrides that apply to the method, by their bare keys."""
        keys = _keys(method)
        scoped = {
            key: self.overrides[name] for key in keys if (name := f"{method.name}.{key}") in self.overrides
        }
        return {key: values for key, values in self.overrides.items() if key in keys} | scoped

    def winner(self, method: MethodFacts) -> dict[str, Value]:
        if self.tuning is None or method.name not in self.tuning.methods:
            return {}
        winner = self.tuning.methods[method.name].winner
        try:
            for key in winner.keys() - tunable_keys(method):
                raise unknown("setting to tune", key, tunable_keys(method))
            if isinstance(method, Method):
                parsed = replace(self, tuning=None).default(method, **winner).values
                return {key: parsed[key] for key in winner}
        except InputError as error:
            raise InputError(
                f"the winner of {method.name} does not fit it, so tune it again: {error}"
            ) from error
        # Only its records are here, so the file's own types must serve.
        return {
            key: None if value == "none" and not isinstance(method.defaults.get(key), str) else value
            for key, value in winner.items()
        }

    def _build(self, method: MethodFacts, values: dict[str, Any]) -> Config:
        winner = {key: value for key, value in self.winner(method).items() if key not in values}
        harness = {key: value for key, value in (winner | values).items() if key not in method.defaults}
        settings = make_settings(self.defaults | self.experiment | method.settings | harness)
        if settings.frozen and settings.precision != "fp32":
            raise InputError(
                "a frozen encoder's runs are always fp32; leave precision out, or use --profile small"
            )
        options = self._options(method, {key: value for key, value in values.items() if key not in harness})
        options |= {key: value for key, value in winner.items() if key not in harness}
        size = options.get("memory_size")
        if "memory_size" in values and isinstance(size, int) and size < self.classes:
            raise InputError(
                f"memory_size {size} is less than the {self.classes} classes, so some would get no example; "
                f"use {self.classes} or more"
            )
        return Config(method=method.name, settings=settings.model_dump(), options=options)

    def _options(self, method: MethodFacts, given: dict[str, Any]) -> dict[str, Value]:
        options = method.defaults | {key: parse_option(method, key, value) for key, value in given.items()}
        if options.get("memory_size") == "auto":
            options["memory_size"] = ROWS_PER_CLASS * self.classes
        elif options.get("memory_size", 0) is None:
            options["memory_size"] = "unlimited"
        return options


def tunable_keys(method: MethodFacts) -> list[str]:
    keys = [key for key in _keys(method) if key in VARIANT_KEYS or key in method.defaults]
    return [key for key in keys if key not in NEVER_TUNED]


def _keys(method: MethodFacts) -> list[str]:
    applies = dict.fromkeys(EPISODE_KEYS, method.episodic) | {"each_order": method.order_free}
    return [*(key for key in Settings.model_fields if applies.get(key, True)), *method.defaults]
