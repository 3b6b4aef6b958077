import re
from pathlib import Path

from tests.helpers.commands import SMALL_DEMO, clbench, exported, write
from tests.helpers.corpora import write_csv


def test_a_blurred_board_skips_what_needs_boundaries_and_ranks_by_the_online_accuracy():
    options = f"{SMALL_DEMO} --set blur=0.3 --methods ncm,ewc,joint --orders 1-2 --seeds 0"
    done = clbench(f"tables leaderboard {options} --run --metric online")
    assert "need task boundaries, and a blurred stream has none: ewc." in done.stderr
    assert re.search(r"Online \|.* Accuracy \| +Anytime \| +Worst", done.stdout)
    assert "blur 0.3" in done.stdout and "blocks of 25." in done.stdout and "EWC" not in done.stdout
    first, second = (row for row in exported() if row["method"] == "ncm")
    # It is order-free, but its scores along the way are not.
    assert first["average"] == second["average"] and first["anytime"] != second["anytime"]
    assert "(anytime.png)" in Path(clbench(f"report {options}").stdout.strip()).with_suffix(".md").read_text()


def test_shots_after_a_large_first_task_train_each_order_on_its_own_examples():
    write_csv("all.csv", [["text", "label"], *([f"word{n % 5} {n}", f"c{n % 5}"] for n in range(250))])
    write("own.toml", '[split]\ntasks = [3, 1, 1]\ntrain = "all.csv"\ntext = "text"\nlabel = "label"')
    write(
        "methods/lookup.py",
        """
        import torch

        from clbench import Strategy


        class Counts(Strategy):
            name = "counts"
            order_free = True

            def make_state(self):
                self.counts = torch.zeros(self.classes)

            def after_stream_batch(self, x, y):
                self.counts += y.bincount(minlength=self.classes)

            def predict(self, x):
                return (self.counts + torch.arange(self.classes) / 10).expand(len(x), -1)
        """,
    )
    done = clbench("tables leaderboard --benchmark own.toml --methods counts --seeds 0 --set shots=2 --run")
    assert "2 to 120 training" in done.stdout and "shots 2" in done.stdout
    # It answers with a class of the task that had the most examples, which is each order's first.
    assert [round(float(row["acc_task1"])) for row in exported()] == [33] * 6
