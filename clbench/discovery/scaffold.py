"""Writing a new method's starting point."""

import re
from pathlib import Path
from string import Template

from clbench.discovery.code import short_path
from clbench.discovery.finding import Catalog
from clbench.support.errors import InputError

_TEMPLATES = Path(__file__).parent / "templates"


def write_method(name: str, folder: Path, episodic: bool, catalog: Catalog) -> Path:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_+-]*", name) or name in ("all", "paper"):
        raise InputError(f"'{name}' will not do: start with a letter, and use letters, digits, -, _ and +")
    if name in catalog.methods and not catalog.methods[name].is_built_in:
        raise InputError(
            f"the method '{name}' exists already, in {short_path(catalog.methods[name].source.path)}"
        )
    words = re.findall(r"[A-Za-z0-9]+", name.replace("+", "-plus-"))
    path = folder / f"{'_'.join(words).lower()}.py"
    if path.exists():
        raise InputError(f"{path} exists already")
    template = Template((_TEMPLATES / ("episodic.txt" if episodic else "plain.txt")).read_text())
    class_name = "".join(word.capitalize() for word in words) + "Method"
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(template.substitute(class_name=class_name, name=f'"{name}"', key=name))
    return path
