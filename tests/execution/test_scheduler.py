from types import SimpleNamespace

from clbench.execution import scheduler
from clbench.execution.jobs import RunStatus
from clbench.execution.pool import Pool, Reply


class InstantPool(Pool):
    def __init__(self, size):
        super().__init__(size)
        self.given = []

    def submit(self, number, target, jobs):
        self.busy.add(number)
        self.given.append((number, "".join(job.first_task_key for job in jobs), jobs[0].device))

    def wait(self, timeout):
        finished, self.busy = self.busy, set()
        latest = {number: keys for number, keys, _ in self.given}
        return [Reply(number, [RunStatus("trained")] * len(latest[number])) for number in finished]


def test_runs_that_start_alike_share_a_worker_unless_another_would_be_idle(monkeypatch):
    monkeypatch.setattr(scheduler, "replace", lambda job, **changes: SimpleNamespace(**vars(job) | changes))
    pool, jobs = (
        InstantPool(2),
        [SimpleNamespace(first_task_key=key, is_trained_once=False) for key in "abcabc"],
    )
    assert scheduler.run_jobs(jobs, pool, ["cuda:0", "cuda:1"], lambda _: None).trained == 6
    assert pool.given == [(0, "aa", "cuda:0"), (1, "bb", "cuda:1"), (0, "c", "cuda:0"), (1, "c", "cuda:1")]
