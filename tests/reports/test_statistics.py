from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from clbench.records import derived
from clbench.reports import statistics
from clbench.reports.table_names import build_table
from tests.helpers.records import cells, empty_results, filled


def as_scores(matrix):
    return {(order + 1, seed): value for (order, seed), value in np.ndenumerate(matrix)}


def test_forgetting_and_backward_transfer_by_hand():
    matrix = [[60, 99, 0], [70, 90, 0], [50, 80, 40]]
    assert derived.forgetting(matrix) == ((70 - 50) + (90 - 80)) / 2
    assert derived.backward_transfer(matrix) == ((50 - 60) + (80 - 90)) / 2


def test_holm_by_hand():
    assert statistics.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_a_paired_difference_is_a_t_test_on_seed_means():
    first, second = np.random.default_rng(0).normal(size=(2, 6, 5))
    ours = statistics.paired_difference(as_scores(first), as_scores(second))
    theirs = stats.ttest_rel(first.mean(0), second.mean(0))
    assert ours.p_value() == pytest.approx(theirs.pvalue)
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval()))
    assert ours.interval(5) == pytest.approx(tuple(theirs.confidence_interval(0.99)))


@pytest.mark.parametrize("seed_effect", [0, 1, 3])
def test_intervals_cover_at_95_percent_where_runs_share_their_seed(seed_effect):
    random, orders = np.random.default_rng(0), np.arange(6.0)[:, None] * 2
    covered = np.zeros(3)
    for _ in range(1500):
        noise = seed_effect * random.normal(size=5) + random.normal(size=(6, 5))
        scores = as_scores(orders + noise)
        mean, spread = (
            statistics.mean_of(scores).interval(),
            statistics.spread_across_orders(scores).interval(),
        )
        as_if_independent = abs(noise.mean()) < 2.045 * noise.std(ddof=1) / 30**0.5
        covered += [mean[0] < 5 < mean[1], spread[0] < orders.std(ddof=1) < spread[1], as_if_independent]
    assert covered[:2] / 1500 == pytest.approx([0.95, 0.95], abs=0.02)
    assert not seed_effect or covered[2] / 1500 < 0.75


def test_the_interval_of_a_spread_stops_at_zero():
    # Left out in turn, the seeds give spreads of 1.414 and 0: an error of 0.707, and t(1) is 12.706.
    estimate = statistics.spread_across_orders({(1, 0): 10, (2, 0): 10, (1, 1): 10, (2, 1): 12})
    assert estimate.interval() == pytest.approx((0, 0.707 + 12.706 * 0.707), abs=0.01)


def test_a_seed_that_lacks_an_order_is_left_out():
    estimate = statistics.mean_of({(1, 0): 10, (2, 0): 20, (1, 1): 99})
    assert (estimate.value, estimate.seeds, estimate.interval()) == (15, 1, None)


def test_the_statistics_table_by_hand():
    rows = cells(build_table("statistics", filled(lambda run: 40 + run.seed + run.order)))
    # The seed means are 43.5 to 47.5: an error of 0.707, and t(4) is 2.776.
    assert rows["PMR"][:6] == ["45.50", "[43.54, 47.46]", "+1.00", "10.00", "-10.00", "43.00 (order 1)"]
    assert rows["Joint"][3:5] == ["–", "–"]


def verdicts(score, results=None):
    return [row.labels[1] for row in build_table("claims", filled(score, results)).rows]


def as_the_paper_says(run):
    method = {"maml-cl-all": 60, "maml-cl-random": 50, "pmr": 10}.get(run.config.method, 30)
    selection = {"farthest": -5, "random": -10}.get(run.config.options.get("selection"), 0)
    return method + selection + 0.01 * run.seed * len(run.config.method)


def test_each_claim_can_hold_fail_be_open_or_not_run():
    def noisy(run):
        return 50 + (run.seed - 2) * (as_the_paper_says(run) - 45) * (1 + run.order)

    assert verdicts(as_the_paper_says) == ["holds"] * 9
    assert verdicts(lambda run: 70 - as_the_paper_says(run) + 4 * run.order) == ["does not hold"] * 9
    assert set(verdicts(noisy)) == {"inconclusive"}
    assert verdicts(lambda run: None) == ["not run"] * 9


def test_claims_need_every_order_and_show_their_seeds():
    assert verdicts(lambda run: as_the_paper_says(run) if run.order < 6 else None)[0] == "not run"
    table = build_table("claims", filled(lambda run: as_the_paper_says(run) if run.seed < 2 else None))
    assert {row.entries[-1].text for row in table.rows} == {"2"}


def test_a_claim_on_one_order_says_so():
    table = build_table("claims", filled(as_the_paper_says))
    assert [row.labels[2].endswith(", order 1") for row in table.rows] == [*[False] * 5, *[True] * 3, False]


def test_comparisons_with_a_method_that_was_left_out_name_the_cause():
    table = build_table("comparisons", replace(filled(as_the_paper_says), only=["er", "oml-er"]))
    assert table.notes == ["MAML-CL-all has no runs among those chosen; name another method with --versus."]


def test_claims_name_changed_settings_and_the_control_needs_equal_memory():
    table = build_table("claims", filled(as_the_paper_says, empty_results(overrides={"er.memory_size": [9]})))
    assert table.rows[-1].labels[1] == "not run"
    assert "These are not the default settings: ER (memory_size=9)." in table.notes


def test_the_statistics_keep_the_column_names_that_scripts_read():
    header = build_table("statistics", filled(lambda run: 50)).header
    assert header[-3:] == ["Rows stored", "Seconds a run", "Orders × seeds"]
