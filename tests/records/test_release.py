"""Releases 0.1 and 0.2 wrote `tests/fixtures/release-*`. Never edit those folders."""

import csv
import io
import json
import lzma
import re
import shutil
from pathlib import Path

import pytest

from clbench.records.record import read_record
from clbench.records.store import PACK, Store
from tests.helpers.commands import CHECKOUT, SMALL_DEMO, clbench, exported, record_files

FIXTURES = CHECKOUT / "tests/fixtures"
TAIL = "--benchmark tail.toml --results results --orders 1 --seeds 0-1"


def copy_release(version):
    shutil.copytree(FIXTURES / f"release-{version}", Path(), dirs_exist_ok=True)


def grids(text):
    return re.findall(r"^\|.*", text, re.MULTILINE)


@pytest.mark.parametrize("version", ["0.1", "0.2"])
def test_records_open_whole_and_are_packed_whole(version):
    copy_release(version)
    stored = {path.stem: json.loads(path.read_text()) for path in record_files("results")}
    for path in record_files("results"):
        assert json.loads(read_record(path).to_json()) == stored[path.stem]
    for store in Store.all_under(Path("results")):
        store.pack(store.load())
    lines = [line for path in Path().rglob(PACK) for line in lzma.decompress(path.read_bytes()).splitlines()]
    assert sorted(map(json.loads, lines), key=str) == sorted(stored.values(), key=str)
    assert not record_files("results")


def test_the_export_has_the_same_values_in_the_same_first_columns():
    copy_release("0.1")
    then = list(csv.DictReader(io.StringIO(Path("export.csv").read_text())))
    now = csv.DictReader(io.StringIO(clbench("export --results results --outdated").stdout))
    now = [dict(list(row.items())[: len(then[0])]) for row in now]
    assert sorted(now, key=str) == sorted((row | {"status": "outdated"} for row in then), key=str)


def test_a_user_who_upgrades_gets_the_tables_that_they_had():
    copy_release("0.2")
    had = grids(Path("tables.md").read_text())
    for command in ("tables", "report"):
        assert re.search(
            "all 4 run.* are outdated.*--outdated shows", clbench(f"{command} {TAIL}", status=2).stderr
        )
    done = clbench(f"tables 1 leaderboard {TAIL} --outdated")
    assert grids(done.stdout) == had
    assert done.stdout.count("Outdated runs of clbench 0.2.0.") == 2
    # New runs beside them change nothing, and are not mixed with them.
    current = clbench(f"tables 1 {TAIL} --run --methods er --seeds 0").stdout
    assert "[1/5]" in current and "Outdated" not in current
    page = Path(clbench(f"report {TAIL} --outdated --paper-tables").stdout.strip())
    assert page.parent.name.startswith("outdated")
    assert set(had) <= set(grids(page.with_suffix(".md").read_text()))


def test_a_method_whose_file_is_gone_is_in_the_outdated_tables():
    copy_release("0.1")
    options = f"{SMALL_DEMO} --set replay_interval=250 --results results --outdated --methods ewc"
    assert re.search(r"\| ewc .*70\.40", clbench(f"tables 1 {options}").stdout)


def test_the_methods_of_the_last_releases_manual_train_unedited(toy_encoder):
    shutil.copytree(FIXTURES / "release-0.2/methods", "methods")
    options = f"{SMALL_DEMO} --orders 1 --seeds 0 --profile small --set encoder={toy_encoder}"
    clbench(f"run {options} --methods rehearsal,my-replay,ewc,lora,memory-query")
    assert [int(row["optimizer_steps"]) for row in exported()] == [30, 6, 30, 30, 30]
