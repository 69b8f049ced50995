"""An .npz file as one recording."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recordings.recording import LARGEST_ARRAY, Recording, Steps
from eendream.recordings.table import OUTCOMES
from eendream.spaces import as_picture, is_picture

FRAMES = ("frames", "images", "pixels", "states", "observations", "obs")
ACTIONS = ("actions", "action")


def read_arrays(path: Path, steps: Steps | None) -> Recording:
    """`steps` takes the place of the file's own."""
    arrays = _load(path)
    keys = [key for key in FRAMES if key in arrays] or list(arrays)[: len(arrays) == 1]
    if not keys:
        raise InputError(f"{path} has no array named {', '.join(FRAMES)}: only {list(arrays)}.")
    with storage.reading(path):
        if steps is None:
            wanted = ({"actions": ACTIONS} | OUTCOMES).items()
            steps = Steps(
                path, **{x: arrays[key] for x, names in wanted for key in names if key in arrays}
            )
        length, high = len(_single_frames(arrays[keys[0]])), _white(arrays[keys[0]])

    def frames() -> Iterator[np.ndarray]:  # read anew, so that only one file at a time is in memory
        for frame in _single_frames(_load(path)[keys[0]]):
            yield frame.astype(np.float32) if frame.ndim == 1 else as_picture(frame, 0, high)

    return Recording(path, length, frames, steps)


def _load(path: Path) -> dict[str, Any]:
    with storage.reading(path), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_range("Its unpacked size in bytes", size, 0, LARGEST_ARRAY)
        with np.load(path, allow_pickle=False) as arrays:
            return {key.lower(): arrays[key] for key in arrays}


def _single_frames(frames: np.ndarray) -> np.ndarray:
    """Of stacks of grey frames, in which each step shifts the others along, the newest."""
    if frames.ndim != 2 and not is_picture(frames.shape[1:]):
        raise InputError(f"An array of shape {frames.shape} holds neither pictures nor vectors.")
    if frames.ndim == 4 and 4 in (frames.shape[1], frames.shape[3]):
        stacks = frames if frames.shape[1] == 4 else np.moveaxis(frames, 3, 1)
        if np.array_equal(stacks[1:9, :-1], stacks[:-1][:8, 1:]):
            return stacks[:, -1]
    return frames


def _white(frames: np.ndarray) -> float:
    low, high = float(frames.min()), float(frames.max())
    if frames.ndim > 2 and not 0 <= low <= high <= 255:
        raise InputError(f"Pixels must be from 0 to 1 or to 255, not from {low:g} to {high:g}.")
    return 1 if frames.dtype.kind in "fb" and high <= 1 else 255
