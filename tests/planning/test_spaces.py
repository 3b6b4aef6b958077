from dataclasses import replace
from pathlib import Path

import pytest

from clbench.planning.spaces import Range, search_spaces
from clbench.records.tuning import add_searches, read_tuning
from clbench.support.errors import InputError
from tests.helpers.commands import CHECKOUT, write
from tests.helpers.records import empty_results
from tests.helpers.runs import catalog

FORMAT_1 = CHECKOUT / "tests/fixtures/tuned-1/tuned.toml"


def spaces(text="", **overrides):
    write("methods/search.toml", text)
    methods = catalog().methods
    return search_spaces(list(methods.values()), empty_results(overrides=overrides).grid, [], methods)


def test_each_method_searches_what_it_uses_over_ranges_of_one_width():
    found = spaces()
    keys = {name: list(found[name]) for name in ("er", "pmr", "der++", "slda")}
    assert keys == {
        "er": ["lr"],
        "pmr": ["lr", "inner_lr"],
        "der++": ["lr", "alpha", "beta"],
        "slda": ["shrinkage"],
    }
    widths = {}
    for space in found.values():
        for key, values in space.items():
            if isinstance(values, Range):
                assert widths.setdefault(key, values.high / values.low) == pytest.approx(
                    values.high / values.low
                )


def test_whole_numbers_stay_whole_and_a_list_holds_each_value_once():
    space = spaces('[pmr]\nsupport_batches = { low = 1, high = 9 }\nhead_lr = ["none", 0.1, "1e-1"]')["pmr"]
    assert [space["support_batches"].at(share) for share in (0, 0.5, 1)] == [1, 3, 9]
    assert space["head_lr"].values == [None, 0.1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[er]\nmemory_size = [45, 90]", "never tuned"),
        ("[er]\nepochs = [1, 2]", "never tuned"),
        ("[er]\nmax_tokens = [10, 20]", "unknown setting to tune 'max_tokens'"),
        ("[er]\ninner_lr = [0.1]", "unknown setting to tune 'inner_lr'"),
        ("[er]\nreplay_rate = [0.1]", "ignores this setting"),
        ("[slda]\nlr = [0.1]", "ignores this setting"),
        ("[slda]\nshrinkage = { low = 0.1, high = 2 }", "'2.0' is not number"),
        ("[er]\nlr = { low = 1, high = 0.1 }", "low must be below high"),
        ("[er]\nlr = { low = 0, high = 1 }", "low must be above 0"),
        ("[er]\nlr = { low = 0.1, high = inf }", "finite"),
        ("[er]\nlr = []", "at least 1 item"),
        ("[er]\nlr = 0.1", "write a range"),
        ("lr = { low = 0.1, high = 1 }", "under its method's name"),
        ("[er", "not valid TOML"),
        ("format = 2", "upgrade clbench"),
    ],
)
def test_a_bad_search_file_is_refused(text, message):
    with pytest.raises(InputError, match=r"search\.toml") as refusal:
        spaces(text)
    assert message in str(refusal.value)


def test_a_file_of_format_1_opens_and_is_written_back_alike():
    tuning = read_tuning(FORMAT_1)
    assert tuning.methods["der++"].winner == {"lr": 0.00533, "alpha": 1.0, "beta": 0.0949}
    add_searches(Path(), tuning.methods)
    assert read_tuning(Path("tuned.toml")) == tuning


def test_the_further_trials_of_an_older_file_count_as_runs():
    path = write("tuned.toml", FORMAT_1.read_text().replace("winner =", "further_trials = 4\nwinner ="))
    search = read_tuning(path).methods["der++"]
    assert search.further_runs == 4 * len(search.tuned_on.orders) * len(search.tuned_on.seeds) > 0


def test_a_winner_gives_the_same_run_where_only_the_methods_records_are_at_hand():
    grid, method = replace(empty_results().grid, tuning=read_tuning(FORMAT_1)), catalog().methods["der++"]
    assert grid.default(method).key == grid.default(method.facts()).key
    assert grid.default(method).options["beta"] == 0.0949


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("winner = {lr = 0.00533", "winner = {lr = -1", "bad setting lr"),
        ("winner = {lr = 0.00533", "winner = {memory_size = 900", "unknown setting to tune 'memory_size'"),
        ("winner = {lr = 0.00533", "winner = {lr = [1]", "winner.lr"),
        ("winner =", "winer =", "winner: Field required"),
        ("format = 1", "format = 2", "upgrade clbench"),
    ],
)
def test_a_bad_edit_of_the_winners_is_refused(right, wrong, message):
    path = write("tuned.toml", FORMAT_1.read_text().replace(right, wrong))
    with pytest.raises(InputError, match=message):
        replace(empty_results().grid, tuning=read_tuning(path)).default(catalog().methods["der++"])
