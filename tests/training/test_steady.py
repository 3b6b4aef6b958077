import numpy as np
import pytest
import torch
from sklearn.naive_bayes import MultinomialNB
from torch.nn.functional import cross_entropy, one_hot

from clbench.methods.steady import CELLS, Bayes, Regression, Terms
from tests.helpers.runs import make_data, make_run, trained

TEXTS = ["Not bad, not bad", "bad", "", "好吃 café!", "not good"]
LABELS = torch.tensor([0, 1, 2, 2, 1])


def matrix(terms):
    return terms.by_text(torch.eye(len(terms.rows)))


def test_terms_are_distinct_tokens_and_pairs_within_one_text():
    held = matrix(Terms(TEXTS, CELLS))
    assert held.sum(1).tolist() == [3 + 3, 1, 0, 4 + 3, 2 + 1]
    assert (held @ held[0]).tolist() == [6, 1, 0, 0, 1]


def test_its_naive_bayes_is_scikit_learns():
    bayes = Bayes(3, smoothing=0.3)
    for part in (slice(2), slice(2, None)):
        bayes.learn(Terms(TEXTS[part], CELLS // 3), one_hot(LABELS[part], 3).float())
    held = matrix(Terms(TEXTS, CELLS // 3))
    expected = MultinomialNB(alpha=0.3, fit_prior=False).fit(held, LABELS).predict_log_proba(held)
    scores = bayes.scores(Terms([f"{text} unheard" for text in TEXTS], CELLS // 3))
    np.testing.assert_allclose(scores.log_softmax(1), expected, atol=1e-5)


def test_its_regression_takes_adagrads_steps_on_the_rivals_alone():
    regression, terms = Regression(4, step=0.7), Terms(TEXTS, CELLS // 4)
    x = torch.nn.functional.normalize(matrix(terms))
    weights, squares = torch.zeros(x.shape[1], 3), 0.1
    for _ in range(3):
        regression.learn(terms, one_hot(LABELS, 4).float(), torch.tensor([True, True, True, False]))
        gradient = torch.func.grad(lambda weights: cross_entropy(x @ weights, LABELS, reduction="sum"))(
            weights
        )
        squares += gradient.square().sum(1, keepdim=True)
        weights -= 0.7 * gradient / squares.sqrt()
    torch.testing.assert_close(regression.scores(terms)[:, :3], x @ weights)
    assert not regression.weights[:, 3].any()


def test_it_finds_the_sets_of_labels_and_a_new_set_leaves_the_old_alone():
    run = make_run("steady", batch_size=3)
    run.advance(tasks=1)
    stars = run.strategy.regression.weights[:, :5].clone()
    run.advance(tasks=2)
    assert run.strategy.sets.tolist() == [0] * 5 + [5] * 4
    assert torch.equal(run.strategy.regression.weights[:, :5], stars)


def test_it_loses_nothing_to_the_order_and_holds_no_example():
    usual, other = (
        trained("steady", make_data(test=200), order=order).outcome()
        for order in (["yelp", "agnews", "amazon"], ["amazon", "yelp", "agnews"])
    )
    assert usual.average > 70
    assert other.average == pytest.approx(usual.average, abs=1)
    assert usual.memory_peak == 0


def test_its_state_is_under_50_mb_however_long_the_stream():
    short, long = (trained("steady", make_data(train=rows), features=2000).outcome() for rows in (25, 250))
    assert short.measures["state_bytes"] == long.measures["state_bytes"] < 50e6
