"""Release 0.1 wrote `tests/fixtures/release-0.1`. Its runs must stay current. Never edit that folder."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from tests.helpers.commands import BUILT_IN, CHECKOUT, SMALL_DEMO, clbench, exported
from tests.helpers.runs import catalog

RELEASE = CHECKOUT / "tests/fixtures/release-0.1"
RUNS = f"{SMALL_DEMO} --set replay_interval=250 --orders 1 --seeds 0"
CODE_HASHES = {
    "maml": "231459e75ea6cdc6",
    "replay": "0547ecdf0b873c34",
    "agem": "8d89c088f37dc407",
    "oml-er": "cf2e62dad4f55d8a",
    "oml-er-limit": "cf2e62dad4f55d8a",
    "pmr": "ed21a1c42c044895",
    "maml-cl-all": "c8d05a396fbec41c",
    "maml-cl-random": "c8d05a396fbec41c",
    "naive": "5f69baa1132a287f",
    "er": "be4386e10525c420",
    "er-ace": "5a52a285ac2f74bf",
    "der++": "37f6c15b2ea8ae6f",
    "slda": "79257661dc9440d0",
    "joint": "11a7e018731340c1",
}


@pytest.fixture(autouse=True)
def released_folder():
    shutil.copytree(RELEASE, Path(), dirs_exist_ok=True)


def released_export():
    return list(csv.DictReader(io.StringIO(Path("export.csv").read_text())))


def test_the_code_hashes_of_the_built_in_methods():
    assert {name: catalog().methods[name].code for name in BUILT_IN} == CODE_HASHES


def test_the_run_ids_are_the_same_so_nothing_is_trained_again():
    assert "0 trained, 15 already done" in clbench(f"run {RUNS} --results results").stderr
    fine_tuned = clbench(f"run {RUNS} --results results --profile small --methods replay,oml-er")
    assert "0 trained, 2 already done" in fine_tuned.stderr


def test_the_export_has_the_same_values_in_the_same_first_columns():
    then, now = released_export(), csv.DictReader(io.StringIO(clbench("export --results results").stdout))
    assert [dict(list(row.items())[: len(then[0])]) for row in now] == then


@pytest.mark.parametrize(("profile", "methods"), [("small", "replay,oml-er"), ("quick", "ewc")])
def test_fine_tuned_runs_and_a_users_method_give_the_same_numbers(profile, methods):
    clbench(f"run {RUNS} --profile {profile} --methods {methods}")
    then = {row["run_id"]: row for row in released_export()}
    now = exported()
    assert len(now) == len(methods.split(","))
    for row in now:
        assert row["optimizer_steps"] == then[row["run_id"]]["optimizer_steps"]
        assert float(row["average"]) == pytest.approx(float(then[row["run_id"]]["average"]), abs=0.41)
    for path in Path("results/local").glob("*/*/runs/*"):
        released = Path("results", path.relative_to("results/local"))
        assert mean_loss(path) == pytest.approx(mean_loss(released), rel=1e-4)


def mean_loss(path):
    return json.loads(path.read_text())["outcome"]["mean_loss"]
