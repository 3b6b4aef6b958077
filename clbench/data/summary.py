"""What was read, for `clbench data`."""

from collections import Counter
from collections.abc import Callable
from statistics import fmean, median

from tabulate import tabulate

from clbench.data.corpus import Corpus, TaskTexts
from clbench.records.settings import Settings

_CLASSES_SHOWN = 20
# Of a text, so that a very long one costs no more.
_TOKENS_COUNTED = 2000


def describe_data(
    corpus: Corpus,
    settings: Settings,
    sample: list[TaskTexts],
    count_tokens: Callable[[list[str], int], list[int]],
    kept: int,
) -> str:
    """`kept` is the number of a text's tokens that the encoder reads."""
    most = max(_TOKENS_COUNTED, kept + 1)
    labels = corpus.class_names
    overlap = corpus.overlap(sample)
    rows, details = [], []
    for task in sample:
        test = task.test.texts if task.test else []
        tokens = count_tokens(task.train.texts + test, most)
        read = [len(scan.labels) for (name, _), scan in corpus.scans.items() if name == task.name]
        counts = Counter(task.train.labels.tolist())
        rows.append(
            [
                task.name,
                f"{sum(read):,}",
                f"{len(task.train.texts):,}",
                f"{len(test):,}",
                len(counts),
                f"{fmean(tokens):.0f} / {median(tokens):.0f} / {max(tokens):,}"
                + ("+" if most in tokens else ""),
                f"{100 * fmean(count > kept for count in tokens):.1f}%",
                f"{round(overlap.get(task.name, 0) * len(test)):,}",
            ]
        )
        shown = [f"{labels[index]}: {counts[index]:,}" for index in sorted(counts)[:_CLASSES_SHOWN]]
        details.append(
            f"Classes of {task.name}: {', '.join(shown)}{', ...' if len(counts) > _CLASSES_SHOWN else ''}"
        )
        if len(read) == 1:
            details.append(f"  {'test' if task.test else 'validation'}: held out from the training file")
    header = [
        "Task",
        "Examples read",
        "Train",
        "Test",
        "Classes",
        "Tokens: mean / median / most",
        f"Cut at {kept}",
        "Test texts in train",
    ]
    kind = "synthetic benchmark" if corpus.benchmark.synthetic else "benchmark"
    orders = len(corpus.benchmark.task_orders)
    total = f"The {kind} {corpus.benchmark.name} has {len(corpus.class_names)} classes and {orders} order(s)."
    return "\n".join(
        [
            tabulate(rows, header, disable_numparse=True),
            "",
            *details,
            *(f"Note: {note}" for note in corpus.notes() + corpus.sample_notes(settings)),
            *_orders(corpus),
            total,
            f"Fingerprint: {corpus.fingerprint}",
        ]
    )


def _orders(corpus: Corpus) -> list[str]:
    benchmark, names = corpus.benchmark, corpus.class_names
    if not benchmark.split:
        return [f"Order {order}: {', '.join(tasks)}" for order, tasks in enumerate(benchmark.task_orders, 1)]
    return [
        f"Order {order}, {benchmark.titles[name]}: {', '.join(names[index] for index in group)}"
        for order in range(1, len(benchmark.task_orders) + 1)
        for name, group in (corpus.class_groups(order) or {}).items()
    ]
