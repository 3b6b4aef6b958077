from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import MultinomialNB
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

from clbench.methods.steady import PARTS, Bayes, Discriminant, Regression, Steady, Subspaces, Terms
from clbench.training.state import Inventory
from tests.helpers.runs import make_data, make_run, trained

TEXTS = ["Not bad, not bad", "bad", "", "好吃 café!", "not good"]
ROWS = 2**18
LABELS = torch.tensor([0, 1, 2, 2, 1])


def matrix(terms):
    return terms.by_text(torch.eye(len(terms.rows)))


def test_terms_are_distinct_tokens_and_pairs_within_one_text():
    held = matrix(Terms(TEXTS, ROWS))
    assert held.sum(1).tolist() == [3 + 3, 1, 0, 4 + 3, 2 + 1]
    assert (held @ held[0]).tolist() == [6, 1, 0, 0, 1]


def test_its_naive_bayes_is_scikit_learns():
    bayes = Bayes(ROWS, 3, smoothing=0.3)
    for part in (slice(2), slice(2, None)):
        bayes.learn(Terms(TEXTS[part], ROWS), one_hot(LABELS[part], 3).float())
    held = matrix(Terms(TEXTS, ROWS))
    expected = MultinomialNB(alpha=0.3, fit_prior=False).fit(held, LABELS).predict_log_proba(held)
    scores = bayes.scores(Terms([f"{text} unheard" for text in TEXTS], ROWS))
    np.testing.assert_allclose(scores.log_softmax(1), expected, atol=1e-5)


def test_its_regression_takes_adagrads_steps():
    regression, terms = Regression(ROWS, 3, step=0.7), Terms(TEXTS, ROWS)
    x = torch.nn.functional.normalize(matrix(terms))
    weights, squares = torch.zeros(x.shape[1], 3), 0.1
    for _ in range(3):
        regression.learn(terms, regression.scores(terms).softmax(1) - one_hot(LABELS, 3))
        gradient = torch.func.grad(lambda weights: cross_entropy(x @ weights, LABELS, reduction="sum"))(
            weights
        )
        squares += gradient.square().sum(1, keepdim=True)
        weights -= 0.7 * gradient / squares.sqrt()
    torch.testing.assert_close(regression.scores(terms), x @ weights, atol=3e-3, rtol=0)


def test_its_counts_are_halved_before_they_overflow():
    bayes, terms = Bayes(ROWS, 2, smoothing=0.1), Terms(["often"] * 3000 + ["seldom"] * 1000, ROWS)
    for _ in range(30):
        bayes.learn(terms, one_hot(torch.zeros(4000, dtype=torch.long), 2).float())
    assert bayes.scores(Terms(["often", "seldom"], ROWS))[:, 0].exp().tolist() == pytest.approx(
        [0.75, 0.25], abs=1e-3
    )


def test_its_bands_give_the_discriminant_of_the_whole_matrix():
    vectors, y = torch.nn.functional.normalize(torch.randn(300, 16)), torch.arange(300) % 3
    discriminant = Discriminant(16, 50, 3)
    for rows in torch.arange(300).split(25):
        discriminant.learn(vectors[rows], one_hot(y[rows], 3).float())
    lifted = discriminant._lift(vectors)
    means = torch.stack([lifted[y == label].mean(0) for label in range(3)])
    covariance = (lifted - means[y]).T @ (lifted - means[y]) / 300
    covariance += (0.01 * 10_000 / 300 * covariance.diagonal().mean() + 1e-4) * torch.eye(50)
    torch.testing.assert_close(
        discriminant.solve(0.01)[0], covariance.inverse() @ means.T, atol=1e-3, rtol=1e-3
    )


def test_its_sketch_finds_each_classs_plane():
    y = torch.arange(200) % 2
    planes = torch.eye(16)[:4].view(2, 2, 16)
    vectors, subspaces = (
        torch.nn.functional.normalize((torch.randn(200, 1, 2) @ planes[y])[:, 0]),
        Subspaces(16, 2),
    )
    subspaces.probes = torch.randn(16, 4)
    subspaces.learn(vectors, y)
    inside = 1 - (-subspaces.scores(vectors, subspaces.solve(y.bincount()))).exp()
    torch.testing.assert_close(inside, one_hot(y).float(), atol=0.01, rtol=0)


def test_a_task_of_new_classes_leaves_the_regressions_old_weights_alone():
    run = make_run("steady")
    run.advance(tasks=1)
    stars = run.strategy.regression.weights[:, :5].clone()
    run.advance(tasks=2)
    assert stars.any() and torch.equal(run.strategy.regression.weights[:, :5], stars)


def test_it_follows_labels_that_change_their_meaning():
    data = make_data(train=1500)
    assert data.texts
    for task in (data.train[2], data.test[2]):
        task.y.add_(1).remainder_(5)
    outcome = trained("steady", data, order=["agnews", "yelp", "amazon"]).outcome()
    assert outcome.accuracy["amazon"] > 70 > 30 > outcome.accuracy["yelp"]


def test_it_loses_nothing_to_the_order_and_holds_no_example():
    usual, other = (
        trained("steady", make_data(test=200), order=order).outcome()
        for order in (["yelp", "agnews", "amazon"], ["amazon", "yelp", "agnews"])
    )
    assert usual.average > 70
    assert other.average == pytest.approx(usual.average, abs=1)
    assert usual.memory_peak == 0


@pytest.mark.parametrize(("width", "classes"), [(384, 2), (384, 6), (384, 150), (768, 77), (128, 150)])
def test_its_state_is_under_12_mb(width, classes):
    steady = SimpleNamespace(
        **vars(Steady), classes=classes, model=SimpleNamespace(hidden=nn.Linear(width, 1))
    )
    Steady.make_state(steady)
    assert 5e6 < Inventory().add("", [getattr(steady, part) for part in PARTS]) < 12e6


def test_its_state_does_not_grow_with_the_stream():
    short, long = (trained("steady", make_data(train=rows)).outcome() for rows in (25, 250))
    assert long.measures["state_bytes"] == pytest.approx(short.measures["state_bytes"], abs=8)
