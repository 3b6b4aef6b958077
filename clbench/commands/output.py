"""What `tables` and `report` share: refusing a folder without runs, and naming the files they write."""

import json
from contextlib import suppress

from clbench.data.spec import benchmark_path, built_in_names
from clbench.planning.experiment import Experiment
from clbench.planning.request import DEFAULT_BENCHMARK
from clbench.records.formats import FORMAT_VERSION, read_versioned
from clbench.records.store import DEFAULT_RESULTS, Store, is_published
from clbench.reports.results import Results
from clbench.reports.wording import number_list
from clbench.support.console import say
from clbench.support.errors import InputError
from clbench.support.files import digest, safe_name, write_text

_OWNER_FILE = "tables-of.json"


def require_results_folder(experiment: Experiment) -> None:
    """The default folder may be empty: that is how every project starts."""
    root = experiment.root
    if root != DEFAULT_RESULTS and not (Store.all_under(root) or experiment.published):
        problem = "holds no runs" if root.is_dir() else "does not exist"
        raise InputError(f"the results folder {root} {problem}; check --results")


def view_name(
    experiment: Experiment,
    results: Results,
) -> str:
    """Empty for the folder's full tables. Any other view gets a name, so that it never overwrites them."""
    request = experiment.request
    parts = ["outdated"] if request.outdated else []
    if request.with_published:
        parts.append("with published")
    if request.names_methods:
        parts.append(f"methods {' '.join(sorted(results.only or results.methods))}")
    if results.orders != experiment.orders(None):
        parts.append(f"orders {number_list(results.orders)}")
    if results.seeds != results.usual_seeds:
        parts.append(f"seeds {number_list(results.seeds)}")
    parts += [f"{key} {' '.join(map(str, values))}" for key, values in sorted(experiment.overrides.items())]
    if not isinstance(request.tuned, bool) and results.grid.tuning:
        parts.append(f"winners {digest(results.grid.tuning.model_dump())[:8]}")
    if not is_published(experiment.root) and not _owns_the_folder(experiment):
        say(f"Another benchmark named {experiment.benchmark.name} has its tables here, and keeps them.")
        parts.append(f"data {experiment.data.fingerprint[:8]}")
    return safe_name(" ".join(parts)) if parts else ""


def _owns_the_folder(experiment: Experiment) -> bool:
    """A benchmark that was edited keeps its place, and one that was moved its data. Another has neither."""
    given, path = experiment.request.benchmark or DEFAULT_BENCHMARK, experiment.store.folder / _OWNER_FILE
    if str(given) in built_in_names():
        return True
    ours = {
        "place": digest(str(benchmark_path(given).resolve())),
        "content": digest([experiment.data.fingerprint, experiment.facts.orders]),
    }
    with suppress(FileNotFoundError, ValueError):
        owner = read_versioned(path)
        if all(owner.get(key) != value for key, value in ours.items()):
            return False
    with suppress(OSError):
        write_text(path, json.dumps({"format": FORMAT_VERSION} | ours) + "\n")
    return True
