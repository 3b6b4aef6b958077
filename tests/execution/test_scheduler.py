from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from clbench.execution import scheduler
from clbench.execution.jobs import RunStatus
from clbench.execution.pool import Pool, Reply


@dataclass
class Job:
    run_id: str
    is_trained_once: bool = False
    device: str = "cpu"
    gpu_bytes: int | None = None
    spec = SimpleNamespace(identity=SimpleNamespace(version="one", seed=0), title="a run")
    files = SimpleNamespace(heartbeat=Path("none"))


class FirstInFirstOut(Pool):
    def __init__(self, size):
        super().__init__(size)
        self.given = []

    def submit(self, call):
        self.busy.add(len(self.given))
        self.given.append(call.arguments[-1])
        return len(self.given) - 1

    def wait(self, timeout):
        self.busy.remove(ticket := min(self.busy))
        return [Reply(ticket, [RunStatus("trained")] * len(self.given[ticket]))]


def test_each_training_goes_to_the_gpu_that_has_fewest():
    pool, jobs = FirstInFirstOut(2), [Job("a"), Job("b", True), Job("c"), Job("d", True), Job("e")]
    assert scheduler.run_jobs(jobs, pool, ["cuda:0", "cuda:1"], lambda *_: None).trained == 5
    given = [("".join(job.run_id for job in group), group[0].device) for group in pool.given]
    assert given == [("a", "cuda:0"), ("bd", "cuda:1"), ("c", "cuda:0"), ("e", "cuda:1")]
