from dataclasses import replace

import pytest

from clbench.reports.paper.printed import paper_figures
from clbench.reports.table_names import build_table
from tests.helpers.commands import PAPER
from tests.helpers.records import cells, empty_results, filled, needed_runs


def test_the_papers_table_2_follows_from_its_table_1():
    printed = paper_figures()

    def score(run):
        row = printed["table1"]["rows"].get(run.config.method)
        return row and float(row[run.order - 1].split()[0])

    ours = {row.key: row.entries[0].text for row in build_table("2", filled(score)).rows}
    for method in PAPER:
        mine, theirs = (text.split(" ± ") for text in (ours[method], *printed["table2"]["rows"][method]))
        assert list(map(float, mine)) == pytest.approx(list(map(float, theirs)), abs=0.0101)


def test_tables_1_to_6_need_the_protocols_runs():
    runs = needed_runs(replace(empty_results(), only=PAPER), "123456")
    sizes = [run.config.settings["train_size"] for run in runs]
    assert (sizes.count(11500), sizes.count(115000), len(sizes)) == (285, 60, 345)


def test_a_cell_is_the_best_three_of_five():
    results = filled(lambda run: [10, 50, 20, 40, 60][run.seed])
    assert cells(build_table("1", results))["MAML"] == ["50.00 ± 10.00"] * 6
    assert cells(build_table("1", replace(results, all_seeds=True)))["MAML"] == ["36.00 ± 20.74"] * 6


def test_task_columns_use_the_same_three_runs_and_ties_go_to_the_lower_seed():
    scores = [(90, 0, 0), (60, 60, 60), (10, 20, 60), (50, 50, 50), (0, 90, 0)]
    table = build_table("5", filled(lambda run: scores[run.seed]))
    assert cells(table)["PMR"] == ["66.67", "36.67", "36.67", "46.67"]


def test_table_3_has_tasks_in_stream_order_and_the_gap_to_the_full_set():
    def score(run):
        return (10, 20, 60) if run.config.settings["train_size"] == 11500 else (15, 10, 80)

    table = build_table("3", filled(score))
    assert table.blocks[1].header[1:] == ["Amazon", "Yelp", "AG News", "Average"]
    texts = [entry.text for entry in table.blocks[1].rows[0].entries]
    assert texts == ["60.00 (-20.00)", "10.00 (-5.00)", "20.00 (+10.00)", "30.00 (-5.00)"]
    without = build_table("3", filled(score, empty_results(available=11500)))
    assert without.rows[0].entries[0].text == "10.00 (–)"
    assert "needs 115,000 training examples a task, and this data has 11,500" in without.notes[0]


def test_tables_4_to_9_pick_the_right_variants():
    def score(run):
        options = run.config.options
        size = 99 if options.get("memory_size") == "unlimited" else options.get("memory_size", 0)
        shift = {"random": 0.1, "farthest": 0.2}.get(options.get("selection"), 0)
        return size + shift + 0.5 * (run.config.settings["train_size"] == 115000)

    results = filled(score)
    averages = {name: [row.entries[-1].text for row in build_table(name, results).rows] for name in "45689"}
    assert averages["4"] == [*["27.00"] * 3, *["45.00"] * 3, *["63.00"] * 3, "99.00", "–", "99.00"]
    assert averages["5"] == ["45.00", "45.00", "99.00", "99.00"]
    assert averages["6"] == ["45.10", "45.00", "45.20"]
    assert averages["8"] == ["45.50 ± 0.00"] * 6
    assert averages["9"] == ["27.50", "27.50", "45.50", "45.50", "63.50", "63.50"]
    assert len(build_table("1", results).rows) == len(results.methods)


def test_missing_and_failed_runs_are_marked():
    def score(run):
        return {(1, 0): 50, (2, 0): 40, (2, 1): "failed", (3, 0): "failed"}.get((run.order, run.seed))

    results = filled(score)
    row = cells(build_table("1", results))["PMR"]
    assert row[:4] == ["50.00 [1/5]", "40.00 [1/5, 1 failed]", "– [1 failed]", "–"]
    assert cells(build_table("2", results))["PMR"] == ["45.00 ± 7.07 [2/30, 2 failed]"]


def test_the_best_is_bold_but_never_joint_nor_a_row_that_lacks_an_order():
    def score(run):
        return {"joint": 90, "er": 80 if run.order == 1 else None, "pmr": 70}.get(run.config.method, 10)

    first, second = (build_table(name, filled(score)) for name in "12")
    bold = [[row.key for row in first.rows if row.entries[order].bold] for order in (0, 1)]
    assert bold == [["er"], ["pmr"]]
    assert [row.key for row in second.rows if row.entries[0].bold] == ["pmr"]
    assert any("cover different orders" in note for note in second.notes)


def test_an_overall_figure_names_its_orders_unless_it_has_all():
    results = filled(lambda run: 50)
    some, every = (
        build_table("2", view, compare_paper=True) for view in (replace(results, orders=[1, 4]), results)
    )
    assert "cover only orders 1,4 of the benchmark's 6" in " ".join(some.notes)
    assert "cover" not in " ".join(every.notes)


@pytest.mark.parametrize(("name", "whole"), [("2", "-1.16"), ("8", "-4.78")])
def test_a_mean_over_some_orders_is_not_subtracted_from_the_papers_over_all(name, whole):
    results = filled(lambda run: 50 if run.config.method == "maml-cl-all" or run.order == 2 else None)
    table = build_table(name, results, compare_paper=True)
    differences = [row.entries[-1].text for row in table.rows if name == "2" or "difference" in row.labels]
    assert [text for text in differences if text != "–"] == [whole]
    assert "lacks an order has no difference" in table.notes[-1]


def test_a_variant_is_a_row_of_its_own():
    swept = empty_results(overrides={"er.memory_size": ["45", "90"]})
    results = filled(lambda run: run.config.options.get("memory_size") == 90, swept)
    for view in (results, replace(results, grid=empty_results().grid)):
        rows = cells(build_table("2", view))
        assert (rows["ER"], rows["90 samples / ER (memory_size=90)"]) == (["0.00 ± 0.00"], ["1.00 ± 0.00"])


def test_a_caption_names_profile_encoder_data_and_sizes():
    caption = build_table("1", filled(lambda run: 1)).caption
    for part in ("best 3 of 5", "Profile quick", "MiniLM", "local files", "11,500 training and 7,600 test"):
        assert part in caption


def test_ours_theirs_and_the_difference_stand_side_by_side():
    table = build_table("2", filled(lambda run: 50), compare_paper=True)
    assert cells(table)["MAML-CL-all"] == ["50.00 ± 0.00", "51.16 ± 4.15", "-1.16"]
    assert "where the paper fine-tunes ALBERT" in table.notes[0]
    assert "not the paper's sample" in table.notes[0]
