import subprocess
import sys

SCRIPT = """
import sys, torch
import clbench.training
print("wandb" in sys.modules, "torchmetrics" in sys.modules)
from avalanche.evaluation.metrics import TopkAccuracy
metric = TopkAccuracy(top_k=1)
metric.update(torch.eye(4)[[0, 1, 2, 2]], torch.arange(4), 0)
print(metric.result())
"""


def test_avalanche_imports_quietly_and_its_deferred_metrics_still_work():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False False\n{0: 0.75}\n", "")
