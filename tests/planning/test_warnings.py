from types import SimpleNamespace

import numpy as np
import pytest

from clbench.data.streams import Stream, TaskExamples
from clbench.planning.grid import Grid
from clbench.planning.warnings import odd_settings
from clbench.records.identity import Planned
from clbench.records.settings import PROFILES, make_settings
from tests.helpers.runs import catalog


def warnings_for(name, rows_a_task, **settings):
    method = catalog().methods[name]
    tasks = [f"task{number}" for number in range(5)]
    experiment = SimpleNamespace(data=SimpleNamespace(classes=10), catalog=catalog())
    config = Grid(make_settings(PROFILES["quick"] | settings).model_dump(), {}, 10).default(method)
    numbers = np.arange(rows_a_task)
    stream = Stream(tuple(tasks), tuple(TaskExamples(task, (0, 1), numbers.tobytes(), b"") for task in tasks))
    found = odd_settings(experiment, [Planned(config, 1, 0)], {(config.key, 1): stream}, numbers % 2)
    return [text.partition(" by ")[0] for text in found]


@pytest.mark.parametrize("method", ["replay", "oml-er"])
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"replay_interval": 9600}, ["the stream is too short for any replay"]),
        ({"replay_interval": 2000}, ["most tasks get no replay"]),
        ({"replay_interval": 2000, "epochs": 2}, []),
        ({"replay_interval": 1000}, []),
    ],
)
def test_a_schedule_that_leaves_most_tasks_without_replay(method, settings, expected):
    assert warnings_for(method, 1000, **settings) == expected
