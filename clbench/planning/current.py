"""Deciding which stored records are current."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from clbench.discovery.groups import in_table_order
from clbench.discovery.inputs import changed_inputs
from clbench.planning.experiment import Experiment
from clbench.records.record import MethodFacts, Record
from clbench.records.settings import ENGINE_VERSION
from clbench.records.store import Manifest


@dataclass(frozen=True)
class Current:
    """What a record must have been trained with to count."""

    methods: Mapping[str, MethodFacts]
    # By split.
    data: Mapping[str, str]
    encoder: Callable[[str], str | None]
    orders: list[list[str]]
    # None for published records, which stand whatever code made them.
    engine: int | None

    def __contains__(self, record: Record) -> bool:
        run, method = record.identity, self.methods[record.method.name]
        is_same_code = (run.code, run.engine) == (method.code, self.engine)
        return (
            (self.engine is None or (is_same_code and not changed_inputs(record.inputs, method)))
            and run.data == self.data.get(run.split)
            and run.encoder == self.encoder(str(run.config.settings["encoder"]))
            and self.orders[run.order - 1 : run.order] == [run.tasks]
        )

    def among(self, records: Iterable[Record]) -> list[Record]:
        """The current ones. Where a method's inputs cannot be checked, a row keeps only its newest."""
        return one_version_a_row([record for record in records if record in self])


def with_recorded(found: Mapping[str, MethodFacts], records: list[Record]) -> dict[str, MethodFacts]:
    """A method whose file was not found is known by its newest record."""
    return in_table_order({record.method.name: record.method for record in records} | dict(found))


def one_version_a_row(records: list[Record]) -> list[Record]:
    """Of each row's records, oldest first, those with its newest's code, inputs, data, encoder and engine."""
    rows: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    kept = []
    for record in reversed(records):
        run = record.identity
        version, inputs = rows.setdefault((run.config.key, run.split), (run.version, {}))
        if run.version == version and record.agrees_with(inputs):
            inputs.update(record.inputs)
            kept.append(record)
    return kept[::-1]


def last_outdated(records: list[Record], found: Mapping[str, MethodFacts]) -> list[Record]:
    """Of outdated records, those that made up the last tables. An earlier release's come before others."""
    records = [record for record in records if record.identity.engine < ENGINE_VERSION] or records
    newest = records[-1].identity
    records = [
        record
        for record in records
        if (record.identity.engine, record.identity.data) == (newest.engine, newest.data)
        and records[-1].benchmark.orders[record.identity.order - 1 :][:1] == [record.identity.tasks]
    ]
    codes = {record.method.name: record.identity.code for record in records}
    # An edit may have been taken back since.
    stored = {record.identity.code for record in records}
    codes |= {name: method.code for name, method in found.items() if method.code in stored}
    return one_version_a_row([one for one in records if one.identity.code == codes[one.method.name]])


def current_in(experiment: Experiment) -> Current:
    methods = with_recorded(experiment.catalog.methods, experiment.records)
    data = {str(experiment.split): experiment.data.fingerprint}
    return Current(
        methods,
        data,
        experiment.encoder_fingerprint,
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
        records[-1].benchmark.orders,
        engine,
    )
