"""Writing recordings as episodes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from eendream import layouts, spaces, storage
from eendream.episodes import Episodes
from eendream.errors import InputError, require_range
from eendream.evaluation.pictures import frame_shape_for
from eendream.progress import progress
from eendream.recipe import NO_ACTIONS, PICTURES, VECTORS, Recipe
from eendream.recordings import minari
from eendream.recordings.actions import with_actions_of
from eendream.recordings.arff import read_arff
from eendream.recordings.folders import find_recordings
from eendream.recordings.logs import TABLES, read_logs
from eendream.recordings.plan import plan_of, planned_rows
from eendream.recordings.recording import Collection, Framing
from eendream.shards import MOST_FRAMES, Row, write_rows
from eendream.splits import Episode, choose_splits

SOURCE = "a recording"
MOST_NAMED = 12  # of the files that are no part of a recording


def convert(
    input: str | Path, out: str | Path, actions: str | Path | None = None, **framing: Any
) -> Episodes:
    """A video, a folder of images, an .npz file, a Minari data set, a log, or a folder of those.

    `actions` is a CSV file. `framing` takes the fields of `Framing`. It prints what it has read.
    """
    path, wanted = Path(input).expanduser(), Framing(**framing)
    require_range("every", wanted.every, 1, 10_000)
    wanted = replace(wanted, pixel_range=layouts.checked_range(wanted.pixel_range))
    found = _read(path, None if actions is None else Path(actions).expanduser(), wanted)
    require_range("The number of frames", sum(x.length for x in found.recordings), 2, MOST_FRAMES)
    recipe, scale = _recipe(found, wanted), Scale(found, path, wanted.pixel_range)
    plans = [plan_of(recording, recipe, wanted.every) for recording in found.recordings]
    if not any(plans):
        raise InputError(f"No step of {path} is left. Is each episode shorter than --every?")
    episodes: list[Episode] = []

    def rows() -> Iterator[Row]:
        for recording, plan in zip(found.recordings, plans, strict=True):
            for frame, step in planned_rows(recording, plan, recipe, scale.to_bytes):
                if step is None:
                    episodes.append(Episode(recording.split))
                episodes[-1].add(frame, step is not None and step[2])
                yield frame, step

    def splits() -> np.ndarray:
        if found.splits is None:
            return choose_splits(episodes)
        each = np.split(found.splits, np.cumsum([x.length for x in found.recordings]))
        return np.hstack([x[[n for n, _ in plan]] for x, plan in zip(each, plans, strict=False)])

    if not recipe.vector:
        scale.to_bytes(next(found.recordings[0].frames()))  # a refusal should leave no folder
    shown = progress(rows(), "convert", sum(map(len, plans)), leave=False)
    settings = {} if recipe.source == "crane" else {"every": wanted.every}
    write_rows(Path(out), recipe, settings, shown, splits)
    print((data := Episodes(out)).summary(_origins(found, scale)))
    return data


class Scale:
    """The values of black and white, decided once for all the pictures of each dtype."""

    def __init__(self, found: Collection, path: Path, told: layouts.Range | None) -> None:
        self.found, self.path, self.told = found, path, told or found.pixel_range
        self.ranges: dict[np.dtype, layouts.Range] = {}

    def to_bytes(self, picture: np.ndarray) -> np.ndarray:
        if (kind := picture.dtype) not in self.ranges:
            alike = (x for each in self.found.recordings for x in each.frames() if x.dtype == kind)
            with storage.reading(self.path):
                self.ranges[kind] = self.told or layouts.find_range(alike)
        return layouts.to_bytes(picture, self.ranges[kind])


def _read(path: Path, actions: Path | None, wanted: Framing) -> Collection:
    if folder := minari.data_folder(path):
        if actions is not None:
            raise InputError("A Minari data set has its own actions, so it takes no others.")
        return minari.read_minari(folder, wanted)
    if not path.exists():
        raise InputError(f"There is no file, folder or local Minari data set '{path}'.")
    if wanted.controls or wanted.observations or path.suffix.lower() in TABLES:
        if actions is not None or not wanted.controls:
            raise InputError("A log takes --controls, the columns that were set, and no --actions.")
        names = ([x] if isinstance(x, str) else x for x in (wanted.controls, wanted.observations))
        return read_logs(path, *names)
    if path.name.lower().endswith((".arff", ".xz")):
        return read_arff(path, actions, wanted)
    return find_recordings(path, actions, wanted.layout)


def _recipe(found: Collection, wanted: Framing) -> Recipe:
    firsts = (next(recording.frames()) for recording in found.recordings)
    first = max(firsts, key=np.ndim)  # one in colour, if there is any
    if first.ndim == 1:
        if wanted.size or wanted.grey or wanted.context is not None or wanted.pixel_range:
            raise InputError("Vectors take no frame size, colour, pixel range or context.")
        recipe = Recipe(SOURCE, VECTORS, first.shape, 1, NO_ACTIONS)
    else:
        shape = frame_shape_for(first, wanted.size or found.size, wanted.grey)
        recipe = Recipe(SOURCE, PICTURES, shape, found.context or spaces.CONTEXT, NO_ACTIONS)
    if found.recipe is None:
        recipe = with_actions_of(recipe, [recording.steps for recording in found.recordings])
    else:
        shape = (recipe if wanted.size or wanted.grey else found.recipe).frame_shape
        recipe = replace(found.recipe, frame_shape=shape)
    return recipe if wanted.context is None else replace(recipe, context=wanted.context)


def _origins(found: Collection, scale: Scale) -> dict[str, str]:
    def joined(texts: Any, word: str = " and ") -> str:
        return word.join(dict.fromkeys(texts))

    tables, origins = [recording.steps for recording in found.recordings], {}
    for key in "frames", "actions", "rewards", "ends":
        origins[key] = joined(x.origins[key] for x in tables if key in x.origins)
        lacking = [x.path for x in tables if key not in x.origins]
        if origins[key] and lacking:
            origins[key] += f"; but {len(lacking):,} recordings have none, such as {lacking[0]}"
    for key in "time", "breaks":
        origins[key] = joined(filter(None, (x.origins.get(key) for x in tables)), "; ")
    origins["pixels"] = joined(
        "{:g} is black, {:g} white".format(*x) for x in scale.ranges.values()
    )
    files = [f"file {path}" for path in found.skipped[:MOST_NAMED]]
    files += [f"{len(found.skipped) - MOST_NAMED:,} more files"] * (len(found.skipped) > MOST_NAMED)
    origins["unread"] = joined([*(name for x in tables for name in x.unread), *files], ", ")
    return {key: text for key, text in origins.items() if text}
