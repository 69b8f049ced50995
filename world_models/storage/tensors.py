"""Files of tensors, with a checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch

from eendream.errors import InputError, require_range
from eendream.storage.files import reading, writing
from eendream.storage.migrations import FORMAT, migrate_tensors

LARGEST_TENSORS = 2**33  # bytes


def write_tensors(path: Path, tensors: dict[str, torch.Tensor], notes: Any = None) -> None:
    """Store tensors, and with them any `notes` that JSON can hold."""
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    if not _finite(plain):
        raise InputError(f"Training diverged: some weights are not finite. {path} is unchanged.")
    metadata = {"notes": json.dumps(notes), "format": str(FORMAT)}
    metadata["checksum"] = _checksum(plain, metadata["notes"])
    with writing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(plain, metadata))


def halved(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """With the matrices in 16 bits. They are the bulk, and hold no tiny statistics."""
    return {
        name: x.half() if x.dim() > 1 and x.is_floating_point() else x
        for name, x in weights.items()
    }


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
        tensors = migrate_tensors(tensors, int(metadata.get("format", 2)))
        return tensors, json.loads(metadata["notes"])


def _checksum(tensors: dict[str, torch.Tensor], notes: str) -> str:
    total = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return str(total)


def _finite(tensors: dict[str, torch.Tensor]) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())
