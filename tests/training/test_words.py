"""Answers in words, against Hugging Face's own loss and a greedy loop on one example at a time."""

import copy

import pytest
import torch
import transformers
from torch.func import functional_call

from clbench import MemorySize, Strategy
from clbench.models.tokens import PADDING
from clbench.models.words import model as words
from clbench.support.errors import InputError
from clbench.training.scoring import answers
from tests.helpers.commands import ADAPTERS
from tests.helpers.runs import NAMES, hook, make_data, make_run, relative_error, result, weights
from tests.training.test_resume import finish_in_pieces

KINDS = ["t5", "gpt2"]


@pytest.fixture(params=KINDS)
def folder(request, toy_writers):
    return toy_writers[request.param]


def in_words(folder, train=48, **values):
    data = make_data(train, test=15, tokens=True)
    return {"data": data, "encoder": folder, "answers_in": "words", "batch_size": 8} | values


def trained(method, folder, **values):
    run = make_run(method, **in_words(folder, **values))
    run.advance()
    return run


def ids_of(row):
    return row[row != PADDING].long()[None]


def test_loss_and_gradient_are_those_of_the_answers_tokens(folder, monkeypatch):
    # Several passes, each with some padding.
    monkeypatch.setitem(words._PASSES, True, (100, 3))
    run = make_run("naive", **in_words(folder))
    model, tokenizer = run.strategy.model, transformers.AutoTokenizer.from_pretrained(folder)
    theirs, batch = copy.deepcopy(model.encoder.transformer), run.stream[0].take(slice(24))
    total = count = 0
    for row, label in zip(batch.x, batch.y, strict=True):
        if theirs.config.is_encoder_decoder:
            answer = torch.tensor([tokenizer(NAMES[label]).input_ids])
            loss = theirs(ids_of(row), labels=answer).loss
        else:
            answer = torch.tensor([[*tokenizer(f" {NAMES[label]}").input_ids, tokenizer.eos_token_id]])
            labels = torch.cat([torch.full_like(ids_of(row), -100), answer], 1)
            loss = theirs(torch.cat([ids_of(row), answer], 1), labels=labels).loss
        total, count = total + loss * answer.numel(), count + answer.numel()
    run.strategy.mbatch = None
    ours = run.strategy.loss_on(batch.x, batch.y)
    assert ours.item() == pytest.approx(total.item() / count, rel=1e-5)
    gradients = [
        torch.cat([one.flatten() for one in torch.autograd.grad(loss, list(module.parameters()))])
        for loss, module in ((ours, model), (total / count, theirs))
    ]
    assert relative_error(*gradients) < 1e-4
    with torch.no_grad():
        assert run.strategy.loss_on(batch.x, batch.y).item() == pytest.approx(ours.item())


def greedy(model, row, tokenizer):
    written, probability = torch.zeros(1, 0, dtype=torch.long), 1.0
    while written.numel() < 50 and tokenizer.eos_token_id not in written:
        if model.config.is_encoder_decoder:
            output = model(ids_of(row), decoder_input_ids=torch.cat([torch.tensor([[0]]), written], 1))
        else:
            output = model(torch.cat([ids_of(row), written], 1))
        chance, token = output.logits[:, -1:].softmax(2).max(2)
        written, probability = torch.cat([written, token], 1), probability * chance.item()
    return tokenizer.decode(written[0], skip_special_tokens=True), probability


