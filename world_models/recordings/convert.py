"""Writing recordings as episodes."""

import hashlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from eendream import spaces
from eendream.episodes import SPLIT_PERIOD, SPLITS, Episodes
from eendream.errors import InputError, require_range
from eendream.pictures import frame_shape_for
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.recordings import minari
from eendream.recordings.actions import with_actions_of
from eendream.recordings.folders import find_recordings
from eendream.recordings.plan import Plan, plan_of, planned_rows
from eendream.recordings.recording import Collection
from eendream.shards import MOST_FRAMES, HeldOut, write_rows

SOURCE = "a recording"
FEWEST_EPISODES = 3 * SPLIT_PERIOD  # with fewer, too few whole ones would be held out


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int] | None = None  # height, width; by default the layout's, or a small one
    grey: bool = False
    every: int = 1  # keep one frame in so many
    context: int | None = None  # frames in an observation


def convert(
    source: str | Path, out: str | Path, actions: str | Path | None = None, **framing: Any
) -> Episodes:
    """A video, a folder of images, an .npz file, a Minari data set, or a folder of recordings.

    `actions` is a CSV file. `framing` takes the fields of `Framing`.
    """
    path, wanted = Path(source).expanduser(), Framing(**framing)
    require_range("every", wanted.every, 1, 10_000)
    if folder := minari.data_folder(path):
        if actions is not None:
            raise InputError("A Minari data set has its own actions, so it takes no others.")
        found = minari.read_minari(folder)
    elif path.exists():
        found = find_recordings(path, None if actions is None else Path(actions))
    else:
        raise InputError(f"There is no file, folder or local Minari data set '{source}'.")
    if found.skipped:
        print(
            f"Skipped {len(found.skipped):,} files that are no part of a recording, such as",
            found.skipped[0],
        )
    require_range("The number of frames", sum(x.length for x in found.recordings), 2, MOST_FRAMES)
    recipe = _recipe(found, wanted)
    plans = [plan_of(recording, recipe, wanted.every) for recording in found.recordings]
    settings = {"converted": _fingerprint(found, plans), "every": wanted.every}
    pairs = zip(found.recordings, plans, strict=True)
    rows = itertools.chain.from_iterable(planned_rows(*pair, recipe) for pair in pairs)
    shown = tqdm(rows, "convert", sum(map(len, plans)), leave=False)
    write_rows(Path(out), recipe, settings, _held_out(found, plans), shown)
    return Episodes(out)


def _recipe(found: Collection, wanted: Framing) -> Recipe:
    firsts = (next(recording.frames()) for recording in found.recordings)
    first = max(firsts, key=np.ndim)  # one in colour, if there is any
    if first.ndim == 1:
        if wanted != Framing(every=wanted.every):
            raise InputError("Vectors take no frame size, colour or context.")
        recipe = Recipe(SOURCE, spaces.VECTORS, first.shape, 1, NO_ACTIONS)
    else:
        shape = frame_shape_for(first, wanted.size or found.size, wanted.grey)
        recipe = Recipe(SOURCE, spaces.PICTURES, shape, found.context or spaces.CONTEXT, NO_ACTIONS)
    if found.recipe is None:
        recipe = with_actions_of(recipe, [recording.steps for recording in found.recordings])
    else:
        shape = (recipe if wanted.size or wanted.grey else found.recipe).frame_shape
        recipe = replace(found.recipe, frame_shape=shape)
    return recipe if wanted.context is None else replace(recipe, context=wanted.context)


def _held_out(found: Collection, plans: list[Plan]) -> HeldOut:
    pairs = zip(found.recordings, plans, strict=True)
    splits = [recording.split for recording, plan in pairs for _, step in plan if step is None]
    if not splits:
        raise InputError("No step is left. Is --every longer than the recording?")
    if found.held_out is not None or "train" not in splits or set(splits) <= {"train", None}:
        return found.held_out or ("periodic" if len(splits) >= FEWEST_EPISODES else "tail")
    numbers = {name: [n for n, x in enumerate(splits) if (x or "train") == name] for name in SPLITS}
    for name in SPLITS[1:]:  # a split that the layout lacks is taken from its training episodes
        numbers[name] = numbers[name] or numbers["train"][1::SPLIT_PERIOD]
    return {name: numbers[name] for name in SPLITS[1:]}


def _fingerprint(found: Collection, plans: list[Plan]) -> str:
    """Tells whether a stopped run had this same input."""
    digest = hashlib.sha256()
    for recording, plan in zip(found.recordings, plans, strict=True):
        path = recording.path
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        digest.update(repr([(x.name, x.stat().st_size) for x in files] + [len(plan)]).encode())
        for array in next(recording.frames()), *recording.steps.columns().values():
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]
