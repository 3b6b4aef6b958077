"""Whatever a method reads decides whether its runs are current."""

import os
from pathlib import Path

import pandas as pd
import pytest

from clbench.discovery.code import MethodFile
from clbench.discovery.finding import discover
from clbench.execution.pool import Pool
from clbench.execution.sweep import describer
from clbench.records.store import Store
from tests.helpers.commands import SMALL_DEMO, clbench, exported, record_files, start, wait_until, write

READERS = {
    "at-import": 'CONFIG["width"]',
    "late-file": 'int(Path("data/width.txt").read_text())',
    "far-file": "int(np.loadtxt(FAR))",
    "variable": 'int(os.getenv("WIDTH"))',
    "package": '__import__("mylab.sizes").sizes.WIDTH',
    "changed-path": 'sys.path.append(str(HERE.parent / "lib")) or __import__("far").WIDTH',
    "if-there": '384 if (HERE / "wide").exists() else 2',
    "listing": 'len(list(Path("parts").glob("*"))) ** 8 + 1',
    "saved-back": 'json.dump(C := json.load(open("back.json")), open("back.json", "w")) or C["width"]',
    "arrow": 'parquet.read_table("width.parquet")["width"][0].as_py()',
    "weights": 'int(load_file("width.safetensors")["width"])',
}
HEADER = """
import json, os, sys, tempfile
from pathlib import Path
import numpy as np, torch
from pyarrow import parquet
from safetensors.torch import load_file
from clbench.baselines.ncm import Ncm
HERE = Path(__file__).parent
class Narrow(Ncm):
    def predict(self, x): return super().predict(x * (torch.arange(384) < self.width()))
"""
RUN = f"run {SMALL_DEMO} --orders 1 --seeds 0"


def write_method(name, width, top=""):
    body = f"class Mine(Narrow):\n    name = '{name}'\n    def width(self): return {width}"
    write(f"methods/{name.replace('-', '_')}.py", f"{HEADER}{top}\n{body}")


def averages():
    return {row["method"]: float(row["average"]) for row in exported()}


def test_a_change_to_any_input_outdates_the_run_and_taking_it_back_restores_it(monkeypatch, tmp_path_factory):
    import torch
    from safetensors.torch import save_file

    far = tmp_path_factory.mktemp("elsewhere") / "width.txt"

    def put(width, comment=""):
        write("methods/config.json", f'{{"width": {width}}}')
        write("data/width.txt", str(width)), write(far, str(width)), write("parts/1", "")
        for path in ("src/mylab/sizes.py", "lib/far.py"):
            write(path, f"WIDTH = {width}{comment}")
        for path in map(Path, ("methods/wide", "parts/2")):
            path.touch() if width > 2 else path.unlink(missing_ok=True)
        save_file({"width": torch.tensor(width)}, "width.safetensors")
        write("back.json", f'{{"width": {width}}}')
        pd.DataFrame({"width": [width]}).to_parquet("width.parquet")
        monkeypatch.setenv("WIDTH", f"00000{width}")

    tops = {
        "at-import": 'CONFIG = json.loads((HERE / "config.json").read_text())',
        "far-file": f"FAR = '{far}'",
    }
    for name, width in READERS.items():
        write_method(name, width, tops.get(name, ""))
    write("src/mylab/__init__.py", "")
    monkeypatch.setenv("PYTHONPATH", str(Path("src").absolute()))
    command = f"{RUN} --methods {','.join(READERS)},ncm"
    put(2)
    assert "12 trained" in clbench(command).stderr
    narrow = averages()
    put(384)
    assert averages().keys() == {"ncm"}
    done = clbench(command).stderr
    assert "11 trained, 1 already done" in done
    assert "Changed since variable was trained: the variable WIDTH." in done
    assert all(average > narrow[name] + 20 for name, average in averages().items() if name != "ncm")
    put(2, "  # as it was")
    assert "0 trained, 12 already done" in clbench(command).stderr
    assert averages() == narrow
    stored = "".join(path.read_text() for path in record_files())
    assert not any(secret in stored for secret in (str(Path.cwd().parent), "00000384"))


