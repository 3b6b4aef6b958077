"""Tables 1-6, 8 and 9, laid out as in the paper."""

import re
from collections.abc import Callable, Sequence
from statistics import fmean

from clbench.discovery.groups import PAPER_METHODS, is_reference
from clbench.planning.metrics import ACCURACY
from clbench.records.identity import Config
from clbench.reports.captions import method_notes, orders_note, provenance, selection
from clbench.reports.paper.protocol import FULL_SET_METHODS, LIMITED, MAML_CL, memory_sizes
from clbench.reports.results import Results, shortfall
from clbench.reports.tables.table import (
    DASH,
    Block,
    Entry,
    Row,
    Table,
    bold_the_best,
    mean_and_deviation,
    signed,
)
from clbench.reports.wording import numbered

ALL_SEEN = "All seen data"
_COUNTED = "(counted)"
_OTHER_STATE = re.compile(r" \+ (other state|[\d.,]+ [kM]B)$")


def table1(results: Results) -> Table:
    blocks: dict[tuple[bool, bool], list[Row]] = {}
    for config, asked in results.rows:
        row = Row(
            [results.label(config.method, config)],
            _by_order(results, config),
            _paper_key(results, config),
            results.planned(config, *results.orders),
            asked,
        )
        blocks.setdefault(
            (config.method in PAPER_METHODS, is_reference(results.methods[config.method])), []
        ).append(row)
    header = ["Method", *(f"Order {order}" for order in results.orders)]
    what = f"{_quantity(results)} for each order of the tasks: mean ± standard deviation"
    table = _table(results, 1, what, header, [Block(rows) for rows in blocks.values()])
    bold_the_best(table.rows, results.metric)
    table.notes = [orders_note(results), *table.notes, *method_notes(results)]
    return table


def table2(results: Results) -> Table:
    groups: dict[tuple[int, int, str], list[Row]] = {}
    overall = _overall(results, [config for config, _ in results.rows], slot=0)
    for (config, asked), entry in zip(results.rows, overall, strict=True):
        group = _memory_group(results, config)
        labels = [
            "" if group in groups else group[2],
            results.label(config.method, config) + results.outside_memory(config),
        ]
        planned = results.planned(config, *results.orders)
        groups.setdefault(group, []).append(Row(labels, [entry], _paper_key(results, config), planned, asked))
    what = f"{_quantity(results)} over all orders: mean ± standard deviation of the order means, each"
    table = _table(
        results,
        2,
        what,
        ["Memory size", "Method", "Overall accuracy" if results.metric is ACCURACY else results.metric.title],
        [Block(groups[key]) for key in sorted(groups)],
    )
    bold_the_best(table.rows, results.metric)
    covered = {
        tuple(order for order in results.orders if results.cell(config, order).runs)
        for config, _ in results.rows
    }
    covered.discard(())
    if len(covered) > 1:
        table.notes.append(
            "These rows cover different orders, which differ in difficulty, so compare them in Table 1. "
            "A row that lacks an order is never bold."
        )
    elif covered and len(orders := covered.pop()) < len(results.benchmark.orders):
        table.notes.append(
            f"These rows cover only {numbered('order', orders)} of the benchmark's "
            f"{len(results.benchmark.orders)}, and orders differ in difficulty."
        )
    if any(title.endswith(_COUNTED) for _, _, title in groups):
        table.notes.append("Counted: the method declares no memory_size, and this is the most that it held.")
    table.notes += method_notes(results)
    return table


def table3(results: Results) -> Table:
    blocks = []
    for order in [order for order in (1, 3, 5) if order in results.orders] or [1]:
        rows = [
            _task_row(
                results,
                [results.label(name, results.config(name))],
                results.config(name),
                order,
                f"{order}/{name}",
            )
            for name in LIMITED
        ]
        for name, row in zip(LIMITED, rows, strict=True):
            full = results.cell(results.full(name), order)
            row.planned += results.planned(results.full(name), order)
            for entry, task in zip(row.entries, [*results.benchmark.orders[order - 1], None], strict=True):
                if entry.value is not None:
                    mean = full.mean(task)
                    entry.text += (
                        f" ({DASH if mean is None else signed(entry.value - mean)}{shortfall([full])})"
                    )
        bold_the_best(rows)
        blocks.append(Block(rows, [f"Method, order {order}", *_task_header(results, order)]))
    header, blocks[0].header = blocks[0].header or [], None
    table = _table(results, 3, "Accuracy (%) for each task, in stream order: mean", header, blocks)
    meaning = (
        f"In brackets: this accuracy minus that with {results.full_size or 0:,} training examples a task."
    )
    table.notes.insert(
        0, meaning if results.has_full_set else f"The brackets are dashes. {_no_full_set(results)}"
    )
    return table


