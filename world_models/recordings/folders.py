"""Finding the recordings in a file or a folder, also in the layouts of the paper's data sets."""

import re
from pathlib import Path

import numpy as np

from eendream import storage
from eendream.episodes import Split
from eendream.errors import InputError
from eendream.recordings.arrays import read_arrays
from eendream.recordings.images import IMAGES, read_images
from eendream.recordings.recording import Collection, Recording, Steps
from eendream.recordings.table import read_table
from eendream.recordings.video import VIDEOS, read_video

SPLIT_FOLDERS: dict[str, Split] = {"train": "train", "test": "test"}
SPLIT_FOLDERS |= dict.fromkeys(("val", "valid", "validation"), "validation")
DEEPEST = 4  # folders within folders
TORCS_SIZE, POKE_SIZE, POKE_PARTS = (72, 160), (240, 240), 5


def find_recordings(path: Path, actions: Path | None) -> Collection:
    found = Collection([])
    if path.is_dir():
        _search(path, found, actions, None, DEEPEST)
    elif path.suffix.lower() in (*VIDEOS, ".npz"):
        beside = (x for x in path.parent.iterdir() if x.name.lower() == f"{path.stem.lower()}.csv")
        found.recordings.append(_read_file(path, actions or next(beside, None)))
    if not found.recordings:
        raise InputError(
            f"{path} holds no recording. Give a video ({', '.join(VIDEOS)}), an .npz file, "
            "a Minari data set, a folder of images, or a folder of those."
        )
    if actions is not None and (
        len(found.recordings) > 1 or found.recordings[0].steps.path != actions
    ):
        raise InputError("--actions is for one recording. Put NAME.csv beside each of several.")
    return found


def natural_order(path: Path) -> list[str | int]:
    """frame2 comes before Frame10."""
    parts = re.split(r"([0-9]+)", path.stem.lower())
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _listing(folder: Path) -> dict[str, Path]:
    """By names in lower case, in order, without hidden files."""
    storage.require_self_contained(folder)
    paths = (x for x in sorted(folder.iterdir()) if not x.name.startswith((".", "__MACOSX")))
    listing: dict[str, Path] = {}
    for path in sorted(paths, key=natural_order):
        if listing.setdefault(path.name.lower(), path) != path:
            raise InputError(f"{path} differs from another name there only in letter case.")
    return listing


def _search(
    folder: Path, found: Collection, actions: Path | None, split: Split | None, depth: int
) -> None:
    entries = _listing(folder)
    if all(name in entries and entries[name].is_dir() for name in ("videos", "labels")):
        entries, found.size = _listing(entries["labels"]) | _listing(entries["videos"]), TORCS_SIZE
    paths = entries.values()
    images = [x for x in paths if x.suffix.lower() in IMAGES and x.is_file()]
    images = [x for x in images if len(natural_order(x)) > 1] or images  # cover.png is no frame
    others = [x for x in paths if x.is_dir() or x.suffix.lower() in (*VIDEOS, ".npz")]
    used = set()
    if len(images) > max(len(others), 1):
        table = actions or entries.get("actions.csv") or entries.get("actions.npy")
        recording = read_images(images, _read_steps(table) or Steps(folder))
        recording.split, parts = split, recording.steps.actions
        if (
            split
            and "actions.npy" in entries
            and parts is not None
            and parts.shape[1] == POKE_PARTS
        ):
            found.size, found.context = POKE_SIZE, 1
        found.recordings.append(recording)
        used = {*images, table}
    else:
        for path in others:
            table = entries.get(f"{path.stem.lower()}.csv")
            if path.is_file():
                found.recordings.append(_read_file(path, table))
                found.recordings[-1].split = split
                used |= {path, table}
            elif depth:
                _search(path, found, None, SPLIT_FOLDERS.get(path.name.lower(), split), depth - 1)
                used.add(path)
    found.skipped += [path for path in paths if path not in used]


def _read_file(path: Path, table: Path | None) -> Recording:
    if path.suffix.lower() == ".npz":
        return read_arrays(path, _read_steps(table))
    return read_video(path, _read_steps(table) or Steps(path))


def _read_steps(path: Path | None) -> Steps | None:
    if path is None:
        return None
    if path.suffix.lower() != ".npy":
        return read_table(path)
    with storage.reading(path):
        return Steps(path, np.array(np.lib.format.open_memmap(path, "r"), float))
