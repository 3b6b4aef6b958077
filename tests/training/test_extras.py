"""The extra references, each against something that shares no code with it."""

import copy
import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import normalize
from torch.nn.functional import cross_entropy

from tests.helpers.runs import hook, make_data, make_run, relative_error, trained, weights
from tests.training.test_baselines import one_more_step


def all_of(tasks):
    return [torch.cat([getattr(task, name) for task in tasks]) for name in "xy"]


def final_scores(method, data, **values):
    return torch.cat([task.x for task in trained(method, data, **values).scored])


def test_naive_bayes_is_scikit_learns():
    # More test examples than numbers in the texts of training, so that some terms are unknown.
    data = make_data(train=30, test=60)
    counter = CountVectorizer(ngram_range=(1, 2))
    theirs = MultinomialNB(alpha=0.3).fit(counter.fit_transform(data.texts[:90]), all_of(data.train)[1])
    expected = theirs.predict_log_proba(counter.transform(data.texts[90:]))
    ours = final_scores("naive-bayes", data, smoothing=0.3).log_softmax(1)
    np.testing.assert_allclose(ours, expected, atol=1e-6)


def test_ncm_is_scikit_learns():
    data = make_data(test=300)
    expected = NearestCentroid().fit(*all_of(data.train)).predict(all_of(data.test)[0])
    assert final_scores("ncm", data).argmax(1).tolist() == expected.tolist()


def test_kldas_features_approximate_the_kernel():
    x = make_data().test[0].x
    lifted = make_run("klda", features=3000, gamma=0.7).strategy.lift(x)
    np.testing.assert_allclose(lifted @ lifted.T / 3000, rbf_kernel(normalize(x), gamma=0.7), atol=0.07)


def test_klda_is_batch_lda_on_those_features():
    data = make_data()
    strategy = trained("klda", data, shrinkage=0.1).strategy
    x, y = all_of(data.train)
    x, test = strategy.lift(x).numpy(), data.test[0].x
    means = np.stack([x[y == label].mean(0) for label in range(9)])
    precision = np.linalg.inv(0.9 * np.cov((x - means[y]).T, bias=True) + 0.1 * np.eye(100))
    gaps = strategy.lift(test).numpy()[:, None] - means
    distances = torch.from_numpy(np.einsum("ncd,de,nce->nc", gaps, precision, gaps))
    torch.testing.assert_close(strategy.predict(test).softmax(1), (-distances / 2).softmax(1))


@pytest.mark.parametrize("method", ["naive-bayes", "ncm", "klda", "fecam"])
def test_what_declares_itself_order_free_is(method):
    data = make_data()
    other = final_scores(method, data, order=["amazon", "yelp", "agnews"])
    torch.testing.assert_close(final_scores(method, data), other, rtol=1e-4, atol=1e-4)


def added_loss(strategy):
    strategy.loss = torch.zeros(())
    strategy.plugins[1].before_backward(strategy)
    return strategy.loss.item()


def test_ewc_weighs_each_change_by_its_mean_squared_batch_gradient():
    stream = []
    watcher = hook("before_training_exp", lambda strategy: stream.append(strategy.experience.task))
    run = make_run("ewc", strength=7.0)
    run.strategy.plugins.append(watcher)
    run.advance(tasks=1)
    model, (task,) = run.strategy.model, stream
    gradients = [
        torch.nn.utils.parameters_to_vector(
            torch.autograd.grad(cross_entropy(model(x), y), list(model.parameters()))
        )
        for x, y in zip(task.x.split(25), task.y.split(25), strict=True)
    ]
    for weight in model.parameters():
        weight.data += 0.1
    expected = 7 * 0.1**2 * torch.stack(gradients).square().mean(0).sum()
    assert added_loss(run.strategy) == pytest.approx(expected.item(), rel=1e-4)


def test_lwf_distils_the_old_classes_from_the_last_tasks_model():
    strategy = one_more_step("lwf", distillation=3.0, temperature=4.0)
    old = (strategy.mb_output[:, :5] / 4).softmax(1)
    strategy.mb_output = torch.randn(8, 9)
    new = (strategy.mb_output[:, :5] / 4).softmax(1)
    expected = 3 * (old * (old / new).log()).sum(1).mean()
    assert added_loss(strategy) == pytest.approx(expected.item(), rel=1e-4)


def test_er_ema_trains_as_er_and_scores_the_average():
    steps = []
    watcher = hook("after_update", lambda strategy: steps.append(weights(strategy.model)))
    strategy = trained("er-ema", plugins=[watcher], horizon=4.0).strategy
    expected = torch.stack(steps[:4]).mean(0)
    for step in steps[4:]:
        expected = 0.75 * expected + 0.25 * step
    assert torch.equal(steps[-1], weights(trained("er").strategy.model))
    scored, x = copy.deepcopy(strategy.model), make_data().test[0].x
    torch.nn.utils.vector_to_parameters(expected, scored.parameters())
    assert relative_error(strategy.predict(x), scored(x)) < 1e-5


