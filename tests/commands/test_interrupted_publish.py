import itertools
import shutil
from pathlib import Path

import pytest

from clbench.records.store import Store
from clbench.reports.gathering import published_results
from clbench.reports.table_names import build_table
from tests.commands.in_process import call
from tests.helpers.commands import SMALL_DEMO, clbench
from tests.helpers.records import cells


class Killed(BaseException):
    pass


def publish_until(monkeypatch, writes):
    """Whether it ended before that many files had been put in place."""
    replace, count = Path.replace, itertools.count()

    def dying(path, target):
        if "board" in target.parts and next(count) == writes:
            raise Killed
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        try:
            call(f"publish {SMALL_DEMO} --to board")
        except Killed:
            return False
    return True


def shown():
    """The rows that the records give, and the report that lies beside them."""
    stores, report = Store.all_under(Path("board")), Path("board/demo/quick/report.md")
    rows = [cells(build_table("leaderboard", published_results(store))) for store in stores]
    return rows, report.read_text() if report.exists() else None


@pytest.mark.parametrize("is_first", [True, False], ids=["a new board", "more runs"])
def test_a_killed_publish_shows_the_old_or_the_new_and_can_be_repeated(monkeypatch, is_first):
    run = f"run {SMALL_DEMO} --methods naive --orders 1 --seeds 0"
    clbench(run)
    Path("board").mkdir()
    if not is_first:
        call(f"publish {SMALL_DEMO} --to board")
    old = shown()
    shutil.copytree("board", "before")
    # The newest run is a variant, which must never pass for the method's own row.
    clbench(f"{run} --set lr=1e-5")
    call(f"publish {SMALL_DEMO} --to board")
    new = shown()
    assert new != old
    for writes in itertools.count():
        shutil.rmtree("board")
        shutil.copytree("before", "board")
        if publish_until(monkeypatch, writes):
            break
        assert shown() in [old, new, (old[0], None), (new[0], None)]
        call(f"publish {SMALL_DEMO} --to board")
        assert shown() == new
    assert writes > 3


def test_a_variant_is_not_taken_for_the_method_when_the_manifest_is_lost():
    clbench(f"run {SMALL_DEMO} --methods naive --orders 1 --seeds 0 --set lr=1e-5")
    call(f"publish {SMALL_DEMO} --to board")
    Path("board/demo/quick/manifest.json").unlink()
    (rows,), _ = shown()
    assert all("lr=1e-05" in label for label, row in rows.items() if row[0] != "–") and rows
