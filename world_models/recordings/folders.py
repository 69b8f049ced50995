"""Finding the recordings in a file or a folder, also in the layouts of the paper's data sets."""

import re
from pathlib import Path

from eendream import storage
from eendream.errors import InputError
from eendream.recordings import images
from eendream.recordings.arrays import read_arrays
from eendream.recordings.recording import Collection, Recording
from eendream.recordings.video import VIDEOS, read_video
from eendream.splits import Split

SPLIT_NAMES: dict[Split, str] = {
    "train": "train(ing)?",
    "validation": "val|valid|validation|dev",
    "test": "test(s|ing)?|eval|evaluation|hold_?out",
}
DEEPEST = 4  # folders within folders
TORCS_SIZE, POKE_SIZE, POKE_PARTS = (72, 160), (240, 240), 5


def find_recordings(path: Path, actions: Path | None, layout: str | None) -> Collection:
    found = Collection([])
    if path.is_dir():
        _search(path, found, actions, layout, None, DEEPEST)
    elif path.suffix.lower() in (*VIDEOS, *images.IMAGES, ".npz"):
        beside = (x for x in path.parent.iterdir() if x.name.lower() == f"{path.stem.lower()}.csv")
        found.recordings = _read_file(path, actions or next(beside, None), layout, bool(actions))
    if not found.recordings:
        raise InputError(
            f"{path} holds no recording. Give a video ({', '.join(VIDEOS)}), an animated image, "
            "an .npz file, a Minari data set, a folder of images, or a folder of those."
        )
    if actions is not None and (
        len(found.recordings) > 1 or found.recordings[0].steps.path != actions
    ):
        raise InputError("--actions is for one recording. Put NAME.csv beside each of several.")
    return found


def _is_recording(path: Path) -> bool:
    ending = path.suffix.lower()
    return ending in (*VIDEOS, ".npz") or (ending in images.IMAGES and images.is_animated(path))


def split_named(name: str) -> Split | None:
    pattern = r"(data[_ -]?)?({})([_ -]?(set|data|split))?"
    fits = (
        x for x, names in SPLIT_NAMES.items() if re.fullmatch(pattern.format(names), name.lower())
    )
    return next(fits, None)


def listing(folder: Path) -> dict[str, Path]:
    """By names in lower case, in order, without hidden files."""
    storage.require_self_contained(folder)
    paths = (x for x in sorted(folder.iterdir()) if not x.name.startswith((".", "__MACOSX")))
    named: dict[str, Path] = {}
    for path in sorted(paths, key=images.natural_order):
        if named.setdefault(path.name.lower(), path) != path:
            raise InputError(f"{path} differs from another name there only in letter case.")
    return named


def _search(
    folder: Path,
    found: Collection,
    actions: Path | None,
    layout: str | None,
    split: Split | None,
    depth: int,
) -> None:
    entries = listing(folder)
    if all(name in entries and entries[name].is_dir() for name in ("videos", "labels")):
        entries, found.size = listing(entries["labels"]) | listing(entries["videos"]), TORCS_SIZE
    paths = entries.values()
    others = dict.fromkeys(x for x in paths if x.is_dir() or _is_recording(x))
    stills = [x for x in paths if x.suffix.lower() in images.IMAGES and x not in others]
    frames = images.frames_among(stills) if len(stills) > len(others) else []
    used = set()
    if len(frames) > max(len(others), 1):
        table = actions or entries.get("actions.csv") or entries.get("actions.npy")
        recording = images.read_images(frames, table)
        recording.split, parts = split, recording.steps.actions
        poking = "actions.npy" in entries and parts is not None and parts.shape[1] == POKE_PARTS
        if split and poking:
            found.size, found.context = POKE_SIZE, 1
        found.recordings.append(recording)
        used = {*frames, table}
    else:
        for path in others:
            table = entries.get(f"{path.stem.lower()}.csv")
            if path.is_file():
                for recording in _read_file(path, table, layout, told=False):
                    recording.split = split_named(path.stem) or split
                    found.recordings.append(recording)
                used |= {path, table}
            elif depth:
                _search(path, found, None, layout, split_named(path.name) or split, depth - 1)
                used.add(path)
    found.skipped += [path for path in paths if path not in used]


def _read_file(path: Path, table: Path | None, layout: str | None, told: bool) -> list[Recording]:
    if path.suffix.lower() == ".npz":
        return read_arrays(path, table, layout, told)
    return [(read_video if path.suffix.lower() in VIDEOS else images.read_animation)(path, table)]
