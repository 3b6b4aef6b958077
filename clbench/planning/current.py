"""Deciding which stored records are current."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from clbench.discovery.groups import in_table_order
from clbench.planning.experiment import Experiment
from clbench.records.identity import Config
from clbench.records.record import MethodFacts, Record
from clbench.records.settings import ENGINE_VERSION, Value
from clbench.records.store import Manifest


@dataclass(frozen=True)
class Current:
    """What a record must have been trained with to count."""

    methods: Mapping[str, MethodFacts]
    # By split.
    data: Mapping[str, str]
    encoder: Callable[[str], str | None]
    revisions: Callable[[Config, str], dict[str, Value]]
    orders: list[list[str]]
    # None for published records, which stand whatever code made them.
    engine: int | None

    def __contains__(self, record: Record) -> bool:
        run = record.identity
        return (
            (
                self.engine is None
                or (run.code, run.engine) == (self.methods[run.config.method].code, self.engine)
            )
            and run.data == self.data.get(run.split)
            and run.encoder == self.encoder(str(run.config.settings["encoder"]))
            and self.orders[run.order - 1 : run.order] == [run.tasks]
            and run.revisions == self.revisions(run.config, run.split)
        )


def in_sight(found: Mapping[str, MethodFacts], recorded: Iterable[MethodFacts]) -> dict[str, MethodFacts]:
    """An extra built-in never takes the name of a user's method."""
    own = {method.name for method in recorded if not method.is_extra}
    return {name: method for name, method in found.items() if not (method.is_extra and name in own)}


def with_recorded(found: Mapping[str, MethodFacts], records: list[Record]) -> dict[str, MethodFacts]:
    """A method whose file is not in sight is known by its newest record."""
    own = {record.method.name: record.method for record in records if not record.method.is_extra}
    recorded = {record.method.name: record.method for record in records} | own
    return in_table_order(recorded | in_sight(found, own.values()))


def current_in(experiment: Experiment) -> Current:
    methods = with_recorded(experiment.catalog.methods, experiment.records)
    data = {str(experiment.split): experiment.data.fingerprint}
    return Current(
        methods,
        data,
        experiment.encoder_fingerprint,
        lambda config, _: experiment.revisions(config),
        experiment.facts.orders,
        ENGINE_VERSION,
    )


def current_by_manifest(
    manifest: Manifest, records: list[Record], found: Mapping[str, MethodFacts] | None
) -> Current:
    data = {split: facts.fingerprint for split, facts in manifest.data.items()}
    engine = None if found is None else ENGINE_VERSION
    return Current(
        with_recorded(found or {}, records),
        data,
        manifest.encoders.get,
        manifest.revisions_of,
        records[-1].benchmark.orders,
        engine,
    )
