import re
from dataclasses import replace

import pytest
from scipy.stats import ttest_ind

from clbench.reports.export import columns_of, run_row
from clbench.reports.report import build_report
from clbench.reports.statistics import difference_p_value
from clbench.reports.table_names import build_table
from clbench.reports.tables.formats import to_latex, to_markdown
from tests.helpers.records import cells, changed, empty_results, filled, needed_runs, split_results, tuned
from tests.reports.test_formats import compile_latex, needs_latex

COSTS = {
    "state_bytes": lambda run: 1000 + run.identity.seed,
    "train_flops": lambda run: 1234e9,
    "test_flops": lambda run: 5.678e7,
}


def only(*methods):
    return replace(empty_results(), only=list(methods))


def test_a_row_by_hand():
    results = filled(lambda run: [10, 50, 20, 40, 60][run.seed] + run.order, only("er"))
    row = cells(build_table("leaderboard", changed(results, **COSTS)))["ER"]
    # The mean is 36 + 3.5, and t(4) * 20.74 / sqrt(5) is 25.75. Both earlier stages are 10 higher.
    assert row == ["39.50", "[13.75, 65.25]", "best", "46.17", "10.00", "37.00", "1,004", "1,234", "0.0568"]


def test_the_best_and_those_that_cannot_be_told_from_it():
    def score(run):
        near = 59.5 + [2, -2, 1, -1, 0][run.seed]
        return {"joint": 90, "pmr": 60, "er": near, "naive": 30 + run.seed}[run.config.method]

    table = build_table("leaderboard", filled(score, only("naive", "er", "pmr", "joint")))
    ties = [(label, row[2]) for label, row in cells(table).items()]
    assert ties == [("PMR", "best"), ("ER", "yes"), ("Naive", "no"), ("Joint", "–")]
    assert [row.labels for row in table.rows if row.entries[0].bold] == [["PMR"]]


def test_rows_with_the_same_score_are_all_the_best():
    table = build_table("leaderboard", filled(lambda run: 50.1 + run.seed, only("er", "pmr")))
    assert [(row.entries[0].bold, row.entries[2].text) for row in table.rows] == [(True, "best")] * 2


def test_captions_say_that_nothing_is_tuned_and_which_runs_there_are():
    results = filled(lambda run: 50 if (run.order, run.seed) == (2, 0) else None, only("er"))
    for name in ("leaderboard", "errors"):
        caption = to_markdown(build_table(name, results))
        assert "No method is tuned." in caption and "over order 2 and 1 seed" in caption


def test_captions_name_what_the_benchmark_sets_for_all_rows():
    results = filled(lambda run: 50, only("er"))
    assert "differ from the profile's" not in to_markdown(build_table("leaderboard", results))
    grid = replace(results.grid, defaults=results.grid.defaults | {"epochs": 5, "max_tokens": 32})
    table = build_table("leaderboard", filled(lambda run: 50, replace(only("er"), grid=grid)))
    assert "Defaults that differ from the profile's: max_tokens=32, epochs=5." in to_markdown(table)


def test_rows_with_different_seeds_are_compared_on_all_of_them():
    first, second = [50.1, 50.9, 50.5], [40, 37, 42, 39, 41]
    scores = [{(1, seed): score for seed, score in enumerate(row)} for row in (first, second)]
    assert difference_p_value(*scores) == pytest.approx(ttest_ind(first, second, equal_var=False).pvalue)


def test_a_row_that_lacks_an_order_is_not_ranked_and_a_seed_that_lacks_one_is_left_out():
    def score(run):
        if run.config.method == "er":
            return 90 if run.order == 1 else None
        return 50 if run.seed else "failed" if run.order == 2 else 0

    rows = cells(build_table("leaderboard", filled(score, only("er", "pmr"))))
    assert [(row[0], row[2]) for row in rows.values()] == [
        ("50.00 [24/30, 1 failed]", "best"),
        ("90.00 [5/30]", "–"),
    ]


