"""Reading and writing our files: atomic, versioned and free of pickles."""

import hashlib
import itertools
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
import torch

from eendream.errors import InputError, require_range

SHIPPED = Path(__file__).parent / "weights"
FORMAT_VERSIONS = {"episodes": 2, "model": 2, "agent": 2}
CONFIG = "config.json"
WEIGHTS = "weights.safetensors"
LOCK = ".lock"
PARTIAL = ".partial-"
LARGEST_CONFIG, LARGEST_TENSORS = 2**26, 2**33  # bytes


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
    require_range("Its size in bytes", path.stat().st_size, 0, LARGEST_CONFIG)
    return json.loads(path.read_bytes())


def write_config(folder: Path, kind: str, content: dict[str, Any]) -> None:
    write_json(folder / CONFIG, {"kind": kind, "format": FORMAT_VERSIONS[kind], **content})


def read_config(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / CONFIG
    if not folder.is_dir():
        raise InputError(f"There is no {kind} folder at {folder}.")
    require_self_contained(folder)
    with reading(path):
        config = read_json(path)
        if config["kind"] != kind:
            raise InputError(f"{folder} holds {config['kind']} files, not {kind} files.")
        if config["format"] > FORMAT_VERSIONS[kind]:
            raise InputError(f"{path} has format {config['format']}. Upgrade eendream to open it.")
    return config


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], notes: Any = None) -> None:
    """Store tensors, and with them any `notes` that JSON can hold."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    if not _finite(plain):
        raise InputError(f"Training diverged: some weights are not finite. {path} is unchanged.")
    metadata = {"notes": json.dumps(notes)}
    metadata["checksum"] = _checksum(plain, metadata["notes"])
    with writing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, metadata))


def halved(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """With the matrices in 16 bits. They are the bulk, and hold no tiny statistics."""
    return {name: x.half() if x.dim() > 1 else x for name, x in weights.items()}


def read_tensors(path: Path) -> tuple[dict[str, torch.Tensor], Any]:
    with reading(path):
        require_range("Its size in bytes", path.stat().st_size, 0, LARGEST_TENSORS)
        with safetensors.safe_open(path, "pt") as file:
            names, metadata = file.keys(), file.metadata()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if metadata.get("checksum") not in (None, _checksum(tensors, metadata["notes"])):
            raise ValueError("it does not match its checksum")
        if not _finite(tensors):
            raise ValueError("some numbers are not finite")
        return tensors, json.loads(metadata["notes"])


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


def _checksum(tensors: dict[str, torch.Tensor], notes: str) -> str:
    total = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return str(total)


def _finite(tensors: dict[str, torch.Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())


def require_self_contained(folder: Path) -> None:
    """A folder from a stranger must not make us read or write anywhere else."""
    for path in folder.iterdir():
        if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(folder.resolve()):
            raise InputError(f"{path} is a link out of its folder. Copy the real file there.")
        if path.is_fifo() or path.is_char_device() or path.is_block_device():
            raise InputError(f"{path} is not a plain file.")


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
