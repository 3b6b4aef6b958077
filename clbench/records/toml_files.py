"""Reading a TOML file that a person may have edited."""

import tomllib
from pathlib import Path
from typing import Any

from clbench.records.formats import FORMAT_VERSION
from clbench.support.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    if isinstance(version := values.get("format"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this clbench reads up to {FORMAT_VERSION}; upgrade clbench"
        )
    return values
