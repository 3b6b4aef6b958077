from dataclasses import replace

import numpy as np

from clbench.planning.metrics import ACCURACY
from clbench.records.predictions import Predictions
from clbench.reports.figures.summary import summary_figure
from clbench.reports.mistakes import Mistakes
from clbench.reports.tables.summary import summary
from tests.helpers.records import cells, empty_results, filled


def board(**scores):
    results = replace(empty_results(), only=list(scores), orders=[1], seeds=[0, 1])
    return filled(
        lambda run: scores[run.config.method] + run.seed if run.config.method in scores else None, results
    )


def test_ranks_are_taken_within_each_board_among_the_methods_that_all_have():
    boards = {
        "a": board(er=50, pmr=40, maml=30, naive=45, joint=90),
        "b": board(er=10, pmr=70, maml=10, joint=90),
    }
    table = summary(boards)
    # Two seeds one point apart have an error of a half, and Student's factor is 12.71.
    assert list(cells(table).items()) == [
        ("PMR", ["40.50 ± 6.35", "70.50 ± 6.35", "1.50"]),
        ("ER", ["50.50 ± 6.35", "10.50 ± 6.35", "1.75"]),
        ("MAML", ["30.50 ± 6.35", "10.50 ± 6.35", "2.75"]),
        ("Joint", ["90.50 ± 6.35", "90.50 ± 6.35", "–"]),
        ("Naive", ["45.50 ± 6.35", "–", "–"]),
    ]
    assert [
        [entry.bold for entry in row.entries] for row in table.rows if any(one.bold for one in row.entries)
    ] == [
        [False, True, True],
        [True, False, False],
    ]
    lower = replace(ACCURACY, lower_is_better=True)
    reverse = summary({name: replace(one, metric=lower) for name, one in boards.items()})
    assert [(label, texts[-1]) for label, texts in cells(reverse).items()][:3] == [
        ("MAML", "1.25"),
        ("ER", "2.25"),
        ("PMR", "2.50"),
    ]


def test_the_figure_has_each_cell_on_its_methods_line_in_its_boards_panel():
    table = summary({"a": board(er=50, naive=45, pmr=60, joint=90), "b": board(er=10, pmr=70, joint=80)})
    first, second = summary_figure(table, "Accuracy").axes
    names = [label.get_text() for label in first.get_yticklabels()]

    def points(axes):
        return {
            names[point.get_ydata()[0]]: (
                point.get_xdata()[0],
                round(np.ptp(bar.get_segments()[0][:, 0]) / 2, 2),
                "hollow" if point.get_markerfacecolor() == "white" else point.get_marker(),
            )
            for point, _, (bar,) in axes.containers
        }

    assert (first.get_title(), second.get_title()) == ("a", "b")
    assert points(first)["Naive"] == (45.5, 6.35, "o")
    assert points(second) == {
        "PMR": (70.5, 6.35, "*"),
        "ER": (10.5, 6.35, "o"),
        "Joint": (80.5, 6.35, "hollow"),
    }


def test_the_figure_marks_a_point_that_lacks_runs():
    short = filled(
        lambda run: None if run.seed else 20, replace(empty_results(), only=["er"], orders=[1], seeds=[0, 1])
    )
    whole, marked = summary_figure(summary({"a": board(er=50), "b": short}), "Accuracy").axes
    assert [[text.get_text().strip() for text in axes.texts] for axes in (whole, marked)] == [[], ["[1/2]"]]


def test_a_setting_of_one_column_leaves_a_method_one_row():
    small = replace(empty_results(), only=["er", "naive"], orders=[1], seeds=[0])
    small.grid = replace(small.grid, overrides={"memory_size": [9]})
    scores = {"er": 20, "naive": 30}
    boards = {"a": board(er=50, naive=30), "b": filled(lambda run: scores.get(run.config.method), small)}
    table = summary(boards)
    assert cells(table) == {
        "ER": ["50.50 ± 6.35", "20.00", "1.50"],
        "Naive": ["30.50 ± 6.35", "30.00", "1.50"],
    }
    assert "over 1 order and 1 to 2 seeds" in table.what


def test_a_named_method_without_runs_keeps_its_row_and_a_lone_one_has_no_rank():
    table = summary({"a": replace(board(er=50), only=["er", "pmr"])})
    assert cells(table) == {"ER": ["50.50 ± 6.35", "–"], "PMR": ["–", "–"]}
    assert "a has no runs of PMR." in table.notes


def test_a_mistake_counts_for_its_own_task_before_the_last():
    # Tasks 0 and 2 share the classes 0 and 1, and task 1 has 2 and 3.
    rows = [(0, 0, 1), (0, 1, 1), (0, 0, 2), (1, 2, 0), (1, 3, 1), (1, 3, -1), (2, 0, 0), (2, 1, 3)]
    mistakes = Mistakes.of(Predictions(*np.array(rows).T, np.ones(8)), 3)
    assert mistakes.kinds.tolist() == [1, 2, 2, 1]
    assert mistakes.confusion.tolist() == [[2, 1, 0], [0, 0, 2], [0, 1, 1]]


def test_a_note_that_lists_methods_stands_once_for_all_boards():
    def fine_tuned(*methods):
        results = replace(empty_results(), only=list(methods), orders=[1], seeds=[0])
        results.grid = replace(results.grid, overrides={"frozen": [False]})
        return filled(lambda run: 50, results)

    table = summary({"a": fine_tuned("er", "slda", "ncm"), "b": fine_tuned("er", "slda", "fecam")})
    assert [note for note in table.notes if "frozen" in note] == [
        "These read the frozen encoder's features: SLDA, NCM, FeCAM."
    ]
