"""Warning of settings that do not suit the data, before anything is trained."""

from collections.abc import Iterable

import numpy as np

from clbench.data.corpus import TaskTexts
from clbench.discovery.method import Method
from clbench.planning.experiment import Experiment
from clbench.records.identity import Config, Planned
from clbench.records.settings import make_settings


def odd_settings(experiment: Experiment, runs: list[Planned], sample: list[TaskTexts]) -> Iterable[str]:
    classes = experiment.data.classes
    short = []
    for config in {run.config.key: run.config for run in runs}.values():
        method = experiment.catalog.methods[config.method]
        size = config.options.get("memory_size")
        if isinstance(size, int) and size % classes:
            yield (
                f"memory_size {size} does not divide among {classes} classes: "
                f"a class-balanced memory holds {size // classes} a class, {size - size % classes} in all"
            )
        if method.sparse_replay and not _reaches_a_replay(method, config, sample):
            short.append(method.name)
    if short:
        yield (
            f"the stream is too short for any replay by {', '.join(dict.fromkeys(short))}; "
            "lower replay_interval with --set, or in the benchmark's [settings]"
        )


def _reaches_a_replay(method: Method, config: Config, sample: list[TaskTexts]) -> bool:
    settings, per_class = make_settings(config.settings), config.options.get("rows_per_class")
    batches = 0
    for task in sample:
        labels = task.train.labels[: len(task.train.labels) - task.held_out]
        rows, size = (
            (np.bincount(labels).max(), per_class)
            if isinstance(per_class, int)
            else (len(labels), settings.batch_size)
        )
        batches += -(-rows // size)
    if method.episodic:
        return batches >= settings.episodes_between_replays * (settings.support_batches + 1) - 1
    return batches >= settings.batches_between_replays
