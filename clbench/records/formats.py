"""The stored format's version, and how a stored model gains a field without a new one."""

import json
from pathlib import Path
from typing import Any

from pydantic import Field

from clbench.support.errors import InputError

FORMAT_VERSION = 1


def added_later(default: Any) -> Any:
    """A field that old files lack. At this default it stays out of files and hashes."""
    return Field(default, exclude_if=lambda value: value == default)


def read_versioned(path: Path) -> dict[str, Any]:
    return parse_versioned(path.read_bytes(), path)


def parse_versioned(text: bytes, path: Path) -> dict[str, Any]:
    """Raises InputError for a newer format, and ValueError for a damaged file."""
    values = json.loads(text)
    if not isinstance(values, dict) or not isinstance(version := values.get("format"), int):
        raise ValueError("no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, and this clbench reads up to {FORMAT_VERSION}; upgrade clbench"
        )
    return values
