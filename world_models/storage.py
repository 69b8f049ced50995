"""Reading and writing our files: atomic, versioned and free of pickles."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
import torch

from eendream.errors import InputError

SHIPPED = Path(__file__).parent / "weights"
FORMAT_VERSIONS = {"episodes": 1, "model": 1, "agent": 1}
CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
LOCK = ".lock"
PARTIAL = ".partial-"


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only once the file is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(PARTIAL + path.name)
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a missing or damaged file raises into one message that names it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing.") from error
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(f"{path} is cut off, damaged or of another kind ({cause}).") from error


def write_json(path: Path, content: dict[str, Any]) -> None:
    with writing(path) as temporary:
        temporary.write_text(json.dumps(content, indent=2) + "\n")


def write_config(folder: Path, kind: str, content: dict[str, Any]) -> None:
    write_json(folder / CONFIG, {"kind": kind, "format": FORMAT_VERSIONS[kind], **content})


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / CONFIG
    if not folder.is_dir():
        raise InputError(f"There is no {kind} folder at {folder}.")
    with reading(path):
        config = json.loads(path.read_bytes())
        if config["kind"] != kind:
            raise InputError(f"{folder} holds {config['kind']} files, not {kind} files.")
        if config["format"] > FORMAT_VERSIONS[kind]:
            raise InputError(f"{path} has format {config['format']}. Upgrade eendream to open it.")
    return config


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], notes: Any = None) -> None:
    """Store tensors, and with them any `notes` that JSON can hold."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    with writing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, {"notes": json.dumps(notes)}))


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Any]:
    with reading(path), safetensors.safe_open(path, "pt") as file:
        names = file.keys()
        tensors = {name: file.get_tensor(name).clone() for name in names}
        return tensors, json.loads(file.metadata()["notes"])


def find(name: str | Path, kind: str) -> Path:
    """The folder of a model or agent, given a shipped name or a path."""
    shipped = sorted(
        config.parent.name
        for config in SHIPPED.glob(f"*/{CONFIG}")
        if json.loads(config.read_bytes())["kind"] == kind
    )
    if name in shipped:
        return SHIPPED / name
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(
            f"There is no {kind} at '{name}'. Give a path or a shipped name: {', '.join(shipped)}."
        )
    return path


def digest(name: str | Path | None, kind: str) -> str | None:
    """Tells the weights of models or agents apart, wherever their folders lie."""
    if name is None:
        return None
    path = find(name, kind) / WEIGHTS
    with reading(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def require_new(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and path.exists():
            raise InputError(f"{path} already exists. Remove it or choose another name.")


def unused_name(path: Path) -> Path:
    """`path`, or the same with the first number that no file has yet."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(name for name in itertools.chain([path], numbered) if not name.exists())


@contextmanager
def claim(folder: Path, kind: str, settings: dict[str, Any]) -> Iterator[None]:
    """Hold an output folder that is empty, or that a run with the same `settings` began."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder to write to.")
    _require_resumable(folder, kind, settings)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {folder}.") from None
    with held:
        yield


def _require_resumable(folder: Path, kind: str, settings: dict[str, Any]) -> None:
    names = {path.name for path in folder.glob("*") if not path.name.startswith((LOCK, PARTIAL))}
    if not names:
        return
    refusal = f"{folder} already holds other work"
    if CONFIG not in names:
        raise InputError(f"{refusal}. Choose another folder.")
    stored = read_config(folder, kind).get("settings", {})
    for key, value in json.loads(json.dumps(settings)).items():
        if stored.get(key) != value:
            raise InputError(
                f"{refusal}, made with {key} {stored.get(key)!r} and not {value!r}. "
                "Choose another folder, or repeat the first command to resume."
            )
