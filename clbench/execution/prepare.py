"""Turning planned runs into jobs: sampling examples and filling the input cache."""

from pathlib import Path

from clbench.data.corpus import TaskTexts, Texts
from clbench.data.streams import Stream, Streams
from clbench.execution import calls
from clbench.execution.input_checks import check_inputs
from clbench.execution.jobs import RunJob
from clbench.execution.pool import Pool, child_for
from clbench.execution.tokenizer import Tokenizer
from clbench.models.inputs import (
    Block,
    InputFormat,
    SplitInputs,
    is_built,
)
from clbench.models.sentence_models import tokens_read
from clbench.planning.experiment import Experiment
from clbench.planning.grid import show
from clbench.planning.predictions import scored_examples
from clbench.planning.warnings import odd_settings
from clbench.records.identity import Planned
from clbench.records.record import SIZEABLE_OVERLAP, RunSpec
from clbench.records.settings import STREAM_KEYS, Settings, make_settings
from clbench.support.console import progress, warn
from clbench.support.files import (
    cache_file,
    cached_json,
    digest,
    read_cached,
    read_checked,
    write_checked,
)


def prepare_jobs(
    experiment: Experiment, pool: Pool, runs: list[Planned], tensorboard: bool = False
) -> list[RunJob]:
    methods = experiment.catalog.methods
    groups: dict[tuple[str, bool], list[Planned]] = {}
    for run in runs:
        groups.setdefault((run.config.inputs_key, methods[run.config.method].trains_encoder), []).append(run)
    settings = {
        key: methods[run.config.method].as_run(run.config.settings) for key, [run, *_] in groups.items()
    }
    # Every sample is drawn first, so that a bad size is refused before any long work.
    samples = {key: experiment.corpus.sample(settings[key]) for key in groups}
    notes = [note for key in groups for note in experiment.corpus.sample_notes(settings[key])]
    streams = {}
    for key, group in groups.items():
        streams[key] = _streams(maker := Streams(experiment.corpus, samples[key]), group)
        notes += odd_settings(experiment, group, streams[key], maker.labels)
    overlaps = {key: experiment.corpus.overlap(samples[key]) for key in groups}
    notes += [
        f"{share:.1%} of the {experiment.split} texts of {name} are also trained on, which inflates its score"
        for overlap in overlaps.values()
        for name, share in overlap.items()
        if share > SIZEABLE_OVERLAP
    ]
    for note in dict.fromkeys(notes):
        warn(note)
    jobs, class_names = [], tuple(experiment.corpus.class_names)
    for key, group in groups.items():
        inputs = build_inputs(experiment, pool, settings[key], samples[key])
        folder = experiment.encoders.fetch(settings[key].encoder).folder
        pooling = experiment.encoders.pooling(settings[key])
        feature_flops = _feature_flops(experiment, pool, settings[key], samples[key])
        scored_examples(experiment, experiment.identity(group[0]))
        for run in group:
            method = methods[run.config.method]
            stream = streams[key][run.config.key, run.order]
            spec = RunSpec(
                identity=experiment.identity(run),
                profile=experiment.profile,
                variant=show(experiment.grid.variant(method, run.config)),
                method=method.facts(),
                benchmark=experiment.facts,
                data=experiment.data,
                rows=stream.sizes,
                tuned=experiment.grid.is_moved_by_winner(method),
                winner=experiment.grid.winner(method),
                overlap=overlaps[key],
            )
            jobs.append(
                RunJob(
                    spec,
                    method,
                    inputs,
                    stream,
                    streams[key][run.config.key, 1],
                    folder,
                    pooling,
                    experiment.store.files(spec.identity),
                    tensorboard=tensorboard,
                    feature_flops=feature_flops,
                    class_names=class_names,
                )
            )
    return jobs


def _streams(streams: Streams, runs: list[Planned]) -> dict[tuple[str, int], Stream]:
    """By the key of a run's settings and its order, and for order 1."""
    made: dict[str, Stream] = {}
    found = {}
    for config, order in ((run.config, order) for run in runs for order in (run.order, 1)):
        key = digest([order, config.settings["epochs"], *(config.settings[key] for key in STREAM_KEYS)])
        if key not in made:
            made[key] = streams.of(order, make_settings(config.settings))
        found[config.key, order] = made[key]
    return found


def build_inputs(
    experiment: Experiment, pool: Pool, settings: Settings, sample: list[TaskTexts]
) -> tuple[SplitInputs, ...]:
    check_inputs(experiment, pool, settings, sample)
    weights, devices = experiment.encoders.fetch(settings.encoder), experiment.devices
    kept, pooling = tokens_read(weights.folder, settings.max_tokens), experiment.encoders.pooling(settings)
    tokenizer, device_type = Tokenizer(pool, weights), devices[0].partition(":")[0]
    form = InputFormat(weights, tokenizer.behaviour, kept, settings.frozen, device_type, pooling)
    splits = [split for task in sample for split in (task.train, task.test) if split]
    blocks = {
        path: texts
        for split in splits
        for path, texts in form.blocks(split.as_cached).items()
        if not is_built(path)
    }
    if blocks:
        _build(pool, form, list(blocks.items()), devices[0])

    return tuple(
        SplitInputs.of(form.paths(split.as_cached), split.places, split.labels, _text_file(split))
        for split in splits
    )


def _build(pool: Pool, form: InputFormat, blocks: list[tuple[Path, Block]], device: str) -> None:
    # A new process takes seconds to start, so each gets a whole share.
    count = len(blocks) if child_for(device if form.frozen else "cpu") == "fork" else pool.size
    shares = [blocks[first::count] for first in range(min(count, len(blocks)))]
    title = "Computing features, once (examples)" if form.frozen else "Tokenising (examples)"
    with progress(title, sum(len(texts) for _, texts in blocks)) as advance:
        for index, _ in pool.map([calls.build_inputs(form, share, device) for share in shares]):
            advance(sum(len(texts) for _, texts in shares[index]))


def _feature_flops(experiment: Experiment, pool: Pool, settings: Settings, sample: list[TaskTexts]) -> float:
    """What the encoder's pass over a training text costs on average, where its features are cached."""
    if not settings.frozen:
        return 0.0
    weights, pooling = experiment.encoders.fetch(settings.encoder), experiment.encoders.pooling(settings)
    by_length = cached_json(
        "flops",
        [weights.fingerprint, pooling],
        lambda: pool.ask(calls.imported, "models.encoders", "flops_by_length", weights.folder, pooling),
    )
    texts = [text for task in sample for text in task.train.texts]
    moments = Tokenizer(pool, weights).length_moments(texts, tokens_read(weights.folder, settings.max_tokens))
    return float(round(sum(factor * moment for factor, moment in zip(by_length, moments, strict=True))))


def _text_file(split: Texts) -> Path:
    path = cache_file("texts", split.texts)
    if read_cached(path, read_checked) is None:
        write_checked(path, split.texts)
    return path