@pytest.mark.parametrize("fine_tuned", [False, True])
def test_anml_adapts_the_predictor_alone_and_trains_the_gate_on_the_query(fine_tuned, toy_encoder):
    compared = []

    def compare(strategy):
        model = copy.deepcopy(strategy.model)
        inner = torch.optim.SGD(model.predictor.parameters(), lr=0.1)

        def loss_of(x, y):
            model.zero_grad()
            gate = model.modulator.head(model.modulator.hidden(model.modulator.encode(x)).relu()).sigmoid()
            return cross_entropy(model.predictor.head(model.predictor.embed(x) * gate), y)

        for x, y in zip(strategy.support_x.split(25), strategy.support_y.split(25), strict=True):
            loss_of(x, y).backward()
            inner.step()
        loss_of(strategy.mb_x, strategy.mb_y).backward()
        for part in ("predictor", "modulator"):
            ours, theirs = (
                torch.cat([weight.grad.flatten() for weight in getattr(one, part).parameters()])
                for one in (strategy.model, model)
            )
            compared.append(relative_error(ours, theirs))

    trained("anml-er", encoder=toy_encoder if fine_tuned else None, plugins=[hook("after_backward", compare)])
    assert len(compared) == 8
    assert max(compared) < 1e-4


def test_seq_star_trains_only_the_current_classes_rows_after_the_first_task(toy_encoder):
    data = make_data(train=40, tokens=True)
    run = make_run("seq-star", data, toy_encoder)
    model, states = run.strategy.model, []
    for tasks in range(4):
        run.advance(tasks)
        states.append((weights(model.encoder), model.head.weight.detach().clone()))
    moves = [
        (not torch.equal(old[0], new[0]), (old[1] != new[1]).any(1).nonzero().flatten().tolist())
        for old, new in itertools.pairwise(states)
    ]
    # At first the rows of later classes train too, since the authors allocate them in advance.
    assert moves == [(True, [*range(9)]), (False, [5, 6, 7, 8]), (False, [0, 1, 2, 3, 4])]
    x = data.test[0].x[:, :7].long()
    first_token = model.encoder.transformer(x).last_hidden_state[:, 0]
    cosines = torch.cosine_similarity(first_token[:, None], model.head.weight, dim=2)
    torch.testing.assert_close(run.strategy.predict(x), cosines)


def test_seq_star_fixes_the_encoder_after_its_warm_up(toy_encoder):
    states = []
    note = hook("after_training_epoch", lambda strategy: states.append(weights(strategy.model.encoder)))
    make_run("seq-star", make_data(train=25, tokens=True), toy_encoder, plugins=[note], epochs=5).advance(1)
    assert [not torch.equal(*pair) for pair in itertools.pairwise(states)] == [True, True, False, False]


def test_the_head_may_have_a_rate_of_its_own():
    run = make_run("naive", make_data(train=25), lr=1e-4, head_lr=1e-2)
    model = run.strategy.model
    before = weights(model.hidden), weights(model.head)
    run.advance(1)
    # Adam's first step is as long as its rate.
    steps = [
        float((weights(part) - old).abs().max())
        for part, old in zip((model.hidden, model.head), before, strict=True)
    ]
    assert steps == pytest.approx([1e-4, 1e-2], rel=0.01)


def test_fecam_is_the_mahalanobis_distance_under_shrunk_correlations():
    data = make_data()
    x, y = (one.numpy() for one in all_of(data.train))
    x, test, distances = normalize(x), normalize(all_of(data.test)[0]), []
    for rows in (x[y == label] for label in range(9)):
        shrunk = np.cov(rows.T) + 0.3 * np.cov(rows.T).diagonal().mean() * np.eye(16)
        precision = np.linalg.inv(shrunk / np.sqrt(np.outer(shrunk.diagonal(), shrunk.diagonal())))
        distances.append(cdist(test, [rows.mean(0)], "mahalanobis", VI=precision)[:, 0] ** 2)
    np.testing.assert_allclose(
        final_scores("fecam", data, added_variance=0.3), -np.transpose(distances), rtol=1e-4
    )


def test_fecam_takes_a_class_of_one_example():
    assert trained("fecam", make_data(train=5)).outcome().average > 30


