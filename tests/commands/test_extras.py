"""When the extra methods are chosen, replacing a built-in, and training once for all orders."""

import re
from pathlib import Path

import pytest

from tests.commands.test_class_splits import write_split
from tests.helpers.commands import BUILT_IN, EXTRAS, SMALL_DEMO, clbench, exported, write

ONE = f"{SMALL_DEMO} --orders 1 --seeds 0"
COUNTED = """
    import tempfile

    from clbench.baselines.ncm import Ncm

    class Counted(Ncm, order_free=True):
        name = "counted"

        def make_state(self):
            tempfile.mkdtemp(prefix="training-", dir=".")
            super().make_state()
"""


def planned(options=""):
    return re.findall(r"(.+), order", clbench(f"run {ONE} --dry-run {options}").stdout)


def test_the_extra_methods_train_only_when_asked_for():
    assert planned() == BUILT_IN
    assert planned("--methods all --profile small") == BUILT_IN + EXTRAS
    clbench(f"run {SMALL_DEMO} --methods ncm --orders 2 --seeds 0")
    table = clbench(f"tables 1 {SMALL_DEMO} --seeds 0")
    assert re.search(r"NCM +\| +– +\| +\**\d", table.stdout)
    assert "KLDA" not in table.stdout
    assert f"{len(BUILT_IN) * 6} run(s) are missing" in table.stderr
    board = clbench(f"tables leaderboard {SMALL_DEMO}").stdout
    assert all(label in board for label in ("NCM", "KLDA", "Steady", "Naive Bayes"))


@pytest.mark.parametrize("name", ["ewc", "er"])
def test_a_users_method_replaces_a_built_in_of_its_name(name):
    clbench(f"methods new {name}")
    done = clbench(f"tables 1 --run {ONE} --methods {name}")
    assert f"'{name}' is your method in methods/{name}.py, not the built-in one" in done.stderr
    assert re.search(rf"\| {name} +\| +\**\d", done.stdout)
    assert name in planned("--seeds 1")


@pytest.mark.parametrize("is_split", [False, True])
def test_one_training_gives_every_order_the_scores_of_its_own_training(is_split):
    write("methods/counted.py", COUNTED)
    run = f"run {write_split() if is_split else SMALL_DEMO} --methods counted --seeds 0"
    clbench(run)
    assert len(list(Path().glob("training-*"))) == 1
    clbench(f"{run} --orders 4 --results alone")
    clbench(f"{run} --set each_order=true --results each")
    once, each = exported(), exported("--results each")
    assert exported("--results alone") == [once[3]]
    same = [key for key in once[0] if key.startswith("acc_") or key in ("average", "task_aware", "order")]
    assert [[row[key] for key in same] for row in once] == [[row[key] for key in same] for row in each]
    assert [bool(row["forgetting"]) for row in once + each] == [False] * 6 + [True] * 6
    board = clbench(run.replace("run", "tables leaderboard", 1)).stdout
    assert "best" in board
    assert "The setting each_order trains each order" in board


def test_a_false_claim_to_ignore_the_order_fails_its_check():
    liars = """
    from clbench import Strategy
    from clbench.baselines.ncm import Ncm

    class Liar(Strategy, order_free=True, lr=0.01):
        name = "liar"

    class Fading(Ncm, order_free=True):
        name = "fading"

        def after_stream_batch(self, x, y):
            self.sums *= 0.999  # Too little to move its accuracy by a point.
    """
    write("methods/liars.py", liars)
    done = clbench("methods test liar,fading --set train_size=250", status=1)
    assert re.findall(r"FAILED \w+ ([^:]+)", done.stdout) == ["does not depend on the order"] * 2
