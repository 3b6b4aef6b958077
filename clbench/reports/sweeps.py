"""The stored runs that differ from a method's own row in one setting alone."""

from collections import Counter
from dataclasses import dataclass, replace

from clbench.records.identity import Config
from clbench.records.settings import Value
from clbench.reports.results import Results
from clbench.reports.standings import Standing, standing_of


@dataclass(frozen=True)
class Sweeps:
    setting: str
    # Those that all points have. Orders differ in difficulty, so every point rests on the same ones.
    orders: list[int]
    # By method, and then by the setting's value.
    points: dict[str, dict[Value, Standing]]

    @property
    def values(self) -> list[Value]:
        """Numbers first, in order."""
        found = {value for points in self.points.values() for value in points}
        return sorted(
            found, key=lambda value: (0, value) if isinstance(value, int | float) else (1, str(value))
        )


def sweeps_over(results: Results, setting: str) -> Sweeps:
    found: dict[str, dict[Value, Config]] = {}
    for config in {run.identity.config.key: run.identity.config for run in results.records}.values():
        own = results.config(config.method) if config.method in (results.only or results.methods) else None
        if (
            own
            and setting in own.values
            and own.values | {setting: config.values.get(setting)} == config.values
        ):
            found.setdefault(config.method, {})[config.values[setting]] = config
    found = {method: configs for method, configs in found.items() if len(configs) > 1}
    covered = [standing_of(results, config).orders for some in found.values() for config in some.values()]
    if not (counts := Counter(order for orders in covered for order in sorted(orders))):
        return Sweeps(setting, [], {})
    commonest = counts.most_common(1)[0][0]
    shared = replace(results, orders=sorted(set.intersection(*(one for one in covered if commonest in one))))
    sweeps = {}
    for method, configs in found.items():
        points = {value: standing_of(shared, config) for value, config in configs.items()}
        if (
            len(points := {value: one for value, one in points.items() if one.orders == set(shared.orders)})
            > 1
        ):
            sweeps[method] = points
    return Sweeps(setting, shared.orders, sweeps)
