"""Files that are written whole or not at all, and that are named when they cannot be read."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eendream.errors import InputError, require_range

PARTIAL = ".partial-"
LARGEST_JSON = 2**26  # bytes


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make the file's folder, and name the file if it cannot be written."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else f"{error}. Is the disk full?"
        raise InputError(f"Cannot write {path}: {cause}") from error


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only once the file is whole."""
    temporary = path.with_name(PARTIAL + path.name)
    with naming(path):
        try:
            temporary.unlink(missing_ok=True)  # were it a link, we would write through it
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a missing or damaged file raises into one message that names it."""
    try:
        yield
    except InputError as error:
        if str(path.parent) in str(error) and path.parent != Path():
            raise
        raise InputError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing.") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{path} is cut off, damaged or of another kind ({cause}).") from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    with writing(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")


def read_json(path: Path) -> Any:
    require_range("Its size in bytes", path.stat().st_size, 0, LARGEST_JSON)
    return json.loads(path.read_bytes())


def require_new(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and path.exists():
            raise InputError(f"{path} already exists. Remove it or choose another name.")


def unused_name(path: Path) -> Path:
    """`path`, or the same with the first number that no file has yet."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


def require_self_contained(folder: Path) -> None:
    """A folder from a stranger must not make us read or write anywhere else."""
    for path in folder.iterdir():
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise InputError(f"{path} is a link out of its folder. Copy the real file there.")
        if path.is_fifo() or path.is_char_device() or path.is_block_device():
            raise InputError(f"{path} is not a plain file.")
