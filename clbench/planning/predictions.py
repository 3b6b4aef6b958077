"""Joining stored predictions to their examples, and measuring them by a user's metric."""

import math
from dataclasses import asdict, replace

from clbench.data.selection import SAMPLE_KEYS
from clbench.planning.experiment import Experiment
from clbench.planning.metrics import Metric
from clbench.records.identity import Identity
from clbench.records.predictions import ScoredExamples
from clbench.records.record import Record
from clbench.records.settings import make_settings
from clbench.support.errors import InputError
from clbench.support.files import cached_json, digest

_SIGNIFICANT_DIGITS = 4


def _sample_key(run: Identity) -> str:
    return digest([run.data, run.split, run.engine, *(run.config.settings[key] for key in SAMPLE_KEYS)])


def scored_examples(experiment: Experiment, run: Identity) -> ScoredExamples:
    """A sweep leaves them in the cache, so that reading them needs no --data."""

    def read() -> dict[str, object]:
        corpus = experiment.corpus
        if corpus.fingerprint != run.data:
            raise InputError("the run is of other data than is here now; name its data with --data or data=")
        scored = [task.scored for task in corpus.sample(make_settings(run.config.settings))]
        names = corpus.class_names
        if len(set(names)) < len(names):
            # Otherwise a wrong answer from another label space would look right.
            names = [f"{space}: {name}" for (space, _), name in zip(corpus.classes, names, strict=True)]
        texts = [text for some in scored for text in some.texts]
        return asdict(
            ScoredExamples(texts, [label for some in scored for label in some.labels.tolist()], names)
        )

    return ScoredExamples(**cached_json("scored", _sample_key(run), read))  # type: ignore[arg-type]


def measured(experiment: Experiment, records: list[Record]) -> Metric:
    """The experiment's metric, with its values for these runs as far as they have predictions."""
    metric, known = experiment.metric, experiment.own_values
    if metric.own is None:
        return metric
    paths = {id(one): path for one in records if one.outcome and (path := experiment.store.predictions(one))}
    samples: dict[str, list[Record]] = {}
    for record in records:
        if id(record) in paths and paths[id(record)] not in known:
            samples.setdefault(_sample_key(record.identity), []).append(record)
    for same in samples.values():
        runs = [(paths[id(record)], record.identity.tasks) for record in same]
        values = experiment.apply_metric(metric.own, scored_examples(experiment, same[0].identity), runs)
        known.update(zip((path for path, _ in runs), values, strict=True))
    by_run = {record.run_id: known[paths[id(record)]] for record in records if id(record) in paths}
    largest = max(map(abs, by_run.values()), default=0) or 1
    decimals = max(_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest)), 0)
    return replace(metric, read=lambda record: by_run.get(record.run_id), decimals=decimals)
