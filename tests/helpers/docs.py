"""The examples in docs/, as files and commands."""

import re

from tests.helpers.commands import CHECKOUT, write


def page(name):
    return (CHECKOUT / "docs" / name).read_text(encoding="utf-8")


def write_files(name):
    """Blocks that follow a line `NAME`:, or that open with a comment that is a path."""
    text = page(name)
    named = re.findall(r"^`([\w.-]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL | re.MULTILINE)
    commented = re.findall(r"```python\n# ([\w/]+\.py)\n(.*?)```", text, re.DOTALL)
    return [write(path, content) for path, content in named + commented]


def commands(name):
    blocks = re.findall(r"```sh\n(.*?)```", page(name), re.DOTALL)
    return [line.removeprefix("clbench ") for block in blocks for line in block.splitlines()]