def test_ranpac_is_scikit_learns_ridge_regression_with_the_ridge_that_the_last_task_chooses():
    data = make_data()
    run = trained("ranpac", data, ridge_factor=2.0)
    lift, last = run.strategy.lift, run.stream[-1]

    def fitted(x, y, ridge):
        return Ridge(ridge, fit_intercept=False).fit(lift(x).double(), np.eye(9)[y])

    def error(ridge):
        return np.square(
            fitted(last.x[:160], last.y[:160], ridge).predict(lift(last.x[160:])) - np.eye(9)[last.y[160:]]
        ).sum()

    ridge = min(10.0 ** np.arange(9), key=error)
    expected = fitted(*all_of(data.train), 2 * ridge).predict(lift(all_of(data.test)[0]))
    np.testing.assert_allclose(all_of(run.scored)[0], expected, atol=1e-3)


def test_ranpac_adapts_to_the_first_task_alone_and_then_reads_it_with_the_adapted_encoder(toy_encoder):
    run = make_run("ranpac", make_data(train=50, tokens=True), toy_encoder)
    strategy, first = run.strategy, run.stream[0]
    before = {name: weight.clone() for name, weight in strategy.model.encoder.named_parameters()}
    run.advance(1)
    moved = {
        name for name, one in strategy.model.encoder.named_parameters() if not torch.equal(one, before[name])
    }
    assert moved == {name for name in before if "lora_" in name}
    torch.testing.assert_close(
        strategy.sums, strategy.lift(first.x).T @ torch.eye(9)[first.y], rtol=1e-4, atol=1e-3
    )
    adapted = weights(strategy.model)
    run.advance()
    assert torch.equal(weights(strategy.model), adapted)


def test_mir_replays_the_examples_whose_loss_a_step_would_raise_most():
    strategy = one_more_step("mir", batch_size=10)
    (x, y), model = strategy.memory.all(), strategy.model
    model.zero_grad()
    strategy.loss_on(strategy.mb_x, strategy.mb_y).backward()
    stepped = copy.deepcopy(model)
    with torch.no_grad():
        for ahead, weight in zip(stepped.parameters(), model.parameters(), strict=True):
            ahead -= 1e-2 * weight.grad
    worst = (
        cross_entropy(stepped(x), y, reduction="none") - cross_entropy(model(x), y, reduction="none")
    ).topk(10)[1]
    total = strategy.loss_on(strategy.mb_x, strategy.mb_y) + cross_entropy(model(x[worst]), y[worst])
    expected = torch.autograd.grad(total, model.head.weight)[0]
    strategy.after_backward()
    torch.testing.assert_close(model.head.weight.grad, expected)


def test_gdumb_learns_from_its_memory_alone_and_keeps_nothing_else():
    run = make_run("gdumb")
    untrained = weights(run.strategy.model)
    run.advance()
    outcome = run.outcome()
    assert torch.equal(weights(run.strategy.model), untrained)
    assert (
        outcome.memory_peak,
        outcome.measures["bytes_outside_memory"],
        outcome.measures["train_flops"],
    ) == (45, 0, 0)
    assert min(outcome.accuracy.values()) > 60


def test_o_lora_is_scored_within_the_task(toy_encoder):
    outcome = trained("o-lora", make_data(train=50, tokens=True), toy_encoder).outcome()
    assert outcome.average == pytest.approx(outcome.measures["task_aware"])


def test_o_lora_sums_its_adapters_and_trains_the_last_against_the_others(toy_encoder):
    data = make_data(tokens=True)
    run = make_run("o-lora", data, toy_encoder, rank=2, orthogonality=0.3)
    run.advance(tasks=2)
    strategy = run.strategy
    before = {name: weight.clone() for name, weight in strategy.model.named_parameters()}
    plain = make_run("naive", data, toy_encoder).strategy.model
    penalties = []

    def write_out_the_loss(strategy):
        now = dict(strategy.model.named_parameters())
        overlap = sum(
            (now[name[: -len("2.weight")] + f"{earlier}.weight"] @ weight.T).abs().sum()
            for name, weight in now.items()
            if name.endswith("lora_A.2.weight")
            for earlier in (0, 1)
        )
        expected = cross_entropy(strategy.mb_output[:, :5], strategy.mb_y) + 0.3 * overlap
        assert strategy.loss.item() == pytest.approx(expected.item(), rel=1e-5)
        penalties.append(overlap.item())

    strategy.plugins.insert(1, hook("before_backward", write_out_the_loss))
    run.advance()
    after = dict(strategy.model.named_parameters())
    assert penalties[-1] < penalties[0]
    assert {name for name in before if not torch.equal(before[name], after[name])} == {
        "head.weight",
        "head.bias",
    }
    with torch.no_grad():
        plain.head = strategy.model.head
        for name, layer in plain.encoder.transformer.named_modules():
            for number in range(3 * name.endswith(("query", "value"))):
                up, down = (
                    after[f"encoder.transformer.model.{name}.lora_{ab}.{number}.weight"] for ab in "BA"
                )
                assert up.any()
                layer.weight += 4 * up @ down
        assert relative_error(strategy.model(data.test[0].x), plain(data.test[0].x)) < 1e-4