def test_a_cost_that_any_run_lacks_is_a_dash():
    old = filled(lambda run: 50, only("er"))
    mixed = replace(old, records=[old.records[0], *changed(old, **COSTS).records[1:]])
    table = build_table("leaderboard", mixed)
    assert cells(table)["ER"][-3:] == ["–"] * 3
    assert "does not record it" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("size", "label"),
    [(200, "ER"), (31_800, "ER + 32 kB"), (1_416_859, "ER + 1.4 MB"), (None, "ER + other state")],
)
def test_a_table_by_memory_size_shows_sizeable_state_outside_the_memory(size, label):
    table = build_table(
        "2", changed(filled(lambda run: 50, only("er")), bytes_outside_memory=lambda run: size)
    )
    assert table.rows[0].labels == ["45 samples", label]
    assert ("outside its memory" in " ".join(table.notes)) == (label != "ER")


@needs_latex
def test_twenty_methods_at_three_seeds_fit_a_page_without_marks():
    results = replace(split_results(15, more_methods=6), orders=[1, 2], seeds=[0, 1, 2])
    text = to_latex(build_table("leaderboard", changed(filled(lambda run: 50 + run.seed, results), **COSTS)))
    done = compile_latex([text])
    assert "(1 page" in done.stdout
    assert not re.search("Overfull|too large", done.stdout)
    assert not re.search(r"\d/\d|A mark|task1", text)


def test_the_export_of_a_split_weights_the_tasks_seen_by_their_test_examples():
    curve = [{"task1": 90, "task2": 0, "task3": 0}, {"task1": 60, "task2": 90, "task3": 0}]
    curve.append({"task1": 30, "task2": 60, "task3": 90})
    results = filled(lambda run: 50, replace(split_results(3), only=["er", "joint"], orders=[1], seeds=[0]))
    machine = {"cpu": "Some CPU", "instructions": "AVX2"}
    results = changed(results, lambda run: machine, curve=lambda run: curve[-len(run.result.curve) :])
    er, joint = (run_row(record, "", "finished") for record in results.records)
    assert [er[f"after_task_{count}"] for count in (1, 2, 3)] == [90, 80, 70]
    assert (er["incremental"], er["forgetting"], er["machine"]) == (80, 45, "Some CPU (AVX2)")
    assert (joint["incremental"], joint["forgetting"]) == (None, None)
    new = "incremental forgetting task_aware state_bytes train_flops test_flops machine bytes_outside_memory"
    assert all(f"{new} macro_f1" in " ".join(columns_of(rows)) for rows in ([], [joint, er]))


def test_tuned_and_untuned_tables_keep_to_their_own_runs():
    plain = replace(empty_results(), only=["er", "slda"])
    winners = tuned(plain, {"er": {"lr": 0.01}, "slda": {"shrinkage": 0.5}})
    records = filled(lambda run: 10, plain).records + filled(lambda run: 20, winners).records
    for view, score in ((plain, "10.00"), (winners, "20.00")):
        for name in ("1", "2", "statistics", "leaderboard"):
            rows = build_table(name, replace(view, records=records)).rows
            assert [(row.labels[-1], row.entries[0].text[:5]) for row in rows] == [
                ("ER", score),
                ("SLDA", score),
            ]


def test_a_tuned_row_shows_its_defaults_only_on_the_same_runs():
    plain = replace(empty_results(), only=["er", "slda"])
    winners = tuned(plain, {"er": {"lr": 0.01}, "slda": {"shrinkage": 0.5}})
    untuned = filled(
        lambda run: None if (run.config.method, run.seed) == ("slda", 4) else 10 + run.seed, plain
    )
    table = build_table("leaderboard", replace(filled(lambda run: 20, winners), untuned=untuned.records))
    assert [row.entries[table.header.index("At defaults") - 1].text for row in table.rows] == ["12.00", "–"]


def test_every_ablation_starts_from_the_winner():
    results = tuned(empty_results(), {name: {"lr": 0.01} for name in empty_results().methods})
    assert {run.config.settings["lr"] for run in needed_runs(results)} == {0.01}


