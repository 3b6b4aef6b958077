"""Tables as Markdown, LaTeX and CSV. Whatever a name holds, it stays text."""

import csv
import io
import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterator

from tabulate import tabulate

from clbench.reports.tables.table import Table

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*-,!?"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    **{
        letter: f"\\{command}{{}}"
        for letter, command in zip(
            "ßæÆœŒøØłŁ", ["ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"], strict=True
        )
    },
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def one_line(text: str) -> str:
    return "".join(
        " " if unicodedata.category(character) in ("Cc", "Zl", "Zp") else character for character in text
    )


def markdown_text(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    # Brackets make a link only before a parenthesis, and an underscore inside a word is plain.
    return re.sub(r"[\\`*~|$]|(?<=\])\(|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def latex_text(text: str) -> str:
    characters = unicodedata.normalize("NFC", one_line(text))
    return "".join(
        _latex_character(character, following)
        for character, following in zip(characters, characters[1:] + " ", strict=False)
    )


def _latex_character(character: str, following: str) -> str:
    if character in "-,!?" and following not in "-,`":
        # Braces are needed only to break a ligature.
        return character
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # XeLaTeX and LuaLaTeX set any character. pdfLaTeX would stop, so it gets the code point.
    return f"{{\\ifdefined\\Umathcode {character}\\else[U+{ord(character):04X}]\\fi}}"


def csv_text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text


def _lines(table: Table, escape: Callable[[str], str], bold: str) -> Iterator[list[tuple[bool, list[str]]]]:
    """For each block, its lines: whether each is a heading, and its cells."""
    for block in table.blocks:
        lines = [(True, [escape(heading) for heading in block.header])] if block.header else []
        for row in block.rows:
            figures = [(bold if entry.bold else "%s") % escape(entry.text) for entry in row.entries]
            lines.append((False, [*map(escape, row.labels), *figures]))
        yield lines


def markdown_grid(table: Table) -> str:
    lines = [line for block in _lines(table, markdown_text, "**%s**") for line in block]
    rows = [[f"*{cell.strip()}*" for cell in cells] if is_heading else cells for is_heading, cells in lines]
    alignment = ["left"] * table.label_columns + ["right"] * (len(table.header) - table.label_columns)
    header = [markdown_text(heading) for heading in table.header]
    return tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment if rows else None) + "\n"


def to_markdown(table: Table) -> str:
    notes = "".join(f"\n{markdown_note(note)}\n" for note in [*table.legend, *table.notes])
    return f"**{table.title}.** {markdown_text(table.caption)}\n\n{markdown_grid(table)}{notes}"


def markdown_note(note: str) -> str:
    # The prefix keeps a name at the start of a note from opening a list or a heading.
    return f"Note: {markdown_text(note)}"


def to_latex(table: Table) -> str:
    body = []
    for lines in _lines(table, latex_text, "\\textbf{%s}"):
        body.append("\\midrule")
        for is_heading, cells in lines:
            body.append(" & ".join(cells) + " \\\\")
            if is_heading:
                body.append("\\midrule")
    caption = latex_text(f"{table.what} {table.provenance.brief}".strip())
    note = latex_text(" ".join([*table.provenance.caveats, *table.notes]))
    comments = [
        line
        for text in (table.provenance.details, *table.legend)
        for line in textwrap.wrap(one_line(text), 110)
    ]
    columns = "l" * table.label_columns + "r" * (len(table.header) - table.label_columns)
    return "\n".join(
        [
            "% Needs \\usepackage{booktabs}. With graphicx, a wide table shrinks to fit.",
            *(f"% {line}" for line in comments),
            "\\begin{table*}",
            "\\centering\\small",
            "\\ifdefined\\resizebox\\else\\def\\resizebox#1#2#3{#3}\\fi",
            "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%",
            f"\\begin{{tabular}}{{{columns}}}",
            "\\toprule",
            " & ".join(map(latex_text, table.header)) + " \\\\",
            *body,
            "\\bottomrule",
            "\\end{tabular}}",
            *([f"\\par\\smallskip\\parbox{{\\linewidth}}{{\\footnotesize {note}}}"] if note else []),
            f"\\caption[{{{latex_text(table.title)}}}]{{{caption}}}",
            f"\\label{{tab:clbench-{table.name}}}",
            "\\end{table*}\n",
        ]
    )


def to_csv(table: Table) -> str:
    """The caption and notes follow the rows, so that the figures never travel without them."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(csv_text, table.header))
    for block in table.blocks:
        writer.writerows([map(csv_text, block.header)] if block.header else [])
        for row in block.rows:
            figures = [
                entry.text if _NUMBER.fullmatch(entry.text) else csv_text(entry.text) for entry in row.entries
            ]
            writer.writerow([*map(csv_text, row.labels), *figures])
    writer.writerow(
        [" ".join([f"{table.title}.", table.caption, *table.legend, *table.notes])]
        + [""] * (len(table.header) - 1)
    )
    return text.getvalue()


# By --format: the file's suffix and the writer.
FORMATS = {"md": ("md", to_markdown), "latex": ("tex", to_latex), "csv": ("csv", to_csv)}
