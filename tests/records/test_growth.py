"""A setting and a measure are one edit each, and neither outdates what is stored."""

import csv
import io
import shutil

from tests.helpers.commands import CHECKOUT, clbench, copy_package
from tests.records.test_release import RELEASE, RUNS

SETTINGS = """    patience: int = 0
    warm_up: Variant[int] = 0

    @model_validator"""
MEASURE = """
class Tasks(Measure):
    name, value = "tasks_trained", 0

    def after_task(self, run):
        self.value += 1

MEASURES.append(Tasks)
"""


def test_a_new_setting_and_a_new_measure_leave_old_records_current(monkeypatch):
    table = clbench("tables 2 --results", CHECKOUT / "results/published").stdout
    package = copy_package(monkeypatch)
    settings, measures = package / "records/settings.py", package / "training/measures.py"
    settings.write_text(settings.read_text().replace("    @model_validator", SETTINGS))
    measures.write_text(measures.read_text() + MEASURE)
    shutil.copytree(RELEASE / "results", "results/local")

    assert clbench("tables 2 --results", CHECKOUT / "results/published").stdout == table
    assert "1 trained, 1 already done" in clbench(f"run {RUNS} --methods er --set warm_up=0,5").stderr
    rows = csv.DictReader(io.StringIO(clbench("export --profile quick").stdout))
    assert [
        (row["variant"], row["patience"], row["warm_up"], row["tasks_trained"])
        for row in rows
        if row["method"] == "er"
    ] == [("replay_interval=250", "0", "0", ""), ("replay_interval=250, warm_up=5", "0", "5", "3")]
    assert "[1/5]" not in clbench(f"tables 1 {RUNS} --methods er --set patience=1").stdout