def table4(results: Results) -> Table:
    blocks = [
        _memory_block(results, ("oml-er-limit", *MAML_CL), size, results.config)
        for size in memory_sizes(results.grid)
    ]
    blocks.append(_memory_block(results, ("oml-er", *MAML_CL), "unlimited", results.config))
    what = "Accuracy (%) on order 1 for each memory size: mean"
    table = _table(results, 4, what, ["Method", "Memory size", *_task_header(results, 1)], blocks)
    table.notes.insert(
        0,
        "Bold is the best for each memory size. "
        "MAML-CL-all reads its whole memory in every episode, so it has no run with all seen data.",
    )
    return table


def table5(results: Results) -> Table:
    blocks = []
    for names, size in ((("pmr", "maml-cl-all"), "auto"), (("oml-er", "maml-cl-random"), "unlimited")):
        configs = {name: results.config(name, memory_size=size) for name in names}
        rows = [
            _task_row(results, [_under_a_size(results, name, config)], config, 1, name)
            for name, config in configs.items()
        ]
        bold_the_best(rows)
        blocks.append(Block(rows))
    what = "Accuracy (%) on order 1 with replay and with query editing: mean"
    table = _table(results, 5, what, ["Method", *_task_header(results, 1)], blocks)
    table.notes.insert(
        0,
        f"The first two rows store {memory_sizes(results.grid)[1]} samples; "
        "the last two store all seen data. Bold is the better of each pair.",
    )
    return table


def table6(results: Results) -> Table:
    rules = {
        "random": "Random",
        "nearest": "Diversity (nearest the prototype)",
        "farthest": "Uncertainty (farthest from it)",
    }
    rows = [
        _task_row(results, [title], results.config("maml-cl-random", selection=rule), 1, rule)
        for rule, title in rules.items()
    ]
    bold_the_best(rows)
    method = results.label("maml-cl-random", results.config("maml-cl-random"), "selection")
    what = f"Accuracy (%) of {method} on order 1 for each way of selecting samples: mean"
    return _table(results, 6, what, ["Sample selection", *_task_header(results, 1)], [Block(rows)])


def table8(results: Results) -> Table:
    configs = {name: results.full(name, memory_size="auto") for name in FULL_SET_METHODS}
    overall = _overall(results, list(configs.values()), slot=len(results.benchmark.orders))
    rows = [
        Row(
            [_under_a_size(results, name, config)],
            [*_by_order(results, config, deviation=False), last],
            name,
            results.planned(config, *results.orders),
        )
        for (name, config), last in zip(configs.items(), overall, strict=True)
    ]
    bold_the_best(rows)
    size = memory_sizes(results.grid)[1]
    what = f"Accuracy (%) on the full training set, with {size} stored samples for every method: mean"
    return _table(
        results,
        8,
        what,
        ["Method", *(f"Order {order}" for order in results.orders), "Overall"],
        [Block(rows)],
        full=True,
    )


def table9(results: Results) -> Table:
    blocks = [_memory_block(results, MAML_CL, size, results.full) for size in memory_sizes(results.grid)]
    what = "Accuracy (%) on the full training set and order 1, for each memory size: mean"
    return _table(results, 9, what, ["Method", "Memory size", *_task_header(results, 1)], blocks, full=True)


def _table(
    results: Results, number: int, what: str, header: list[str], blocks: list[Block], full: bool = False
) -> Table:
    table = Table(
        f"table{number}",
        f"Table {number}",
        f"{what} of {selection(results)}.",
        header,
        blocks,
        provenance=provenance(results, full),
    )
    texts = " ".join(entry.text for row in table.rows for entry in row.entries)
    if "[" in texts:
        table.notes.append(
            "A mark such as [2/5] gives the runs behind a figure, out of those that the protocol asks for. "
            "Failed runs are never scored."
        )
    if "untrained" in texts:
        table.notes.append("An untrained run took no step, because its stream is shorter than one episode.")
    if any(_OTHER_STATE.search(label) for row in table.rows for label in row.labels):
        table.notes.append(
            "After a plus sign is the state that a method holds outside its memory of examples."
        )
    if full and not results.has_full_set:
        table.notes.append(_no_full_set(results))
    return table


