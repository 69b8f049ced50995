"""The recordings in an .npz file."""

import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eendream import layouts, storage
from eendream.errors import InputError, require_range
from eendream.recordings.columns import Columns, plain_name, role_of
from eendream.recordings.recording import LARGEST_ARRAY, Recording, Steps, require_rows
from eendream.recordings.table import read_table

PICTURES = ("frames", "images", "pixels")
FRAMES = (*PICTURES, "states", "observations", "obs", "frame", "image", "state", "observation")
NEXT = "next_{}", "{}_next", "next{}"  # the names of the frames that followed


def read_arrays(path: Path, table: Path | None, layout: str | None, told: bool) -> list[Recording]:
    """A `table` adds its steps to the file's own. One that the user has `told` of replaces them."""
    with storage.reading(path), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_range("Its unpacked size in bytes", size, 0, LARGEST_ARRAY)
    with storage.reading(path), np.load(path, allow_pickle=False) as file:
        names = {plain_name(name): name for name in file}
        keys = [names[key] for key in FRAMES if key in names] or list(file)[: len(file) == 1]
        if not keys:
            raise InputError(f"It has no array named {', '.join(FRAMES[:6])}: only {list(file)}.")
        key, plain = keys[0], plain_name(keys[0])
        stems = plain, plain.removesuffix("s"), *FRAMES[4:6] * plain.startswith("obs")
        following = [
            names[x] for form in NEXT for stem in stems if (x := form.format(stem)) in names
        ]
        others = [name for name in file if name not in (key, *following[:1])]
        wanted = [x for x in others if role_of(x) not in (None, "file", "other") and x not in keys]
        arrays = {name: _array(file, name) for name in (key, *following[:1], *wanted)}
    unread = [f"array {name!r}" for name in others if name not in wanted]
    if layout is None or not layout.startswith("t"):
        return [_recording(path, arrays, [key, *following[:1]], unread, table, told, layout)]
    if table is not None:
        raise InputError(f"{table} cannot give the steps of the several episodes in {path}.")
    whole = [name for name, x in arrays.items() if x.shape[:1] == arrays[key].shape[:1]]
    unread += [f"array {name!r}" for name in arrays if name not in whole]
    episodes = ({x: arrays[x][number] for x in whole} for number in range(len(arrays[key])))
    frames = [key, *following[:1]]
    return [
        _recording(path, x, frames, unread, None, told, layout[1:], keep=True) for x in episodes
    ]


def _array(file: Mapping[str, np.ndarray], name: str) -> np.ndarray:
    try:
        return file[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(f"'{name}' holds Python objects, which could run code.") from error


def _recording(
    path: Path,
    arrays: dict[str, Any],
    keys: list[str],
    unread: list[str],
    table: Path | None,
    told: bool,
    layout: str | None,
    keep: bool = False,
) -> Recording:
    """`keys` names the frames, and perhaps those that followed them."""
    with storage.reading(path):
        seen = [Columns(path, arrays).numbers(key) for key in keys]
        frames, rest = seen[0], {x: array for x, array in arrays.items() if x not in keys}
        if seen[-1].shape != frames.shape:
            raise InputError(f"'{keys[0]}' and '{keys[1]}' differ in their shapes.")
        named = plain_name(keys[0]) + "s" * (keys[0][-1].lower() != "s") in PICTURES
        if layout is None and frames.ndim > 2 and frames.shape[1] >= layouts.SHORTEST_SIDE:
            for name, array in rest.items():
                if array.ndim > 1 and frames.shape[1] - array.shape[1] in (0, 1) and not named:
                    raise InputError(
                        f"'{keys[0]}' and '{name}' share two axes, so each row may be an episode. "
                        "Say what it is with --layout: td for an episode of vectors, hw for a "
                        "picture."
                    )
        layout = layouts.find_layout(frames, layout, pictures=named)
        steps = Columns(path, rest).steps()
    if table is not None:
        steps = _joined(steps, read_table(table, len(frames)), told)
    require_rows(steps, path, len(frames))
    steps.origins["frames"] = f"{Columns(path, {}).listed(keys)}, as {layouts.described(layout)}"
    steps.unread += unread + layouts.unread_part(frames.shape[1:], layout)
    finals = np.zeros(len(frames), bool)
    if len(seen) > 1:
        steps, finals = _with_final_frames(steps, *seen)
    read = partial(_frames, seen if keep else None, path, keys, finals, layout)
    return Recording(path, len(frames) + int(finals.sum()), read, steps)


def _frames(
    seen: Any, path: Path, keys: list[str], finals: np.ndarray, layout: str
) -> Iterator[np.ndarray]:
    if seen is None:  # read anew, so that only one file at a time is in memory
        with storage.reading(path), np.load(path, allow_pickle=False) as file:
            seen = [file[key] for key in keys]
    for number, final in enumerate(finals):
        for frame in (x[number] for x in seen[: 1 + final]):
            yield frame.ravel() if layout == layouts.VECTOR else layouts.picture_in(frame, layout)


def _joined(own: Steps, table: Steps, told: bool) -> Steps:
    clashes = sorted(set(own.origins) & set(table.origins))
    if clashes and not told:
        raise InputError(
            f"{table.path} and {own.path} both have {clashes[0]}. Remove or rename the table, "
            "or give it as --actions to take its steps."
        )
    kinds = {"actions": "actions", "rewards": "rewards"}
    kept = {x: v for x, v in own.columns().items() if kinds.get(x, "ends") not in clashes}
    unread = own.unread + table.unread + [own.origins[kind] for kind in clashes]
    names = own.names if "actions" in kept else table.names
    origins = own.origins | table.origins
    return replace(table, names=names, origins=origins, unread=unread, **kept)  # type: ignore[arg-type]


def _with_final_frames(
    steps: Steps, frames: np.ndarray, following: np.ndarray
) -> tuple[Steps, np.ndarray]:
    """Where the frame that followed is not the next row's, it gets a row and ends the episode."""
    count, finals = len(frames), np.ones(len(frames), bool)
    for at in range(0, count - 1, 256):
        one, other = frames[at + 1 : at + 257], following[:-1][at : at + 256]
        finals[at : at + len(one)] = ~np.isclose(one, other).reshape(len(one), -1).all(1)
    require_rows(steps, steps.path, count + 1)
    after = np.flatnonzero(finals) + 1
    columns = {name: np.insert(x, after, x[0], axis=0) for name, x in steps.columns().items()}
    for name in set(columns) - {"actions"}:
        columns[name][after + np.arange(len(after))] = 0
    first = columns.get("first", np.zeros(count + len(after)))
    first[(after + np.arange(len(after)) + 1)[:-1]] = 1
    steps.origins.setdefault("ends", "where the next frames part from the frames")
    return replace(steps, **columns | {"first": first}), finals  # type: ignore[arg-type]
