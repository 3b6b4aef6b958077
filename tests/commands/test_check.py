import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from clbench.commands.published_files import stale_files
from clbench.records.store import Store
from tests.helpers.commands import CHECKOUT, SMALL_DEMO, clbench, record_files, write
from tests.helpers.corpora import write_zhang

PUBLISHED = CHECKOUT / "results/published"


@pytest.mark.parametrize(
    ("method", "parent", "bug"),
    [
        ("maml-cl-all", "methods.maml_cl import MamlClAll", "def queries_memory(self): return False"),
        ("replay", "baselines.replay import Replay", "def replay_due(self): return False"),
        (
            "maml-cl-random",
            "methods.maml_cl import MamlClRandom",
            "def make_state(self): self.selection = 'farthest'",
        ),
        (
            "oml-er",
            "baselines.oml_er import OmlEr",
            "def arrange_stream(self, tasks): return [Task(t.name, t.x, t.y % 5) for t in tasks]",
        ),
    ],
    ids=["MAML-CL queries the stream", "replay is off", "selection is reversed", "a label offset is lost"],
)
def test_a_planted_bug_is_caught(method, parent, bug):
    # Only the records are copied: a stale table must not be what fails.
    published = Store(PUBLISHED / "demo/quick").load()
    Store(Path("stored/demo/quick")).pack(
        record for record in published if (record.method.name, *record.identity.place[1:]) == (method, 1, 0)
    )
    header = f"from clbench import Task\nfrom clbench.{parent} as Parent"
    write("methods/planted.py", f"{header}\nclass Planted(Parent):\n    name = '{method}'\n    {bug}")
    # The longer runs would need more features, and computing those takes most of this test's time.
    done = clbench("check --against stored --set train_size=2000 --junit out.xml", status=1)
    assert "DRIFT" in done.stdout
    assert "expected" in ElementTree.parse("out.xml").find("testcase/failure").get("message")


def edit_outcome(path, **changes):
    record = json.loads(path.read_text())
    record["outcome"] |= {key: change(record["outcome"][key]) for key, change in changes.items()}
    path.write_text(json.dumps(record))


def test_a_drift_in_either_direction_fails_until_it_is_accepted():
    clbench(f"run {SMALL_DEMO} --methods er --orders 1 --seeds 0-3 --jobs 1 --results mine")
    _, higher, lower, steps = record_files("mine")
    edit_outcome(higher, accuracy=lambda tasks: {task: value + 9 for task, value in tasks.items()})
    edit_outcome(lower, accuracy=lambda tasks: {task: value - 9 for task, value in tasks.items()})
    edit_outcome(steps, optimizer_steps=lambda count: count + 1)
    output = clbench("check --against mine --jobs 1", status=1).stdout
    assert all(word in output for word in ("Expected", "Obtained", "Tolerance", "1 passed, 3 failed"))
    clbench("check --against mine --jobs 1 --update")
    done = clbench("check --against mine --jobs 1 --seeds 1-3 --results theirs")
    assert "Checked 3 run(s) of mine: 3 passed, 0 failed" in done.stdout
    assert "to check that folder, use --against theirs" in done.stderr


def test_a_table_or_a_page_that_no_longer_follows_is_caught():
    clbench(f"run {SMALL_DEMO} --methods er --orders 1 --seeds 0")
    excerpt = "<!-- published: demo/quick/table2 -->\n<!-- end -->\n"
    readme, page = write("README.md", excerpt), write("docs/results.md", excerpt)
    clbench(f"publish {SMALL_DEMO}")
    assert not any(stale_files(Path("results/published")).values())
    assert "[1/30]" in readme.read_text()
    assert page.read_text() == readme.read_text()
    assert "**Table 4.**" not in Path("results/published/demo/quick/report.md").read_text()
    assert "never a cache" in clbench(f"run {SMALL_DEMO} --results results/published", status=2).stderr
    for path in (readme, page, Path("results/published/demo/quick/report.md")):
        path.write_text(path.read_text().replace("ER ", "PMR ", 1).replace("[1/30]", ""))
    output = clbench("check", status=1).stdout
    assert "README.md: a table in it does not follow" in output
    assert "docs/results.md: a table in it does not follow" in output
    assert "report.md: it does not follow from the records" in output
    assert re.search(
        r"Checked 1 run\(s\) and \d+ derived file\(s\) of results/published: .* 3 failed", output
    )


def test_a_board_holds_what_the_manual_shows_and_keeps_the_users_own_files():
    board = Path("results/published/demo/quick")
    clbench(f"run {SMALL_DEMO} --methods er --orders 1 --seeds 0")
    write("README.md", f"![]({board}/learning-curves.png) [a table]({board}/table1.tex)")
    own = {
        write(board / name, "by hand").name
        for name in ("report-notes.md", "table-for-paper.tex", "figure1-edited.pdf")
    }
    clbench(f"publish {SMALL_DEMO}")
    ours = {"runs.jsonl.xz", "manifest.json", "report.md", "learning-curves.png", "table1.tex"}
    assert {path.name for path in board.glob("[!.]*")} == ours | own
    assert re.findall(r"\]\((\S+)\)", (board / "report.md").read_text()) == ["learning-curves.png"]
    assert not any(stale_files(Path("results/published")).values())
    assert "Table 2" in clbench(f"tables 2 {SMALL_DEMO} --results results/published --format latex").stdout


def test_a_published_row_never_mixes_two_versions_of_a_method():
    def write_method(dimensions):
        body = (
            f" name = 'mine'\n def predict(self, x): return super().predict(x * (arange(384) < {dimensions}))"
        )
        write(
            "methods/mine.py",
            f"from torch import arange\nfrom clbench.baselines.ncm import Ncm\nclass Mine(Ncm):\n{body}",
        )

    def published():
        return [
            (run.method.name, run.identity.seed) for run in Store(Path("results/published/demo/quick")).load()
        ]

    write_method(384)
    clbench(f"run {SMALL_DEMO} --methods mine,naive --orders 1 --seeds 0-1")
    clbench(f"publish {SMALL_DEMO}")
    write_method(2)
    assert "must retrain all of them" in clbench("check --update --seeds 0", status=2).stderr
    clbench(f"run {SMALL_DEMO} --methods mine --orders 1 --seeds 0")
    assert "1 published run(s) of mine are taken down" in clbench(f"publish {SMALL_DEMO}").stderr
    assert sorted(published()) == [("mine", 0), ("naive", 0), ("naive", 1)]


def test_the_published_results_stay_small_enough_to_clone():
    assert 0 < sum(path.stat().st_size for path in PUBLISHED.rglob("*.*")) < 5e6


def test_other_data_is_refused():
    done = clbench("check --benchmark maml-cl --against", PUBLISHED, "--data", write_zhang(), status=2)
    assert "these records are of other data" in done.stderr