def _quantity(results: Results) -> str:
    return "Accuracy (%)" if results.metric is ACCURACY else results.metric.axis


def _no_full_set(results: Results) -> str:
    if results.full_size is None:
        return "This benchmark names no full training set (the setting full_size)."
    needed, available = results.full_size, results.data.available
    return f"The full set needs {needed:,} training examples a task, and this data has {available:,}."


def _under_a_size(results: Results, name: str, config: Config | None) -> str:
    return results.label(name, config, "memory_size") + results.outside_memory(config)


def _paper_key(results: Results, config: Config) -> str:
    return "" if results.grid.departures(results.methods[config.method], config) else config.method


def _by_order(results: Results, config: Config | None, deviation: bool = True) -> list[Entry]:
    entries = []
    for order in results.orders:
        cell = results.cell(config, order)
        text = (
            mean_and_deviation(cell.scores() if deviation else [fmean(cell.scores())], results.metric)
            if cell.runs
            else DASH
        )
        entries.append(
            Entry(text + shortfall([cell]), cell.mean(), competes=results.competes(config), slot=order - 1)
        )
    return entries


def _overall(results: Results, configs: Sequence[Config | None], slot: int) -> list[Entry]:
    every_order = range(1, len(results.benchmark.orders) + 1)
    cells = [[results.cell(config, order) for order in every_order] for config in configs]
    # Orders differ in difficulty, so a row that lacks one cannot be the best.
    run_by_any = {index for row in cells for index, cell in enumerate(row) if cell.runs}
    entries = []
    for config, row in zip(configs, cells, strict=True):
        means = [mean for cell in row if (mean := cell.mean()) is not None]
        text = (mean_and_deviation(means, results.metric) if means else DASH) + shortfall(row)
        competes = results.competes(config) and len(means) == len(run_by_any)
        value, lacks_orders = fmean(means) if means else None, 0 < len(means) < len(row)
        entries.append(Entry(text, value, competes=competes, slot=slot, lacks_orders=lacks_orders))
    return entries


def _memory_group(results: Results, config: Config) -> tuple[int, int, str]:
    size = config.options.get("memory_size")
    if size == "unlimited":
        return 0, 0, ALL_SEEN
    if not results.methods[config.method].continual:
        return 4, 0, "Not continual"
    if isinstance(size, int) and size:
        spare = size % results.data.classes
        return 1, size, f"{size:,} samples" + (f" ({size - spare:,} if balanced)" if spare else "")
    peaks = [run.result.memory_peak for order in results.orders for run in results.cell(config, order).runs]
    if not peaks and size is None:
        return 5, 0, "Unknown"
    return (1, max(peaks), f"{max(peaks):,} samples {_COUNTED}") if any(peaks) else (3, 0, "No samples")


def _task_header(results: Results, order: int) -> list[str]:
    return [*(results.benchmark.tasks[task] for task in results.benchmark.orders[order - 1]), "Average"]


def _task_row(results: Results, labels: list[str], config: Config | None, order: int, key: str) -> Row:
    cell = results.cell(config, order)
    means = [cell.mean(task) for task in [*results.benchmark.orders[order - 1], None]]
    texts = [(DASH if mean is None else f"{mean:.2f}") + shortfall([cell]) for mean in means]
    return Row(
        labels,
        [Entry(text, mean, slot=slot) for slot, (text, mean) in enumerate(zip(texts, means, strict=True))],
        key,
        results.planned(config, order),
    )


def _memory_block(
    results: Results, names: tuple[str, ...], size: int | str, build: Callable[..., Config | None]
) -> Block:
    rows = []
    for name in names:
        config = None if (name, size) == ("maml-cl-all", "unlimited") else build(name, memory_size=size)
        labels = [_under_a_size(results, name, config), ALL_SEEN if size == "unlimited" else str(size)]
        rows.append(_task_row(results, labels, config, 1, f"{size}/{name}"))
    bold_the_best(rows)
    return Block(rows)
