"""Warning of settings that do not suit the data, before anything is trained."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from clbench.data.corpus import TaskTexts
from clbench.discovery.method import Method
from clbench.planning.experiment import Experiment
from clbench.records.identity import Config, Planned
from clbench.records.settings import make_settings

Labels = NDArray[np.int64]


def labels_by_task(
    experiment: Experiment, sample: list[TaskTexts], order: int
) -> dict[str, tuple[Labels, Labels]]:
    """Each task's classes in training and in scoring, one for each example."""
    labels = {}
    for task in sample:
        train, held_out = np.split(task.train.labels, [len(task.train.labels) - task.held_out])
        labels[task.name] = train, task.test.labels if task.test else held_out
    if (groups := experiment.corpus.class_groups(order)) is None:
        return labels
    ((train, test),) = labels.values()
    return {
        name: (train[np.isin(train, classes)], test[np.isin(test, classes)])
        for name, classes in groups.items()
    }


def odd_settings(experiment: Experiment, runs: list[Planned], sample: list[TaskTexts]) -> Iterable[str]:
    classes = experiment.data.classes
    labels = {order: labels_by_task(experiment, sample, order) for order in {run.order for run in runs}}
    short: dict[str, dict[str, None]] = {}
    for config, order, _ in {(run.config.key, run.order): run for run in runs}.values():
        method = experiment.catalog.methods[config.method]
        size = config.options.get("memory_size")
        if isinstance(size, int) and size % classes:
            yield (
                f"memory_size {size} does not divide among {classes} classes: "
                f"a class-balanced memory holds {size // classes} a class, {size - size % classes} in all"
            )
        if method.sparse_replay:
            stream = [labels[order][name][0] for name in experiment.facts.orders[order - 1]]
            replaying = _tasks_with_a_replay(method, config, stream)
            if 2 * replaying < len(stream):
                problem = (
                    "most tasks get no replay" if replaying else "the stream is too short for any replay"
                )
                short.setdefault(problem, {})[method.name] = None
    for problem, names in short.items():
        advice = "lower replay_interval with --set, or in the benchmark's [settings]"
        yield f"{problem} by {', '.join(names)}; {advice}"


def _tasks_with_a_replay(method: Method, config: Config, stream: list[Labels]) -> int:
    settings, per_class = make_settings(config.settings), config.options.get("rows_per_class")
    batches = [
        -(-np.bincount(labels).max() // per_class)
        if isinstance(per_class, int)
        else -(-len(labels) // settings.batch_size)
        for labels in stream
    ]
    # An episode that replays takes no query from the stream.
    by_episodes = settings.episodes_between_replays * (settings.support_batches + 1) - 1
    period = by_episodes if method.episodic else settings.batches_between_replays
    return int(np.count_nonzero(np.diff(np.cumsum([0, *batches]) * settings.epochs // period)))
