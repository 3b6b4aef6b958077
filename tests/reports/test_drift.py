from pathlib import Path

import pytest

from clbench.records.record import Record
from clbench.reports.drift import compare_runs, describe_findings
from tests.helpers.commands import CHECKOUT
from tests.helpers.runs import catalog


def published(profile, method="replay"):
    paths = CHECKOUT.glob(f"results/published/maml-cl/{profile}/runs/{method}-o1-s0-*")
    records = [Record.model_validate_json(path.read_text()) for path in paths]
    (untuned,) = [record for record in records if not record.tuned]
    return untuned


def retrained(record, environment, points=0, steps=0, loss_factor=1):
    accuracy = {task: value + points for task, value in record.result.accuracy.items()}
    outcome = record.result.model_copy(
        update={
            "accuracy": accuracy,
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
def test_only_fine_tuning_with_other_rounding_may_shift_by_points(profile, environment, forgiven):
    old = published(profile)
    finding = compare_runs(old, retrained(old, environment, points=2))
    assert (finding.failure is None) == forgiven
    assert ("wide tolerance" in describe_findings([finding], Path("stored"))) == forgiven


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
