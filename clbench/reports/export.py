"""Records as rows, one a run."""

import csv
import io
from typing import Any

from clbench.records.derived import forgetting_of, incremental_accuracy, machine_of, seen_accuracies
from clbench.records.record import Record
from clbench.records.settings import Settings
from clbench.reports.tables.formats import csv_text

_LEADING = (
    "run_id",
    "benchmark",
    "profile",
    "method",
    "variant",
    "train_size",
    "split",
    "order",
    "seed",
    "average",
)
_COUNTS = ("optimizer_steps", "memory_reads", "memory_peak", "seconds")
_TRAILING = ("status", "synthetic", "test_size", "encoder", "data_fingerprint")
_MEASURES = (
    "incremental",
    "forgetting",
    "task_aware",
    "state_bytes",
    "train_flops",
    "test_flops",
    "machine",
    "bytes_outside_memory",
    "macro_f1",
    "anytime",
    "online",
)
_AFTER_TASK = "after_task_"


def run_row(record: Record, variant: str, status: str) -> dict[str, Any]:
    run, outcome = record.identity, record.outcome
    # In a stored run, a method's own setting may have the same name. That is in `variant`.
    settings = {key: value for key, value in run.config.settings.items() if key not in run.config.options}
    row = settings | {
        "run_id": record.run_id,
        "benchmark": record.benchmark.name,
        "profile": record.profile,
        "method": record.method.name,
        "variant": variant,
        "split": run.split,
        "order": run.order,
        "seed": run.seed,
        "status": status,
        "synthetic": record.benchmark.synthetic,
        "data_fingerprint": run.data,
    }
    return row | scores_of(record) | {"machine": machine_of(record)} if outcome else row


def scores_of(record: Record) -> dict[str, Any]:
    outcome = record.result
    return (
        {"average": outcome.average}
        | {f"acc_{task}": outcome.accuracy[task] for task in record.benchmark.tasks}
        | {key: getattr(outcome, key) for key in _COUNTS}
        | {key: value for key, value in outcome.measures.items() if isinstance(value, int | float)}
        | {"incremental": incremental_accuracy(record), "forgetting": forgetting_of(record)}
        | {f"{_AFTER_TASK}{count}": value for count, value in enumerate(seen_accuracies(record), 1)}
    )


def columns_of(rows: list[dict[str, Any]]) -> list[str]:
    present = dict.fromkeys(key for row in rows for key in row)
    tasks = [key for key in present if key.startswith("acc_")]
    settings = [key for key in present if key in Settings.model_fields]
    return list(dict.fromkeys([*_LEADING, *tasks, *_COUNTS, *_TRAILING, *settings, *_MEASURES, *present]))


def rows_to_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns_of(rows), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {key: csv_text(value) if isinstance(value, str) else value for key, value in row.items()}
        for row in rows
    )
    return text.getvalue()