def test_a_score_is_greedy_generation_and_exact_match(folder):
    run = trained("joint", folder, train=320)
    model, tokenizer = (
        run.strategy.model.encoder.transformer,
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    spelt, seen = ["a", "ab", "bc", "d", "e", "f", "g", "h", "ia"], set()
    for test, scored in zip(run.data.test, run.scored, strict=True):
        confidences = run.answers.confidence(scored.x)
        for row, given, confidence in zip(test.x, answers(scored).tolist(), confidences, strict=True):
            text, probability = greedy(model, row, tokenizer)
            letters = "".join(filter(str.isalnum, text.lower()))
            assert given == (spelt.index(letters) if letters in spelt else -1)
            assert confidence.item() == pytest.approx(probability if given >= 0 else 0, rel=1e-3)
            seen.add(given)
    assert len(seen) > 3


def test_the_models_own_generate_stops_at_the_end_of_an_answer(folder):
    run = trained("joint", folder, train=320)
    model, row = run.strategy.model, ids_of(run.data.test[-1].x[answers(run.scored[-1]) >= 0][0])
    written = model.encoder.transformer.generate(row, max_new_tokens=30)[0].tolist()
    assert written.index(model.answers.end) == len(written) - 1


def test_an_untrained_model_is_wrong_and_stops_writing_early(folder):
    run, steps = make_run("naive", **in_words(folder)), []
    run.strategy.model.encoder.transformer.lm_head.register_forward_hook(lambda *_: steps.append(1))
    assert {given for task in run.score() for given in answers(task).tolist()} == {-1}
    # A random T5 writes padding for ever, which could still be followed by an answer.
    assert len(steps) < 50 or "t5" in folder.name


def test_only_text_that_no_answer_begins_with_is_hopeless(folder):
    known = make_run("naive", **in_words(folder)).strategy.model.answers
    texts = ["A..", " b ", "B-C", "abc", "z  ", ".i."]
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(texts, add_special_tokens=False).input_ids
    assert known.are_hopeless(torch.tensor(tokens)).tolist() == [False, False, False, True, True, False]
    assert known.classes_of(torch.tensor(tokens)).tolist() == [0, -1, 2, -1, -1, -1]


class Rehearsal(Strategy):
    memory_size: MemorySize = "auto"

    def before_backward(self):
        if self.memory:
            self.loss += self.loss_on(*self.memory.sample(10))

    def after_stream_batch(self, x, y):
        self.memory.add(x, y)


def test_rehearsal_remembers_what_naive_forgets(toy_writers):
    naive, rehearsal = (
        trained(one, toy_writers["gpt2"], train=400).outcome() for one in ("naive", Rehearsal)
    )
    assert naive.accuracy["agnews"] < 10 and rehearsal.accuracy["agnews"] > 60


@pytest.mark.parametrize("method", ["er", "replay", "agem", "ewc", "inc-lora", "magmax"])
def test_a_method_runs_unchanged_and_resumes_exactly(method, toy_writers, monkeypatch):
    monkeypatch.setenv("CLBENCH_CHECKPOINT_SECONDS", "0")
    folder, values = toy_writers["t5"], {"replay_interval": 16, "train": 24}
    whole = trained(method, folder, **values)
    pieced, pieces = finish_in_pieces(method, 5, **in_words(folder, **values))
    assert pieces > 1 and result(pieced) == result(whole)
    assert whole.outcome().mean_loss != trained("naive", folder, **values).outcome().mean_loss or (
        method == "agem" and whole.outcome().memory_reads
    )


@pytest.mark.parametrize("method", ADAPTERS)
def test_adapters_alone_are_trained(method, folder):
    run = make_run(method, **in_words(folder, train=16))
    before = copy.deepcopy(run.strategy.model.state_dict())
    run.advance()
    after = run.strategy.model.state_dict()
    moved = [name for name in before if not torch.equal(before[name], after[name])]
    assert moved and all("lora_" in name for name in moved)


def test_o_lora_is_not_told_the_task_and_with_no_penalty_is_inc_lora(toy_writers):
    told = []
    watch = hook("before_eval_forward", lambda strategy: told.append(strategy.experience._task))
    free = trained("o-lora", toy_writers["t5"], orthogonality=0.0, plugins=[watch])
    assert set(told) == {None}
    assert torch.equal(
        weights(free.strategy.model), weights(trained("inc-lora", toy_writers["t5"]).strategy.model)
    )


def test_n_lora_penalises_the_product_of_the_newest_factors(toy_writers):
    run, penalties = make_run("n-lora", **in_words(toy_writers["t5"])), []
    run.advance(2)

    def write_out_the_loss(strategy):
        now = dict(strategy.model.named_parameters())
        factors = [(now[name], now[name.replace("_A", "_B")]) for name in now if "lora_A.2" in name]
        penalties.append(sum((down @ up).abs().sum() for down, up in factors).item())
        assert strategy.loss.item() == pytest.approx(strategy.criterion().item() + 0.4 * penalties[-1])

    run.strategy.plugins.insert(1, hook("before_backward", write_out_the_loss))
    run.advance()
    assert max(penalties) > 0


def test_magmax_answers_with_each_weights_largest_change(folder):
    values = {"train": 240, "rank": 16, "lr": 3e-3}
    merged, changes = trained("magmax", folder, scale=0.9, **values), []
    sequential = make_run("seq-lora", **in_words(folder, **values))
    layers = sequential.strategy.adapted_layers().values()
    for finished in (1, 2, 3):
        sequential.advance(finished)
        changes.append([layer.get_delta_weight("0").detach() for layer in layers])
    assert torch.equal(weights(merged.strategy.model), weights(sequential.strategy.model))
    for layer, (largest, *later) in zip(layers, zip(*changes, strict=True), strict=True):
        for change in later:
            largest = torch.where(change.abs() > largest.abs(), change, largest)
        layer.base_layer.weight.data += 0.9 * largest
        layer.lora_B["0"].weight.data.zero_()
    expected, scores = (torch.cat([task.x for task in some]) for some in (sequential.score(), merged.scored))
    assert scores.isfinite().any()
    torch.testing.assert_close(scores, expected, atol=1e-3, rtol=1e-3)


def test_a_loss_is_of_the_weights_that_were_lent_for_the_call(folder):
    run = make_run("naive", **in_words(folder))
    model, batch = run.strategy.model, run.stream[0].take(slice(4))
    lent = {name: 0 * weight for name, weight in model.named_parameters()}
    loss = run.strategy._criterion(functional_call(model, lent, (batch.x,)), batch.y)
    assert loss.exp().item() == pytest.approx(model.encoder.transformer.config.vocab_size, rel=1e-4)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda self: self.mb_output.softmax(1),
        lambda self: torch.nn.functional.cross_entropy(self.mb_output, self.mb_y),
        lambda self: self.mb_output / 2,
        lambda self: self.model.head,
    ],
)
def test_a_method_that_reads_class_scores_is_told_what_to_declare(misuse, toy_writers):
    with pytest.raises((InputError, AttributeError), match="needs_class_scores = True"):
        trained("naive", toy_writers["t5"], plugins=[hook("after_forward", misuse)])


def test_a_model_that_cannot_give_the_answers_is_refused(toy_encoder, toy_writers):
    with pytest.raises(InputError, match="reads in both directions"):
        words.longest_prompt(toy_encoder, ["a", "b"])
    with pytest.raises(InputError, match="cannot spell the label 'naïve'"):
        words.longest_prompt(toy_writers["t5"], ["a", "naïve"])
    assert [words.longest_prompt(toy_writers[kind], ["a", "b"]) for kind in KINDS] == [None, 974]
