"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from clbench.execution.sweep import Execution
    from clbench.planning.request import Request

Profile = Annotated[
    str | None, Option(metavar="NAME", help="quick (the default, or CLBENCH_PROFILE), small, paper or t5.")
]
Benchmark = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="maml-cl (the default), maml-cl-tenth, five-tasks, banking77, banking77-blurred, "
        "banking77-five-passes, clinc150, crisis, standard-cl, long-sequence, demo (synthetic) or FILE.toml.",
    ),
]
Data = Annotated[
    Path | None,
    Option(
        metavar="DIR", help="A built-in benchmark's files (or CLBENCH_DATA). Otherwise they are downloaded."
    ),
]
Results = Annotated[
    Path | None, Option(metavar="DIR", help="Where records go: results/local, or CLBENCH_RESULTS.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; METHOD.KEY for one method, A,B to sweep."),
]
MethodsDir = Annotated[list[Path] | None, Option(metavar="DIR", help="Another folder of methods.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, or several such as cuda:0,cuda:1.")]
Methods = Annotated[
    str | None,
    Option(
        metavar="NAMES",
        help="all, paper (its eight), or names with commas. Only a leaderboard, `tune` and `check` take "
        "the extra methods unasked.",
    ),
]
Orders = Annotated[str | None, Option(metavar="LIST", help="Such as 1-6 or 1,3. All by default.")]
Seeds = Annotated[str, Option(metavar="LIST", help="Such as 0-4 or 0,2.")]
Jobs = Annotated[int | None, Option(metavar="N", help="Runs at a time. One a core by default.")]
Validation = Annotated[
    bool, Option("--validation", help="Score on held-out training examples; never read test examples.")
]
Tuned = Annotated[bool, Option("--tuned", help="Each method at its winner from `clbench tune`.")]
TunedFrom = Annotated[Path | None, Option(metavar="FILE", help="The same, with the winners of this file.")]
Outdated = Annotated[
    bool, Option("--outdated", help="Show what an earlier release or code gave, captioned as such.")
]
WithPublished = Annotated[
    bool, Option("--with-published", help="Count clbench's published runs and winners as yours too.")
]
MetricName = Annotated[
    str, Option("--metric", metavar="NAME", help="accuracy, macro_f1, another recorded one, or your own.")
]
TableSeeds = Annotated[str | None, Option(metavar="LIST", help="Such as 0-9 or 0,2. 0-4 by default.")]
# Far from the final runs' seeds, so that no winner owes its place to their luck.
TUNING_SEEDS = "1000"
MOST_TRIALS = 10_000


def make_request(
    profile: Profile = None,
    benchmark: Benchmark = None,
    data: Data = None,
    results: Results = None,
    assignments: Set = None,
    methods_dir: MethodsDir = None,
    device: Device = "auto",
) -> "Request":
    from clbench.planning.request import Request, parse_overrides

    overrides = parse_overrides(assignments or [])
    return Request(benchmark, profile, data, results, overrides, methods_dir or [], device=device)


def make_execution(
    jobs: Jobs = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Log each run's loss and accuracy for TensorBoard.")
    ] = False,
    backend: Annotated[str, Option(metavar="NAME", help="local or slurm.")] = "local",
    partition: Annotated[str | None, Option(metavar="NAME", help="Slurm: the partition.")] = None,
    account: Annotated[str | None, Option(metavar="NAME", help="Slurm: the account.")] = None,
    gpus: Annotated[int | None, Option(min=0, metavar="N", help="Slurm: GPUs a job (0).")] = None,
    time_limit: Annotated[
        int | None, Option(min=1, metavar="MINUTES", help="Slurm: a job's time limit (240).")
    ] = None,
    memory: Annotated[int | None, Option(min=1, metavar="GB", help="Slurm: a job's memory.")] = None,
    concurrency: Annotated[int | None, Option(min=1, metavar="N", help="Slurm: jobs at a time (64).")] = None,
    runs_per_job: Annotated[
        int | None, Option(min=1, metavar="N", help="Slurm: runs packed into a job.")
    ] = None,
    no_wait: Annotated[bool, Option("--no-wait", help="Slurm: submit and return.")] = False,
) -> "Execution":
    from clbench.execution.slurm import Slurm
    from clbench.execution.sweep import Execution
    from clbench.support.errors import InputError, unknown

    if backend not in ("local", "slurm"):
        raise unknown("backend", backend, ["local", "slurm"])
    options: dict[str, Any] = {
        "partition": partition,
        "account": account,
        "gpus": gpus,
        "minutes": time_limit,
    }
    options |= {"memory_gb": memory, "concurrency": concurrency, "runs_per_job": runs_per_job}
    options["wait"] = False if no_wait else None
    given = {key: value for key, value in options.items() if value is not None}
    if given and backend != "slurm":
        raise InputError("Slurm's options, such as --partition and --no-wait, need --backend slurm")
    return Execution(jobs, tensorboard, Slurm(**given) if backend == "slurm" else None)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replaces the parameters `request` and `execution` by the options that build them."""
    builders: dict[str, Callable[..., Any]] = {"request": make_request, "execution": make_execution}
    own = inspect.signature(command).parameters
    groups = {name: inspect.signature(build).parameters for name, build in builders.items() if name in own}

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        built = {
            name: builders[name](**{key: values.pop(key) for key in keys}) for name, keys in groups.items()
        }
        command(**built, **values)

    parameters = [parameter for name, parameter in own.items() if name not in groups]
    parameters += [parameter for group in groups.values() for parameter in group.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
