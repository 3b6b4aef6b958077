import json
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from clbench.commands.publish import stale_files
from tests.helpers.commands import CHECKOUT, SMALL_DEMO, clbench, copy_package, record_files, write
from tests.helpers.corpora import write_zhang

PUBLISHED = CHECKOUT / "results/published"


@pytest.mark.parametrize(
    ("method", "file", "right", "wrong"),
    [
        ("maml-cl-all", "methods/maml_cl.py", "return True", "return False"),
        ("replay", "training/strategy.py", "batches_between_replays == 0", "batches_between_replays < 0"),
        ("maml-cl-random", "baselines/prototypes.py", 'rule == "farthest"', 'rule != "farthest"'),
        ("oml-er", "training/data.py", "torch.int32).long()", "torch.int32).long() % 5"),
    ],
    ids=["MAML-CL queries the stream", "replay is off", "selection is reversed", "a label offset is lost"],
)
def test_a_planted_bug_is_caught(method, file, right, wrong, monkeypatch):
    # Only the records are copied: a stale table must not be what fails.
    runs = Path("stored/demo/quick/runs")
    runs.mkdir(parents=True)
    for path in PUBLISHED.glob(f"demo/quick/runs/{method}-o1-s0-*"):
        shutil.copy(path, runs)
    planted = copy_package(monkeypatch) / file
    assert right in planted.read_text()
    planted.write_text(planted.read_text().replace(right, wrong))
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
    assert not Path("results/published/demo/quick/table4.md").exists()
    assert "never a cache" in clbench(f"run {SMALL_DEMO} --results results/published", status=2).stderr
    for path in (readme, page, Path("results/published/demo/quick/table1.tex")):
        path.write_text(path.read_text().replace("ER ", "PMR ", 1).replace("[1/30]", ""))
    output = clbench("check", status=1).stdout
    assert "README.md: a table in it does not follow" in output
    assert "docs/results.md: a table in it does not follow" in output
    assert "table1.tex: it does not follow from the records" in output
    assert re.search(
        r"Checked 1 run\(s\) and \d+ derived file\(s\) of results/published: .* 3 failed", output
    )


def test_a_published_page_links_to_its_pictures_and_one_that_holds_them_still_follows():
    clbench(f"run {SMALL_DEMO} --methods er --orders 1 --seeds 0")
    clbench(f"publish {SMALL_DEMO}")
    page = Path("results/published/demo/quick/report.html")
    pictures = re.findall(r'<img [^>]*src="([^"]*)"', page.read_text())
    assert pictures and set(pictures) == {path.name for path in page.parent.glob("*.png")}
    page.write_text(page.read_text().replace(pictures[0], "data:image/png;base64,iVBORw0KGgo="))
    assert not any(stale_files(Path("results/published")).values())


def test_the_published_results_stay_small_enough_to_clone():
    assert 0 < sum(path.stat().st_size for path in PUBLISHED.rglob("*.*")) < 40e6


def test_other_data_is_refused():
    done = clbench("check --benchmark maml-cl --against", PUBLISHED, "--data", write_zhang(), status=2)
    assert "these records are of other data" in done.stderr
