import math

import pytest

from clbench.planning.search import Searcher
from clbench.planning.spaces import Choice, Range, WholeRange
from clbench.records.tuning import Trial, best_trial

RATE = Range(low=1e-4, high=1e-1)


def search(space, defaults, score, trials=12, allows=lambda point: True):
    searcher, scored = Searcher(space, defaults, allows), []
    while len(scored) < trials and (points := searcher.next_round(scored)):
        scored += [(point, score(**point)) for point in points[: trials - len(scored)]]
    return scored


def best(scored):
    return max((one for one in scored if one[1] is not None), key=lambda one: one[1])[0]


def off(value, ideal):
    return abs(math.log10(value / ideal))


@pytest.mark.parametrize("ideal", [3e-6, 2e-4, 7e-3, 2.0])
def test_it_closes_in_on_the_best_value_inside_the_range_or_past_its_edge(ideal):
    scored = search({"lr": RATE}, {"lr": 1e-3}, lambda lr: -off(lr, ideal))
    assert off(best(scored)["lr"], ideal) < 0.2


def test_it_follows_a_ridge_along_which_two_rates_trade_off():
    def score(lr, inner_lr):
        return -3 * off(lr, inner_lr) - off(lr, 0.02)

    scored = search({"lr": RATE, "inner_lr": RATE}, {"lr": 3e-4, "inner_lr": 3e-4}, score, 16)
    assert score(**best(scored)) > -0.3


def test_it_stays_within_what_a_setting_allows_and_keeps_a_ranges_sign():
    space = {"share": Range(low=0, high=0.5, scale="linear")}
    rising = search(space, {"share": 0.1}, lambda share: share, allows=lambda point: point["share"] <= 0.8)
    assert 0.7 <= best(rising)["share"] <= 0.8
    assert best(search(space, {"share": 0.1}, lambda share: -share)) == {"share": 0}


def test_a_penalty_that_only_harms_is_switched_off():
    def score(lr, strength):
        return -off(lr, 1e-3) - strength**0.2

    space = {"lr": RATE, "strength": Range(low=1, high=1e6)}
    winner = best(search(space, {"lr": 3e-4, "strength": 100.0}, score, 16))
    assert winner["strength"] == 0 and off(winner["lr"], 1e-3) < 0.15


@pytest.mark.parametrize("ideal", [2e-5, 3e-5, 5e-5, 8e-5])
def test_a_penalty_that_changes_nothing_leaves_the_trials_to_the_rate(ideal):
    def score(lr, strength):
        return -off(lr, ideal) - 5 * (strength > 1000)

    space = {"lr": Range(low=3e-5, high=3e-2), "strength": Range(low=1, high=1e6)}
    scored = search(space, {"lr": 3e-4, "strength": 100.0}, score, 18)
    assert len({point["lr"] for point, _ in scored[7:14]}) == 7
    assert off(best(scored[:14])["lr"], ideal) < 0.2
    assert len({point["strength"] for point, _ in scored[14:]}) > 1


def test_a_rate_is_not_blamed_for_the_harm_of_a_heavy_penalty():
    def score(lr, strength):
        return -off(lr, 2e-5) - (strength > 1000) * 2.5e-5 / lr

    space = {"lr": Range(low=3e-5, high=3e-2), "strength": Range(low=1, high=1e6)}
    scored = search(space, {"lr": 3e-4, "strength": 100.0}, score)
    assert scored[6][0] == {"lr": 6e-5, "strength": 0}
    assert off(best(scored)["lr"], 2e-5) < 0.1


def test_a_list_is_covered_first_and_no_point_is_tried_twice():
    values = list("abcdefgh")
    alone = search({"rule": Choice(values=values)}, {"rule": "d"}, lambda rule: 0)
    assert sorted(point["rule"] for point, _ in alone) == values
    space = {"lr": RATE, "rule": Choice(values=values), "size": WholeRange(low=1, high=4)}
    scored = search(space, {"lr": 1e-3, "rule": "d", "size": 2}, lambda lr, rule, size: lr, 40)
    assert sorted(point["rule"] for point, _ in scored[:8]) == values
    assert len({str(point) for point, _ in scored}) == 40


def test_a_longer_search_begins_as_a_shorter_one_and_survives_divergence():
    def score(lr):
        return None if lr > 2e-3 else lr

    whole = search({"lr": RATE}, {"lr": 1e-2}, score, 16)
    assert all(search({"lr": RATE}, {"lr": 1e-2}, score, count) == whole[:count] for count in (1, 5, 12))
    assert whole[0] == ({"lr": 1e-2}, None) and best(whole)["lr"] > 1.5e-3


@pytest.mark.parametrize(
    ("further", "winner"),
    [
        ([[50, 52], [49, 50], [55, 53]], 2),
        ([[50, 52], [52, 50], [40, 41]], 0),
        ([[50, 52], [90, "diverged"], [40, 41]], 0),
        ([[50, "diverged"], [45, 46], [40, 41]], 1),
        # The last seed is a hard one, and the third finalist was spared it.
        ([[50, 10], [51, 12], [49]], 1),
    ],
)
def test_the_further_seeds_choose_whatever_the_first_said(further, winner):
    trials = [
        Trial(settings={"number": number}, score=score, confirmations=scores)
        for number, (score, scores) in enumerate(zip([50, 99, 60], further, strict=True))
    ]
    assert best_trial(trials).settings == {"number": winner}
