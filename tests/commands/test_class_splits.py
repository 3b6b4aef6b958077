"""A benchmark that splits one data set by class, from its file to its tables."""

import re

import pytest

from clbench.records.record import read_record
from tests.helpers.commands import clbench, exported, record_files, write
from tests.helpers.corpora import write_csv

WORDS = ["kettle", "ferry", "violin", "glacier", "tulip", "rocket", "sandal"]
BENCHMARK = """
    [settings]
    batch_size = 4
    support_batches = 3
    replay_interval = 120

    [split]
    train = "train.csv"
    test = "test.csv"
    text = "text"
    label = "label"
    tasks = 3
"""


def write_split():
    # The classes differ in size and some labels are wrong, so the mean over tasks is another number.
    for name, size in (("train", 12), ("test", 2)):
        rows = [[f"{name} {word} {n}", word] for k, word in enumerate(WORDS, 1) for n in range(size * k)]
        write_csv(f"{name}.csv", [["text", "label"], *rows, *[["a ferry", "kettle"]] * 4 * (name == "test")])
    return f"--benchmark {write('things.toml', BENCHMARK)}"


def test_every_order_is_scored_on_all_test_examples():
    write_split()
    done = clbench("tables 1 2 leaderboard --run --benchmark things.toml --methods slda,naive --seeds 0-1")
    assert done.stderr.count("Computing features, once (examples): 0/") <= 1
    rows = exported()
    assert len(rows) == 2 * 6 * 2
    assert {row["state_bytes"] for row in rows if row["method"] == "naive"} == {"0"}
    slda = [row for row in rows if row["method"] == "slda"]
    assert [float(row["average"]) for row in slda] == pytest.approx([100 * 56 / 60] * 12)
    assert len({(row["acc_task1"], row["acc_task2"], row["acc_task3"]) for row in slda}) > 2
    assert re.search(r"SLDA +\| +\*\*93\.33", done.stdout)
    for record in map(read_record, record_files()):
        assert [sum(counts) for counts in zip(*record.rows.values(), strict=True)] == [12 * 28, 60]
    clbench("tune --benchmark things.toml --methods slda --trials 2")
    assert {row["order"] for row in exported("--validation") if row["split"] == "validation"} == set("123")
