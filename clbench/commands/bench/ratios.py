"""`clbench bench`: the plain loop and the harness in turn, on the same rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tabulate import tabulate

from clbench.commands.bench.workloads import Timing, Workload
from clbench.execution.calls import imported
from clbench.execution.devices import examine_devices, warn_of_emulation
from clbench.execution.pool import Pool
from clbench.execution.prepare import prepare_jobs
from clbench.execution.sweep import open_sweep
from clbench.planning.experiment import Experiment
from clbench.planning.request import Request, profile_name
from clbench.records.settings import PROFILES, Settings
from clbench.support.console import progress
from clbench.support.errors import InputError, unknown
from clbench.support.files import read_json
from clbench.support.machine import processor_name, usable_cores

_METHODS = {"replay": "Replay", "oml-er": "OML-ER", "maml-cl-all": "MAML-CL"}
_IN_WORDS = {"seq-lora": "LoRA"}
# Models whose layers have the names that the adapter asks for.
_WITH_LORA = ("bert", "albert", "roberta")
_HEADER = [
    *("Work", "Plain examples/s", "clbench examples/s", "Ratio"),
    *("Plain peak MB", "clbench peak MB", "Of matmul rate", "Difference"),
]


@dataclass(frozen=True)
class Choices:
    rows: int | None
    repeats: int | None
    only: str | None
    padded: bool


def measure_ratios(request: Request, choices: Choices) -> str:
    # The plain loops have a full head.
    in_words = PROFILES[profile_name(request.profile)].get("answers_in") == "words"
    methods = list(_IN_WORDS if in_words else _METHODS)
    request = replace(request, methods=methods, overrides=request.overrides | {"head": ["full"]})
    with open_sweep(request, trains=True) as sweep:
        return _measure(sweep.experiment, sweep.pool, choices)


def _measure(experiment: Experiment, harness: Pool, choices: Choices) -> str:
    is_slow = experiment.profile in ("paper", "t5") and experiment.devices == ["cpu"]
    repeats = choices.repeats or (1 if is_slow else 3)
    workloads = _workloads(experiment, harness, choices, 50 if is_slow else 450)
    first = next(iter(workloads.values()))
    if choices.only:
        workloads = _chosen(workloads, choices.only)
    settings = first.job.settings
    lines = []
    # The padded loop has none of the workers' tuning. The careful loop has all of it.
    with (
        Pool(environment=harness.environment if first.careful else {}) as plain,
        progress("Timing (rounds)", len(workloads) * repeats) as advance,
    ):
        rate = _ask(harness, "matrix_rate", first)
        kind = "_words" if experiment.in_words else ""
        for title, work in workloads.items():
            # This also warms the server up.
            operations, rounds = _ask(harness, f"time_harness{kind}", work).flops, []
            for _ in range(repeats):
                rounds.append(
                    (_ask(plain, f"time_plain{kind}", work), _ask(harness, f"time_harness{kind}", work))
                )
                advance(1)
            theirs, ours = (min(side, key=lambda one: one.seconds) for side in zip(*rounds, strict=True))
            lines.append([title, *_figures(theirs, ours, operations / rate)])
    scope = (
        "whole runs with their scoring" if first.train_rows is None else f"{first.train_rows} examples a task"
    )
    hardware = processor_name() if first.job.device == "cpu" else first.job.device
    opponent = "careful" if first.careful else "padded"
    return "\n".join(
        [
            f"{settings.encoder} in {settings.precision} against the {opponent} loop, {scope}, the fastest "
            f"of {repeats}. {hardware}, {settings.threads} thread(s), {rate / 1e9:,.0f} GFLOPS in a large "
            "matrix product.\n",
            tabulate(lines, _HEADER, "pipe", disable_numparse=True, colalign=["left", *["right"] * 7]),
            "\nDifference: between the two sides' weight updates (in Evaluation, scores), relative in norm.",
        ]
    )


def _workloads(
    experiment: Experiment, pool: Pool, choices: Choices, default_rows: int
) -> dict[str, Workload]:
    if any(key not in Settings.model_fields or len(given) > 1 for key, given in experiment.overrides.items()):
        raise InputError("the benchmark takes one value for a setting, and no setting of a method")
    rows, careful = choices.rows, experiment.is_frozen or not choices.padded
    if not experiment.is_frozen:
        rows = rows or default_rows
        experiment.overrides.setdefault("threads", [usable_cores()])
    pool.size = usable_cores()
    examine_devices(pool, experiment.devices)
    jobs = [
        replace(job, device=experiment.devices[0])
        for job in prepare_jobs(experiment, pool, experiment.plan(1, 0))
    ]
    settings = jobs[0].settings
    warn_of_emulation(experiment.devices, [settings])
    if experiment.in_words:
        return {"LoRA": Workload(jobs[0], rows, 0, True), "Evaluation": Workload(jobs[0], rows, rows, True)}
    least = -(-(settings.support_batches + 1) // len(jobs[0].stream.order)) * settings.batch_size
    if rows is not None and rows < least:
        raise InputError(f"--rows {rows} does not fill an episode; use {least} or more")
    workloads = {_METHODS[job.method.name]: Workload(job, rows, 0 if rows else None, careful) for job in jobs}
    model_type = read_json(jobs[0].encoder_folder / "config.json")["model_type"]
    if model_type in _WITH_LORA and not experiment.is_frozen:
        workloads["LoRA"] = replace(workloads["Replay"], lora=True)
    test_rows = rows or max(scored for _, scored in jobs[0].spec.rows.values())
    return workloads | {"Evaluation": Workload(jobs[0], 0, test_rows, careful)}


def _chosen(workloads: dict[str, Workload], names: str) -> dict[str, Workload]:
    titles = {title.lower(): title for title in workloads}
    wanted = [name.strip().lower() for name in names.split(",")]
    for name in wanted:
        if name not in titles:
            raise unknown("work", name, titles)
    return {titles[name]: workloads[titles[name]] for name in wanted}


def _ask(pool: Pool, function: str, work: Workload) -> Any:
    return pool.ask(imported, "commands.bench.timing", function, work)


def _figures(plain: Timing, harness: Timing, ideal_seconds: float) -> list[str]:
    difference = np.linalg.norm(harness.result - plain.result) / np.linalg.norm(plain.result)
    speeds = [plain.rows / side.seconds for side in (plain, harness)]
    return [
        *(f"{speed:,.{2 if speed < 100 else 0}f}" for speed in speeds),
        f"{plain.seconds / harness.seconds:.2f}",
        *(f"{side.peak_memory_mb:,}" for side in (plain, harness)),
        f"{ideal_seconds / harness.seconds:.0%}",
        f"{difference:.0e}",
    ]
