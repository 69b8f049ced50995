"""Folders of episodes, models and agents: finding one, its `config.json`, and writing to it."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from eendream.errors import InputError
from eendream.recipe import Recipe
from eendream.storage.files import read_json, reading, require_self_contained, write_json
from eendream.storage.migrations import FORMAT, migrate_config
from eendream.storage.privacy import without_paths

SHIPPED = Path(__file__).parents[1] / "weights"
CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
LOCK = ".lock"
LITTER = ("thumbs.db", "desktop.ini")  # what file managers leave, besides hidden files


def write_config(folder: Path, kind: str, content: dict[str, Any]) -> None:
    made: dict[str, Any] = {
        key: without_paths(content[key]) for key in ("command", "settings") if key in content
    }
    config = {"kind": kind, "format": FORMAT} | content | made
    write_json(folder / CONFIG, config | {"checksum": _checksum(config)})


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    """In today's format, whichever it was stored in."""
    path = folder / CONFIG
    if not folder.is_dir():
        raise InputError(f"There is no {kind} folder at {folder}.")
    require_self_contained(folder)
    with reading(path):
        config = read_json(path)
        if config["kind"] != kind:
            raise InputError(f"{folder} holds {config['kind']} files, not {kind} files.")
        if config["format"] > FORMAT:
            raise InputError(f"{path} has format {config['format']}. Upgrade eendream to open it.")
        if config.pop("checksum", None) not in (None, _checksum(config)):
            raise InputError(
                f"{path} does not match its checksum, so it is damaged. If you changed it on "
                'purpose, remove its "checksum".'
            )
        return migrate_config(config, folder)


def read_recipe(name: str | Path, kind: str) -> Recipe:
    folder = find(name, kind)
    with reading(folder / CONFIG):
        return Recipe(**read_config(folder, kind)["recipe"])


def shipped(kind: str) -> dict[str, Path]:
    """The folders of the shipped models or agents, by their names."""
    configs = sorted(SHIPPED.glob(f"*/{CONFIG}"))
    return {x.parent.name: x.parent for x in configs if read_json(x)["kind"] == kind}


def find(name: str | Path, kind: str) -> Path:
    """The folder of a model or agent. One of the user's own comes before a shipped name."""
    path, ours = Path(name).expanduser(), shipped(kind)
    with reading(path / CONFIG):
        own = (path / CONFIG).is_file() and read_json(path / CONFIG).get("kind") == kind
    if name in ours and not own:
        return ours[str(name)]
    if not path.exists():
        raise InputError(
            f"There is no {kind} at '{name}'. Give a path or a shipped name: {', '.join(ours)}."
        )
    return path


def digest(name: str | Path | None, kind: str) -> str | None:
    """Tells the weights of models or agents apart, wherever their folders lie."""
    if name is None:
        return None
    path = find(name, kind) / WEIGHTS
    with reading(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


@contextmanager
def claim(folder: Path, kind: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold an output folder that is empty, or that a run with the same `settings` began."""
    require_resumable(folder, kind, settings)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    with held:
        yield


def require_resumable(folder: Path, kind: str, settings: dict[str, Any]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder to write to.")
    names = {x.name for x in folder.glob("[!.]*") if x.name.lower() not in LITTER}
    if not names:
        return
    refusal = f"{folder} already holds other work"
    if CONFIG not in names:
        raise InputError(f"{refusal}. Choose another folder.")
    stored = read_config(folder, kind).get("settings", {})
    for key, value in json.loads(json.dumps(without_paths(settings))).items():
        if stored.get(key) != value:
            raise InputError(
                f"{refusal}, made with {key} {stored.get(key)!r} and not {value!r}. "
                "Choose another folder, or repeat the first command to resume."
            )


def _checksum(config: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(config).encode())
