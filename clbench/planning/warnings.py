"""Warning of settings that do not suit the data, before anything is trained."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from clbench.data.streams import Stream
from clbench.discovery.method import Method
from clbench.planning.experiment import Experiment
from clbench.records.identity import Config, Planned
from clbench.records.settings import make_settings

Labels = NDArray[np.int64]


def odd_settings(
    experiment: Experiment, runs: list[Planned], streams: Mapping[tuple[str, int], Stream], labels: Labels
) -> Iterable[str]:
    """`streams` are by a run's key and order, and `labels` by an example's number."""
    classes = experiment.data.classes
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
            tasks = {task.name: labels[task.train] for task in streams[config.key, order].examples}
            stream = [tasks[name] for name in streams[config.key, order].order]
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
