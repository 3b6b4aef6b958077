from types import SimpleNamespace

import numpy as np
import pytest

from clbench.data.corpus import TaskTexts, Texts
from clbench.planning.grid import Grid
from clbench.planning.warnings import odd_settings
from clbench.records.identity import Planned
from clbench.records.settings import PROFILES, make_settings
from tests.helpers.runs import catalog


def warnings_for(name, rows_a_task, **settings):
    method = catalog().methods[name]
    tasks = [f"task{number}" for number in range(5)]
    texts = Texts([], np.arange(rows_a_task) % 2, np.arange(rows_a_task))
    experiment = SimpleNamespace(
        data=SimpleNamespace(classes=10),
        catalog=catalog(),
        facts=SimpleNamespace(orders=[tasks]),
        corpus=SimpleNamespace(class_groups=lambda order: None),
    )
    config = Grid(make_settings(PROFILES["quick"] | settings).model_dump(), {}, 10).default(method)
    sample = [TaskTexts(task, texts, texts, 0) for task in tasks]
    return [text.partition(" by ")[0] for text in odd_settings(experiment, [Planned(config, 1, 0)], sample)]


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
