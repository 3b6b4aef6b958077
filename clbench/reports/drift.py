"""Comparing a retrained run with its record."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from tabulate import tabulate

from clbench.records.record import Record
from clbench.records.settings import PROFILES
from clbench.reports.tables.formats import one_line

_COUNTS = ("optimizer_steps", "memory_reads", "memory_peak")
# The parts of a record's environment that decide how sums are rounded.
_ARITHMETIC = ("cpu", "instructions", "system", "torch")


@dataclass(frozen=True)
class Tolerance:
    # In points of accuracy.
    average: float
    task: float
    # As a share of the mean training loss.
    loss: float


# docs/checks.md says how they follow from the measured noise.
NARROW = Tolerance(0.6, 1.5, 0.005)
MODERATE = Tolerance(2.4, 10.0, 0.036)
WIDE = Tolerance(9.0, 15.0, 0.075)
# Inner steps that move the encoder amplify rounding as far as a bug moves other methods.
WIDEST = Tolerance(22.0, 43.0, 0.075)


@dataclass(frozen=True)
class Measure:
    name: str
    expected: float | None
    obtained: float | None
    tolerance: float

    @property
    def drifted(self) -> bool:
        if self.expected is None or self.obtained is None:
            return self.expected != self.obtained
        return not abs(self.obtained - self.expected) <= self.tolerance + 1e-9

    def cells(self) -> list[str]:
        figures = [
            "unknown" if value is None else f"{value:.6g}"
            for value in (self.expected, self.obtained, self.tolerance)
        ]
        return [self.name, *figures, "DRIFT" if self.drifted else "ok"]


@dataclass(frozen=True)
class Finding:
    """About one run, or about one file that is derived from records."""

    subject: str
    measures: list[Measure]
    problem: str | None = None
    is_file: bool = False
    widened: bool = False

    @property
    def failure(self) -> str | None:
        drifts = [
            "{}: expected {}, obtained {}, tolerance {}".format(*measure.cells())
            for measure in self.measures
            if measure.drifted
        ]
        return self.problem or "; ".join(drifts) or None


def compare_runs(old: Record, new: Record | None) -> Finding:
    size = old.identity.config.settings["train_size"]
    subject = old.title + (f", {size:,} examples" if isinstance(size, int) else "")
    if new is None:
        return Finding(subject, [], "the run failed")
    before, after = old.result, new.result
    allowed = _tolerance(old, new)
    measures = [Measure("average", before.average, after.average, allowed.average)]
    measures += [
        Measure(f"acc_{task}", value, after.accuracy[task], allowed.task)
        for task, value in before.accuracy.items()
    ]
    measures.append(
        Measure("mean_loss", before.mean_loss, after.mean_loss, allowed.loss * abs(before.mean_loss))
    )
    measures += [Measure(name, getattr(before, name), getattr(after, name), 0) for name in _COUNTS]
    return Finding(subject, measures, widened=allowed != NARROW)


def _tolerance(old: Record, new: Record) -> Tolerance:
    if _rounds_alike(old, new):
        return NARROW
    settings = old.identity.config.settings
    if not settings["frozen"] and new.method.trains_encoder:
        return WIDEST if new.method.adapts_encoder else WIDE
    # Other rates, and a split's many similar classes, amplify rounding beyond the narrow tolerance.
    has_shared_rates = all(settings[rate] == PROFILES["quick"][rate] for rate in ("lr", "inner_lr"))
    return NARROW if has_shared_rates and not new.benchmark.is_split else MODERATE


def _rounds_alike(old: Record, new: Record) -> bool:
    # A GPU need not sum in the same order twice.
    if "gpu" in old.environment or "gpu" in new.environment:
        return False
    return all(old.environment.get(part) == new.environment.get(part) for part in _ARITHMETIC)


def describe_findings(findings: Sequence[Finding], folder: Path) -> str:
    """Each run's average, and whatever drifted."""
    rows = [
        [finding.subject, *measure.cells()]
        for finding in findings
        for measure in finding.measures
        if measure.drifted or measure.name == "average"
    ]
    failed = sum(finding.failure is not None for finding in findings)
    lines = [
        tabulate(rows, ["Run", "Figure", "Expected", "Obtained", "Tolerance", ""], disable_numparse=True)
    ]
    lines += [f"FAILED {finding.subject}: {finding.problem}" for finding in findings if finding.problem]
    if widened := sum(finding.widened for finding in findings):
        lines.append(
            f"{widened} run(s) got a wide tolerance, which catches gross errors only: "
            "they involve a GPU, or another processor or torch than their records'"
        )
    files = sum(finding.is_file for finding in findings)
    what = f"{len(findings) - files} run(s)" + (f" and {files} derived file(s)" if files else "")
    return "\n".join(
        [*lines, f"Checked {what} of {folder}: {len(findings) - failed} passed, {failed} failed"]
    )


def to_junit(findings: Sequence[Finding]) -> str:
    failures = sum(finding.failure is not None for finding in findings)
    suite = ElementTree.Element(
        "testsuite", name="clbench check", tests=str(len(findings)), failures=str(failures)
    )
    for finding in findings:
        kind = "clbench.files" if finding.is_file else "clbench.runs"
        case = ElementTree.SubElement(suite, "testcase", classname=kind, name=one_line(finding.subject))
        if finding.failure:
            ElementTree.SubElement(case, "failure", message=one_line(finding.failure))
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode", xml_declaration=True) + "\n"
