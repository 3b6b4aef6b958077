"""What `import-linter` cannot see."""

import ast
import re

import clbench
from tests.helpers.commands import BUILT_IN, CHECKOUT, EXTRAS, OWN_FILES

# The speed benchmark's plain loops are three of the methods, written again.
MAY_NAME_METHODS = ("reports/paper/", "commands/bench/")


def test_the_core_names_no_method():
    named = [
        (path.name, node.value)
        for path in (CHECKOUT / "clbench").rglob("*.py")
        if not re.search("|".join(MAY_NAME_METHODS), path.as_posix())
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in BUILT_IN + EXTRAS
    ]
    assert named == []


def test_built_in_methods_import_only_what_a_users_method_may():
    imported = {
        alias.name
        for path in [
            *CHECKOUT.glob("baselines/*.py"),
            *(CHECKOUT / name for name in OWN_FILES if name.endswith(".py")),
        ]
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and re.match(r"clbench(?!\.baselines)", node.module)
        for alias in node.names
    }
    assert "Strategy" in imported
    assert imported <= set(clbench.__all__)
