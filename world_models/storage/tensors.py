"""Files of tensors, with a checksum."""

import json
import zlib
from pathlib import Path
from typing import Any

import safetensors

from eendream.errors import InputError, require_range
from eendream.storage.files import reading, writing
from eendream.storage.migrations import FORMAT, Tensors, migrate_tensors

LARGEST_TENSORS = 2**33  # bytes


def write_tensors(path: Path, tensors: Tensors, notes: Any = None) -> None:
    """Store tensors, and with them any `notes` that JSON can hold."""
    from safetensors.torch import save

    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    if not _finite(plain):
        raise InputError(f"Training diverged: some weights are not finite. {path} is unchanged.")
    metadata = {"notes": json.dumps(notes), "format": str(FORMAT)}
    metadata["checksum"] = _checksum(plain, metadata["notes"])
    with writing(path) as temporary:
        temporary.write_bytes(save(plain, metadata))


def halved(weights: Tensors) -> Tensors:
    """With the matrices in 16 bits. They are the bulk, and hold no tiny statistics."""
    return {
        name: x.half() if x.dim() > 1 and x.is_floating_point() else x
        for name, x in weights.items()
    }


def read_tensors(path: Path) -> tuple[Tensors, Any]:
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


def read_notes(path: Path, *names: str) -> tuple[dict[str, Any], Any]:
    """Its notes, after those of the named arrays that it has. Quick, and so unchecked."""
    with reading(path), safetensors.safe_open(path, "np") as file:
        arrays = {name: file.get_tensor(name) for name in {*names} & {*file.keys()}}
        return arrays, json.loads(file.metadata()["notes"])


def _checksum(tensors: Tensors, notes: str) -> str:
    total = zlib.crc32(notes.encode())
    for name in sorted(tensors):
        total = zlib.crc32(tensors[name].numpy().tobytes(), total)
    return str(total)


def _finite(tensors: Tensors) -> bool:
    return all(tensor.isfinite().all() for tensor in tensors.values())
