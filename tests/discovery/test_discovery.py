import re
from pathlib import Path

import pytest

from clbench import InputError
from clbench.discovery.code import MethodFile, code_hash
from clbench.discovery.finding import discover
from clbench.execution.pool import Pool
from clbench.execution.sweep import describer
from tests.helpers.commands import BUILT_IN, EXTRAS, ON_FEATURES, SMALL_DEMO, clbench, exported, write

MINE = """
    from clbench import Strategy
    from helper import SCALE

    class Mine(Strategy):
        name = "mine"

        def criterion(self):
            return SCALE * super().criterion()
"""


@pytest.fixture(scope="module")
def describe():
    with Pool() as pool:
        yield describer(pool)


def method_file(path, body, header=""):
    return write(path, f"from clbench import Strategy\n{header}\nclass Method(Strategy):\n    {body}\n")


def test_an_edit_retrains_that_method_alone_and_a_comment_nothing():
    write("methods/mine.py", MINE)
    write("methods/helper.py", "SCALE = 1")
    write("methods/broken.py", "\nimport missing_library")
    options = f"{SMALL_DEMO} --methods mine,naive --orders 1 --seeds 0-1"
    done = clbench(f"run {options} --jobs 2")
    assert "broken.py, line 1: ModuleNotFoundError" in done.stderr
    assert len({(row["seed"], row["average"]) for row in exported()}) == 2
    write("methods/helper.py", '"""Words."""\n\nSCALE = (1)  # more words')
    assert "0 run(s) would be trained" in clbench(f"run {options} --dry-run").stdout
    write("methods/helper.py", "SCALE = 0")
    assert re.search(r"mine +2 outdated\nnaive +2 done", clbench(f"status {options}").stdout)
    assert [row["method"] for row in exported()] == ["naive"] * 2
    assert "2 trained, 2 already done" in clbench(f"run {options}").stderr
    assert len({(row["seed"], row["average"]) for row in exported()}) == 4


def test_a_ceiling_is_trained_once_for_all_orders():
    body = """name, continual = "ceiling", False
    def training_epoch(self, **kwargs):
        print("training on", self.experience.task.name)
        super().training_epoch(**kwargs)
    def arrange_stream(self, tasks):
        return tasks[:1]"""
    method_file("methods/ceiling.py", body)
    done = clbench(f"run {SMALL_DEMO} --methods ceiling --seeds 0-1")
    assert re.findall(r"training on (\w+)", done.stderr) == ["agnews"] * 2
    clbench(f"run {SMALL_DEMO} --methods ceiling --orders 4 --seeds 1 --results alone")
    shared, (alone,) = exported(), exported("--results alone")
    assert alone in shared
    assert (len(shared), len({(row["average"], row["optimizer_steps"]) for row in shared})) == (12, 2)


def test_the_code_hash_is_the_same_on_every_python():
    path = write("a.py", 'def f(a, *, b=1.5):\n    return f"{a!r:>{b}} é", None, [x for x in a if x]')
    assert code_hash(MethodFile(path, Path()).read()) == "4ddc014254bd7f15"


def test_methods_are_found_in_folders_and_entry_points(monkeypatch, tmp_path):
    method_file("elsewhere/first.py", 'name = "first"')
    method_file("site/their_package/second.py", 'name = "second"')
    write("site/their_package/__init__.py", "")
    write("site/theirs-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: theirs\nVersion: 1")
    write("site/theirs-1.dist-info/entry_points.txt", "[clbench.methods]\nsecond = their_package.second")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    options = "--methods-dir elsewhere --orders 1 --seeds 0"
    listed = clbench(f"run {SMALL_DEMO} {options} --dry-run").stdout
    assert re.findall(r"(.+), order", listed) == [*BUILT_IN[:8], "first", "second", *BUILT_IN[8:]]
    assert "2 trained" in clbench(f"run {SMALL_DEMO} {options} --methods first,second --jobs 1").stderr


@pytest.mark.parametrize(
    ("body", "header", "problem"),
    [
        ("name = = 1", "", "line 4: SyntaxError"),
        ('name = "a"', "1 / 0", "line 2: ZeroDivisionError"),
        ('name = "a"', "raise SystemExit", "line 2: SystemExit"),
        ("pass", "", 'line 3: Method is skipped until it has a line name = "..."'),
        ('name = "a"; make_plugin = print', "", "never be called. Did you mean make_plugins?"),
        ('name = "a"; read_query = print', "", "never be called: subclass MetaStrategy"),
        ('name = "a"', "class B(Strategy, epoch=2): pass", "unknown keyword 'epoch'. Did you mean 'epochs'?"),
        ('name = "all"', "", "cannot be a method's name"),
        ('name = "a"; pooling: str = "max"', "", "'pooling' is a setting of the whole experiment"),
        ('name = "a"; before_backwards = print', "", "Method would never call Method.before_backwards"),
    ],
)
def test_a_faulty_file_is_reported_and_stops_no_other(body, header, problem, describe):
    method_file("methods/faulty.py", body, header)
    catalog = discover([], describe)
    assert list(catalog.methods) == BUILT_IN + EXTRAS
    assert len(catalog.problems) == 1
    assert catalog.problems[0].startswith("methods/faulty.py")
    assert problem in catalog.problems[0]


