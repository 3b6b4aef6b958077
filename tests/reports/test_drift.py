from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

from clbench.records.store import Store
from clbench.reports.drift import compare_runs, describe_findings
from tests.helpers.commands import CHECKOUT
from tests.helpers.runs import catalog


@cache
def board(name):
    return Store(CHECKOUT / "results/published" / name).load()


def published(profile, method="replay"):
    records = [
        run
        for run in board(f"maml-cl/{profile}")
        if (run.method.name, *run.identity.place[1:]) == (method, 1, 0) and not run.tuned
    ]
    (chosen,) = records
    return chosen


def as_a_split(record):
    return record.model_copy(update={"benchmark": record.benchmark.model_copy(update={"is_split": True})})


def at_another_rate(record):
    record = record.model_copy(deep=True)
    record.identity.config.settings["lr"] = 1e-5
    return record


def retrained(record, environment, points=0, steps=0, loss_factor=1):
    shifts = points if isinstance(points, list) else [points] * len(record.result.accuracy)
    tasks = record.result.accuracy.items()
    accuracy = {task: value + shift for (task, value), shift in zip(tasks, shifts, strict=True)}
    outcome = record.result.model_copy(
        update={
            "accuracy": accuracy,
            "overall": record.result.average + fmean(shifts),
            "optimizer_steps": record.result.optimizer_steps + steps,
            "mean_loss": record.result.mean_loss * loss_factor,
        }
    )
    method = catalog().methods[record.method.name].facts()
    return record.model_copy(
        update={"outcome": outcome, "environment": record.environment | environment, "method": method}
    )


@pytest.mark.parametrize(
    ("profile", "environment", "forgiven"),
    [
        ("small", {}, False),
        ("small", {"clbench": "9.0"}, False),
        ("small", {"instructions": "other"}, True),
        ("small", {"cpu": "other"}, True),
        ("small", {"torch": "other"}, True),
        ("quick", {"instructions": "other"}, False),
    ],
)
def test_at_shared_rates_only_fine_tuning_with_other_rounding_may_shift_by_points(
    profile, environment, forgiven
):
    old = published(profile)
    finding = compare_runs(old, retrained(old, environment, points=2))
    assert (finding.failure is None) == forgiven
    assert ("wide tolerance" in describe_findings([finding], Path("stored"))) == forgiven


@pytest.mark.parametrize(("environment", "forgiven"), [({"cpu": "other"}, True), ({}, False)])
@pytest.mark.parametrize("changed", [as_a_split, at_another_rate])
def test_some_frozen_runs_may_shift_on_another_processor_only(changed, environment, forgiven):
    old = changed(published("quick"))
    finding = compare_runs(old, retrained(old, environment, points=2))
    assert (finding.failure is None) == forgiven
    assert ("wide tolerance" in describe_findings([finding], Path("stored"))) == forgiven


@pytest.mark.parametrize(
    ("change", "figures"),
    [
        # The largest shifts measured between two processors: 6.82 on a task, and 1.59 on average.
        ({"points": [6.82, -2.05, 0], "loss_factor": 1.012}, []),
        ({"points": -3}, ["average"]),
        ({"points": [0, -11, 5]}, ["acc_agnews"]),
        ({"loss_factor": 1.05}, ["mean_loss"]),
    ],
)
def test_the_moderate_tolerance_admits_the_measured_noise_and_still_fails(change, figures):
    old = as_a_split(published("quick", "der++"))
    finding = compare_runs(old, retrained(old, {"cpu": "other"}, **change))
    assert [measure.name for measure in finding.measures if measure.drifted] == figures


def test_one_gpu_is_not_expected_to_repeat_itself():
    old = retrained(published("small"), {"gpu": "some"})
    assert compare_runs(old, retrained(old, {}, points=2)).failure is None


@pytest.mark.parametrize(
    ("change", "figure"),
    [({"points": -10}, "average"), ({"loss_factor": 1.1}, "mean_loss"), ({"steps": 1}, "optimizer_steps")],
)
def test_the_wide_tolerance_still_fails(change, figure):
    old = published("small")
    assert compare_runs(old, retrained(old, {"cpu": "other"}, **change)).failure.startswith(figure)


@pytest.mark.parametrize(
    ("environment", "points", "forgiven"),
    [({"cpu": "other"}, 15, True), ({"cpu": "other"}, 25, False), ({}, 2, False)],
)
def test_maml_has_more_room_on_another_processor_only(environment, points, forgiven):
    old = published("small", "maml")
    assert (compare_runs(old, retrained(old, environment, points=points)).failure is None) == forgiven