def test_a_caption_states_the_budget_and_whatever_spoils_it():
    results = tuned(empty_results(), {"er": {"lr": 0.01}, "pmr": {"lr": 0.01}}, trials=12)
    caption = build_table("4", results).caption
    assert caption.endswith(
        "12 trials a method for accuracy on validation data of maml-cl, profile quick, "
        "with orders 2,5 and seed 1000: 24 runs each."
    )
    searches = results.grid.tuning.methods
    searches["er"].winner, searches["pmr"].tuned_on.code = {"lr": 0.02}, "older"
    del searches["pmr"].trials[0]
    for part in ("unequal budgets", "edited by hand: er.", "changed since tuning: pmr."):
        assert part in build_table("leaderboard", results).caption
    searches["er"].tuned_on.code = "older"
    assert "changed since tuning: all." in build_table("leaderboard", results).caption


@pytest.mark.parametrize("frozen", [True, False])
def test_fine_tuned_runs_of_different_processors_are_pointed_out(frozen):
    results = filled(
        lambda run: 50, replace(empty_results(overrides={"frozen": [frozen]}), only=["er", "pmr"])
    )
    results = changed(results, lambda run: {"cpu": "Second" if run.method.name == "er" else "First"})
    noted = [
        name
        for name in ("1", "5", "leaderboard")
        if "processors: First; Second" in " ".join(build_table(name, results).notes)
    ]
    assert noted == ([] if frozen else ["1", "leaderboard"])


def test_a_report_on_another_benchmark_opens_with_the_leaderboard_and_has_no_empty_table():
    results = filled(lambda run: 50, replace(split_results(3), only=["naive", "slda"]))
    report = build_report(results, render=False)
    assert [table.name for table in report.tables] == ["leaderboard", "statistics", "comparisons"]
    assert "table1" in [table.name for table in build_report(results, False, paper_tables=True).tables]
    assert not re.search("not run|task1", report.files()["report.md"].decode())


def test_the_caption_spans_the_task_sizes_of_the_orders_shown():
    results = filled(lambda run: 50, replace(split_results(tasks=2), only=["er"]))
    records = [
        run.model_copy(update={"rows": {"task1": (100 - order, 40), "task2": (100 + order, 40)}})
        for run in results.records
        for order in [run.identity.order]
    ]
    for orders, span in (([1, 2, 3, 4, 5, 6], "94 to 106"), ([2], "98 to 102")):
        table = build_table("leaderboard", replace(results, records=records, orders=orders))
        assert f"; {span} training and 40 test examples a task." in table.caption


@pytest.mark.parametrize(
    ("overrides", "is_flagged"),
    [
        ({}, False),
        ({"er.lr": ["0.01"]}, False),
        ({"er.lr": ["0.02"]}, True),
        ({"memory_size": ["9", "45"]}, True),
    ],
)
def test_the_caption_says_when_a_row_is_not_at_its_winner(overrides, is_flagged):
    results = tuned(empty_results(overrides=overrides), {"er": {"lr": 0.01}})
    caption = build_table("leaderboard", results).caption
    assert ("Settings given after tuning: er." in caption) == is_flagged


def with_passes(overrides=None, **passes):
    results = empty_results(overrides=overrides)
    own = {
        name: results.methods[name].model_copy(update={"settings": {"epochs": n}})
        for name, n in passes.items()
    }
    results = replace(results, methods=results.methods | own, only=["er", "pmr"])
    return filled(lambda run: {"er": 60, "pmr": 50}[run.config.method], results)


def test_a_method_with_passes_of_its_own_shows_them_and_is_not_ranked():
    results = with_passes(er=5)
    table = build_table("leaderboard", results)
    assert [(label, row[2]) for label, row in cells(table).items()] == [
        ("PMR", "best"),
        ("ER (epochs=5)", "–"),
    ]
    assert "ER (epochs=5) takes more passes than the others" in " ".join(table.notes)
    for name in ("1", "2"):
        bold = [row.labels[-1] for row in build_table(name, results).rows if row.entries[0].bold]
        assert bold == ["PMR"]


@pytest.mark.parametrize("given", [{"er": 5, "pmr": 5}, {"er": 5, "overrides": {"epochs": ["5"]}}])
def test_rows_with_equal_passes_are_ranked(given):
    rows = cells(build_table("leaderboard", with_passes(**given)))
    assert [(label, row[2]) for label, row in rows.items()] == [
        ("ER (epochs=5)", "best"),
        ("PMR (epochs=5)", "no"),
    ]