def test_two_methods_with_one_name_are_an_error(describe):
    for name in ("one", "two"):
        method_file(f"methods/{name}.py", 'name = "same"')
    catalog = discover([], describe)
    with pytest.raises(InputError, match=r"'same': in methods/one\.py and in methods/two\.py"):
        catalog.select("all")
    assert catalog.select("er")[0].name == "er"


def test_built_in_methods_and_starting_points_pass_the_checks():
    clbench("methods new plain-start")
    clbench("methods new episodic-start --episodic")
    assert "exists already" in clbench("methods new plain-start", status=2).stderr
    done = clbench("methods test all --set features=300 --set train_size=500")
    assert done.stdout.count("resumes exactly: the same weights") == len(ON_FEATURES) + 2
    assert "FAILED" not in done.stdout


def test_each_check_can_fail():
    write(
        "methods/cheats.py",
        """
        import os, torch
        from clbench import Strategy

        class Idle(Strategy):
            name = "idle"
            def criterion(self):
                return 0 * super().criterion()

        class Unseeded(Strategy):
            name = "unseeded"
            def criterion(self):
                return super().criterion() * (1 + os.urandom(1)[0] / 999)

        class Hoards(Strategy):
            name = "hoards"
            memory_size = 18
            def criterion(self):
                self.last_batch = self.mb_x
                return super().criterion()

        class Peeks(Strategy):
            name = "peeks"
            def predict(self, x):
                self.model.head.bias += x.mean()
                return self.model(x)

        class Unused(Strategy):
            name = "unused"
            def make_state(self):
                self.gate = torch.nn.Linear(9, 9)
            def predict(self, x):
                return self.gate(self.model(x))

        class Switched(Strategy):
            name = "switched"
            def make_state(self):
                self.model.left = torch.nn.Linear(9, 9)
            def forward(self):
                self.model.left.requires_grad_(False)
                return self.model.left(super().forward())

        class Outside(Strategy):
            name, resumable = "outside", True
            def criterion(self):
                os.environ["STEPS"] = os.environ.get("STEPS", "") + "x"
                return super().criterion() * (len(os.environ["STEPS"]) % 7)
        """,
    )
    output = clbench("methods test idle,unseeded,hoards,peeks,unused,switched,outside", status=1).stdout
    for failure in (
        *("idle learns", "unseeded repeats", "hoards keeps to", "peeks does not learn during"),
        *("unused moves every", "unused is scored on", "outside resumes"),
    ):
        assert f"FAILED {failure}" in output
    assert "FAILED switched moves every trainable weight: self.model.left.weight" in output


def test_what_a_class_declares():
    write(
        "methods/declares.py",
        """
        from clbench import Strategy

        class Quicker(Strategy, lr=0.01, epochs=2, uses_task_identity=True):
            name = "quicker"

        class Adapter(Strategy, needs_fine_tuning=True):
            name = "adapter"

        class Own(Strategy):
            name = "own"
            epochs: int = 2
            def make_state(self):
                print("own epochs", self.epochs, self.settings.epochs)
        """,
    )
    one = f"{SMALL_DEMO} --orders 1 --seeds 0"
    done = clbench(f"run {one} --dry-run")
    assert "adapter" not in done.stdout
    assert "Skipped, because the encoder is frozen: adapter" in done.stderr
    assert "adapter needs a fine-tuned encoder" in clbench(f"run {one} --methods adapter", status=2).stderr
    done = clbench(f"tables 1 --run {one} --methods quicker,own,naive --set own.epochs=3")
    assert "own epochs 3 3" in done.stderr
    assert re.search(r"quicker \(given the task, epochs=2\) +\| +\d", done.stdout)
    steps = {row["method"]: (row["variant"], row["lr"], row["optimizer_steps"]) for row in exported()}
    assert steps == {
        "quicker": ("", "0.01", "60"),
        "own": ("epochs=3", "0.0003", "90"),
        "naive": ("", "0.0003", "30"),
    }
