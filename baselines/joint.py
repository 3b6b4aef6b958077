import torch

from clbench import Strategy, Task


class Joint(Strategy):
    """One pass over all tasks shuffled together: the ceiling (multitask learning; Caruana, 1997)."""

    name = "joint"
    label = "Joint"
    resumable = True
    continual = False

    def arrange_stream(self, tasks: list[Task]) -> list[Task]:
        # Sorted, so that the order has no effect at all.
        tasks = sorted(tasks, key=lambda task: task.name)
        union = Task("joint", torch.cat([task.x for task in tasks]), torch.cat([task.y for task in tasks]))
        return [union.take(torch.randperm(len(union)))]
