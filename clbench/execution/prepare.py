"""Turning planned runs into jobs: sampling rows, filling the input cache, and warning of odd settings."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from clbench.data.corpus import TaskTexts, Texts
from clbench.discovery.method import Method
from clbench.execution.jobs import RunJob, SplitInputs, TaskInputs
from clbench.models.inputs import InputFormat, is_built
from clbench.planning.experiment import Experiment
from clbench.planning.grid import show
from clbench.records.record import Config, Planned, RunSpec
from clbench.records.settings import Settings, make_settings
from clbench.support.console import progress, warn
from clbench.support.errors import InputError
from clbench.support.files import cache_dir, cached_json, digest, read_cached, read_json, write_text

_INPUT_KEYS = (
    "encoder",
    "frozen",
    "max_tokens",
    "train_size",
    "test_size",
    "sample_seed",
    "validation_share",
)


def prepare_jobs(experiment: Experiment, runs: list[Planned], tensorboard: bool = False) -> list[RunJob]:
    groups: dict[str, list[Planned]] = {}
    for run in runs:
        groups.setdefault(digest([run.config.settings[key] for key in _INPUT_KEYS]), []).append(run)
    settings = {key: make_settings(group[0].config.settings) for key, group in groups.items()}
    # Every sample is drawn first, so that a bad size is refused before any long work.
    samples = {key: experiment.corpus.sample(settings[key]) for key in groups}
    notes = [note for key, group in groups.items() for note in _warnings(experiment, group, samples[key])]
    for note in dict.fromkeys(notes):
        warn(note)
    jobs = []
    for key, group in groups.items():
        tasks = build_inputs(experiment, settings[key], samples[key])
        rows = {
            task.name: (
                len(task.train.texts) - task.held_out,
                len(task.test.texts) if task.test else task.held_out,
            )
            for task in samples[key]
        }
        folder = experiment.weights(settings[key].encoder).folder
        for run in group:
            method = experiment.catalog.methods[run.config.method]
            spec = RunSpec(
                identity=experiment.identity(run),
                profile=experiment.profile,
                variant=show(experiment.grid.variant(method, run.config)),
                method=method.facts(),
                benchmark=experiment.facts,
                data=experiment.data,
                rows=rows,
            )
            jobs.append(
                RunJob(
                    spec,
                    method,
                    tasks,
                    folder,
                    experiment.store.files(spec.identity),
                    tensorboard=tensorboard,
                )
            )
    return jobs


def build_inputs(
    experiment: Experiment, settings: Settings, sample: list[TaskTexts]
) -> tuple[TaskInputs, ...]:
    weights, devices = experiment.weights(settings.encoder), experiment.devices
    longest = read_json(weights.folder / "config.json").get("max_position_embeddings", settings.max_tokens)
    if settings.max_tokens > longest:
        raise InputError(f"{settings.encoder} reads at most {longest} tokens; use --set max_tokens={longest}")
    form = InputFormat(weights, settings.max_tokens, settings.frozen, devices[0].partition(":")[0])
    splits = [split for task in sample for split in (task.train, task.test) if split]
    blocks = {
        path: texts
        for split in splits
        for path, texts in form.blocks(split.texts).items()
        if not is_built(path)
    }
    calls = [(form, path, texts, devices[0]) for path, texts in blocks.items()]
    if calls:
        title = "Computing features, once (rows)" if settings.frozen else "Tokenising (rows)"
        with progress(title, sum(map(len, blocks.values()))) as advance:
            for index, _ in experiment.pool.map("clbench.models.inputs:build_block", calls):
                advance(len(calls[index][2]))

    def inputs(split: Texts) -> SplitInputs:
        return SplitInputs(tuple(form.paths(split.texts)), split.labels.astype(np.int16).tobytes())

    return tuple(
        TaskInputs(
            task.name,
            inputs(task.train),
            inputs(task.test) if task.test else None,
            task.held_out,
            _text_file(task.train),
        )
        for task in sample
    )


def count_tokens(experiment: Experiment, encoder: str, texts: list[str]) -> list[int]:
    """Before truncation. Cached, since loading a tokenizer takes seconds."""
    weights = experiment.weights(encoder)
    count = "clbench.models.encoders:count_tokens"
    return list(
        cached_json(
            "lengths",
            [weights.fingerprint, texts],
            lambda: experiment.pool.ask(count, weights.folder, texts).unwrap(),
        )
    )


def _text_file(split: Texts) -> Path:
    path = cache_dir() / "samples" / f"clean-{digest(split.texts)}.json"
    if read_cached(path, read_json) is None:
        write_text(path, json.dumps(split.texts))
    return path


def _warnings(experiment: Experiment, runs: list[Planned], sample: list[TaskTexts]) -> Iterable[str]:
    classes = experiment.data.classes
    short = []
    for config in {run.config.key: run.config for run in runs}.values():
        method = experiment.catalog.methods[config.method]
        size = config.options.get("memory_size")
        if isinstance(size, int) and size % classes:
            yield (
                f"memory_size {size} does not divide among {classes} classes: "
                f"a class-balanced memory holds {size // classes} a class, {size - size % classes} in all"
            )
        if method.sparse_replay and not _reaches_a_replay(method, config, sample):
            short.append(method.name)
    if short:
        yield (
            f"the stream is too short for any replay by {', '.join(dict.fromkeys(short))}; "
            "lower replay_interval with --set, or in the benchmark's [settings]"
        )


def _reaches_a_replay(method: Method, config: Config, sample: list[TaskTexts]) -> bool:
    settings, per_class = make_settings(config.settings), config.options.get("rows_per_class")
    batches = 0
    for task in sample:
        labels = task.train.labels[: len(task.train.labels) - task.held_out]
        rows, size = (
            (np.bincount(labels).max(), per_class)
            if isinstance(per_class, int)
            else (len(labels), settings.batch_size)
        )
        batches += -(-rows // size)
    if method.episodic:
        return batches >= settings.episodes_between_replays * (settings.support_batches + 1) - 1
    return batches >= settings.batches_between_replays
