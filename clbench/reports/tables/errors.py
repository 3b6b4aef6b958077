"""Which tasks' classes a method answers with when it is wrong."""

from clbench.reports.captions import provenance
from clbench.reports.mistakes import KINDS, mistakes_of
from clbench.reports.results import Results
from clbench.reports.standings import orders_and_seeds, standings
from clbench.reports.tables.table import DASH, Block, Entry, Row, Table
from clbench.reports.wording import counted, numbered


def errors(results: Results) -> Table:
    rows, everyone = [], standings(results)
    for one in everyone:
        texts = [DASH] * (1 + len(KINDS))
        if found := mistakes_of(results, one.runs):
            counts = [sum(int(run.kinds[kind]) for run in found) for kind in range(len(KINDS))]
            texts[0] = f"{100 * sum(counts) / sum(int(run.examples.sum()) for run in found):.2f}"
            texts[1:] = [f"{100 * count / sum(counts):.1f}" if any(counts) else DASH for count in counts]
        planned = results.planned(one.config, *results.orders)
        rows.append(Row([one.label + one.mark], list(map(Entry, texts)), planned=planned))
    legend = [
        "Wrong is the share of all test examples. The other columns divide those up: the answer was another "
        "class of the example's own task, else a class of the last task, else one of any other, or none.",
        "A row is dashes for published runs, which keep no predictions, and where all tasks share a class.",
    ]
    orders, seeds = orders_and_seeds(results, everyone)
    what = (
        "Final wrong answers (%), and the task whose class they name, over "
        f"{numbered('order', orders)} and {counted(len(seeds), 'seed')}."
    )
    return Table(
        "errors",
        "Where methods err",
        what,
        ["Method", "Wrong", *KINDS],
        [Block(rows)],
        [],
        legend,
        provenance(results),
    )
