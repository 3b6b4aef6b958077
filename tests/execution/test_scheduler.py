from types import SimpleNamespace

from clbench.execution import scheduler
from clbench.execution.jobs import RunStatus
from clbench.execution.pool import Pool, Reply


class InstantPool(Pool):
    def __init__(self, size):
        super().__init__(size)
        self.given = []

    def submit(self, number, target, job):
        self.busy.add(number)
        self.given.append((number, job))

    def wait(self, timeout):
        finished, self.busy = self.busy, set()
        return [Reply(number, RunStatus("trained")) for number in finished]


def test_runs_spread_over_gpus_and_a_worker_keeps_to_one_first_task(monkeypatch):
    monkeypatch.setattr(scheduler, "replace", lambda job, **changes: SimpleNamespace(**vars(job) | changes))
    pool, jobs = InstantPool(4), [SimpleNamespace(first_task_key=key) for key in "aabbccdd"]
    assert scheduler.run_jobs(jobs, pool, ["cuda:0", "cuda:1"], lambda _: None).trained == 8
    given = [(number, job.first_task_key, job.device) for number, job in pool.given]
    assert given == [(0, "a", "cuda:0"), (1, "b", "cuda:1"), (2, "c", "cuda:0"), (3, "d", "cuda:1")] * 2
    assert [job.has_sibling for _, job in pool.given] == [True] * 4 + [False] * 4
