"""Which of a task's examples are trained on and which are scored. Needs only their labels."""

from dataclasses import dataclass

from clbench.data.readers.scan import Scan
from clbench.data.sampling import Rows, Sampler
from clbench.data.spec import Benchmark
from clbench.data.task_spec import Split, TaskSpec
from clbench.records.settings import Settings
from clbench.support.errors import InputError

# The settings on which a sample depends.
SAMPLE_KEYS = ("train_size", "test_size", "curve_size", "sample_seed", "validation_share")


@dataclass(frozen=True)
class Selection:
    task: TaskSpec
    trained: Rows
    scored_source: Scan
    scored: Rows


def select(
    benchmark: Benchmark, task: TaskSpec, scans: dict[Split, Scan], settings: Settings, validation: bool
) -> Selection:
    def take(sampler: Sampler, rows: Rows, key: str) -> Rows:
        size, tasks = getattr(settings, key), benchmark.tasks_per_source
        if size and size * tasks > len(rows) and benchmark.exact_sizes:
            raise InputError(
                f"{key} is {size:,}, but {'a task' if benchmark.split else task.name} has "
                f"{len(rows) // tasks:,} examples; try --set {key}={len(rows) // tasks}"
            )
        return sampler.first(rows, size and size * tasks)

    train = scans["train"]
    training = scoring = Sampler(train.labels, settings.sample_seed)
    rows, scored = training.hold_out(training.order, held_out_for_test(task, train))
    trained = take(training, rows, "train_size")
    source = scans.get("validation" if validation else "test", train)
    if source is not train:
        scoring = Sampler(source.labels, settings.sample_seed)
        scored = scoring.order
    elif validation:
        trained, scored = training.hold_out(
            trained, _share(task, train, len(trained), settings.validation_share)
        )
    if not validation:
        scored = take(scoring, scored, "test_size")
    scored = scoring.starting_evenly(scored, settings.curve_size)
    return Selection(task, trained, source, scored)


def held_out_for_test(task: TaskSpec, train: Scan) -> int:
    return 0 if task.has_test_split else _share(task, train, len(train.labels), task.test_share)


def _share(task: TaskSpec, train: Scan, rows: int, share: float) -> int:
    """The number of examples to hold out, leaving at least as many as there are classes."""
    count = min(max(round(rows * share), 1), rows - len(train.classes))
    if count < 1:
        raise InputError(f"{task.subject} has too few training examples ({rows}) to hold any out")
    return count