def test_what_a_run_writes_and_what_libraries_read_are_no_inputs():
    chores = """
def chores():
    import pandas, sklearn.manifold, warnings
    with open("log.txt", "a") as log: log.write("x")
    Path("log.txt").read_text()
    with tempfile.TemporaryDirectory() as folder:
        torch.save(torch.ones(1), f"{folder}/best.pt"), torch.load(f"{folder}/best.pt")
    Path("last.pt").exists(), torch.save(torch.rand(1), "last.pt")
    os.environ["SET_BY_THE_RUN"] = "1"
    os.environ["SET_BY_THE_RUN"], os.environ.get("OMP_NUM_THREADS"), warnings.warn("shows its line")
"""
    write_method("tidy", "chores() or 384", chores)
    clbench(f"{RUN} --methods tidy,er,ewc")
    inputs = {run.method.name: run.inputs for run in Store(Path("results/local/demo/quick")).load()}
    assert inputs == {"tidy": {}, "er": {}, "ewc": {}}


def test_going_through_the_whole_environment_is_refused_with_the_mend():
    write_method("mine", 'int({key: value for key, value in os.environ.items()}.get("WIDTH", 2))')
    assert "Read each one by name" in clbench(f"{RUN} --methods mine", status=1).stderr


def test_a_method_that_is_installed_among_libraries_has_inputs_too():
    write("site-packages/mine.py", f"{HEADER}os.getenv('WIDTH')\nclass Mine(Narrow):\n name = 'mine'")
    source = MethodFile(Path("site-packages/mine.py").resolve(), Path("site-packages").resolve())
    with Pool() as pool:
        assert describer(pool)(source)["inputs"] == {"variable:WIDTH": "absent"}


def test_a_default_that_is_read_from_a_file_follows_the_file():
    write(
        "methods/mine.py",
        f"{HEADER}class Mine(Narrow):\n name = 'mine'\n size: int = int(open('size').read())",
    )
    with Pool() as pool:
        for size in (2, 32):
            write("size", str(size))
            assert discover([], describer(pool)).methods["mine"].defaults["size"] == size


def test_no_published_row_mixes_two_values_of_an_input(monkeypatch):
    write_method("mine", 'int(os.environ["WIDTH"])')
    for width, seeds in ((384, "0-2"), (2, "0")):
        monkeypatch.setenv("WIDTH", str(width))
        clbench(f"{RUN} --methods mine --seeds {seeds}")
        clbench(f"publish {SMALL_DEMO}")
    assert len(Store(Path("results/published/demo/quick")).load()) == 1
    Path("methods/mine.py").unlink()
    assert [row["seed"] for row in exported()] == ["0"]


@pytest.mark.parametrize(("weight", "outcome"), [("1", "resumes from"), ("2", "the file weight has changed")])
def test_a_checkpoint_serves_only_the_inputs_that_it_had(weight, outcome):
    method = """
        import os, time
        from clbench import Strategy

        class Mine(Strategy, resumable=True):
            name = "mine"

            def before_backward(self):
                if not self.clock.train_iterations:
                    self.weight = float(open("weight").read())
                if self.clock.train_iterations == 5 and os.environ.get("SLURM_HOLD"):
                    open("held", "w"), time.sleep(600)
                self.loss *= self.weight
    """
    write("methods/mine.py", method), write("weight", "1")
    first = start(f"{RUN} --methods mine", warm=True, SLURM_HOLD="1", CLBENCH_CHECKPOINT_SECONDS="0")
    wait_until(Path("held").exists)
    os.killpg(first.pid, 9), first.wait()
    write("weight", weight)
    assert outcome in clbench(f"{RUN} --methods mine").stderr
    (record,) = Store(Path("results/local/demo/quick")).load()
    assert list(record.inputs) == ["working:weight"]
