"""Keeping a user's absolute paths, which often hold their name, out of stored files."""

import re
import shlex
from pathlib import Path, PureWindowsPath
from typing import Any

# Also after the = of an option. One that climbs out of the working folder may tell as much.
OUTSIDE = re.compile(r"(--[\w-]+=)?((?:[/\\]|[A-Za-z]:[/\\]|\.\.[/\\]).*)", re.DOTALL)


def without_paths(value: Any) -> Any:
    """A command or JSON content, with each such path cut down to its last part."""
    if isinstance(value, dict):
        return {key: without_paths(x) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [without_paths(x) for x in value]
    if not isinstance(value, str | Path):
        return value
    if (text := str(value)).startswith("eendream "):
        return shlex.join(map(without_paths, shlex.split(text)))
    path = OUTSIDE.fullmatch(text)
    return f"{path[1] or ''}.../{PureWindowsPath(path[2]).name}" if path else text
