"""The summary as a picture: a panel for each board, and a line for each method."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from clbench.reports.figures.drawing import COLOURS, Picture, rendered, styled
from clbench.reports.tables.table import Entry, Table

_LEGEND = (
    "Methods are in the order of their mean rank, and those below the line have none. "
    "A board's best is a star, and a hollow point does not compete."
)


def draw_summary(table: Table, axis: str, name: str, render: bool = True) -> Picture:
    """From the table itself, so the two cannot disagree."""
    caption = " ".join(
        [f"{axis}, with 95% intervals over seeds.", _LEGEND, *table.notes, str(table.provenance)]
    )
    picture = Picture(name, table.title, caption)
    with styled():
        return rendered(picture, summary_figure(table, axis)) if render else picture


def summary_figure(table: Table, axis: str) -> Figure:
    # The first column names the method, and the last gives its rank.
    boards, rows = table.header[1:-1], table.rows
    figure = Figure((max(6, 2 + 1.7 * len(boards)), 1.1 + 0.19 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(boards), sharey=True, squeeze=False)[0]
    for column, (axes, board) in enumerate(zip(panels, boards, strict=True)):
        axes.set_title(board.replace(", ", ",\n"), fontsize=9)
        axes.grid(axis="y", color="0.92")
        if len(table.blocks) > 1:
            axes.axhline(len(table.blocks[0].rows) - 0.5, color="0.4", linewidth=0.6)
        for height, row in enumerate(rows):
            _draw_entry(axes, row.entries[column], height)
    panels[0].set_yticks(range(len(rows)), [row.labels[0] for row in rows], fontsize=8)
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    figure.supxlabel(axis, fontsize=9)
    return figure


def _draw_entry(axes: Axes, entry: Entry, height: int) -> None:
    if entry.value is None:
        return
    colour, marker, size = (COLOURS[5], "*", 8) if entry.bold else (COLOURS[0], "o", 4)
    filling = colour if entry.competes else "white"
    axes.errorbar(
        entry.value, height, xerr=entry.margin, fmt=marker, color=colour, mfc=filling, ms=size, lw=1
    )
    if entry.mark:
        axes.annotate(entry.mark, (entry.value, height), (3, 2), textcoords="offset points", fontsize=6)
