"""Writing recordings as episodes."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from eendream import spaces
from eendream.episodes import SPLIT_PERIOD, Episodes
from eendream.errors import InputError, require_range
from eendream.pictures import frame_shape_for, to_frame
from eendream.recipe import MOST_ACTIONS, NO_ACTIONS, Recipe
from eendream.recordings import minari
from eendream.recordings.folders import find_recordings
from eendream.recordings.recording import Collection, Recording
from eendream.shards import MOST_FRAMES, HeldOut, Row, write_rows

SOURCE = "a recording"
FEWEST_EPISODES = (
    3 * SPLIT_PERIOD
)  # with fewer, one episode would be too small a sample to hold out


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
    plans = [_plan(recording, recipe, wanted.every) for recording in found.recordings]
    settings = {"converted": _fingerprint(found, plans), "every": wanted.every}
    pairs = zip(found.recordings, plans, strict=True)
    rows = itertools.chain.from_iterable(_rows(*pair, recipe) for pair in pairs)
    shown = tqdm(rows, "convert", sum(map(len, plans)), leave=False)
    write_rows(Path(out), recipe, settings, _held_out(found, plans), shown)
    return Episodes(out)


def _recipe(found: Collection, wanted: Framing) -> Recipe:
    first = next(found.recordings[0].frames())
    recipe = found.recipe
    if first.ndim == 1:
        if wanted != Framing(every=wanted.every):
            raise InputError("Vectors take no frame size, colour or context.")
        return recipe or _with_actions(
            Recipe(SOURCE, spaces.VECTORS, first.shape, 1, NO_ACTIONS), found
        )
    if recipe is None or wanted.size or wanted.grey:
        shape = frame_shape_for(first, wanted.size or found.size, wanted.grey)
        fresh = Recipe(SOURCE, spaces.PICTURES, shape, found.context or spaces.CONTEXT, NO_ACTIONS)
        recipe = (
            _with_actions(fresh, found) if recipe is None else replace(recipe, frame_shape=shape)
        )
    return recipe if wanted.context is None else replace(recipe, context=wanted.context)


def _with_actions(recipe: Recipe, found: Collection) -> Recipe:
    """Names, or one column of whole numbers, are choices and get numbered. Else continuous."""
    tables = [recording.steps for recording in found.recordings]
    kinds = [
        None if x.actions is None else (x.actions.shape[1], x.actions.dtype.kind == "U", x.names)
        for x in tables
    ]
    for table, kind in zip(tables, kinds, strict=True):
        if kind != kinds[0]:
            raise InputError(f"{table.path} and {tables[0].path} do not have the same actions.")
    columns = [table.actions for table in tables if table.actions is not None]
    if not columns:
        return recipe
    actions = np.concatenate(columns)
    if actions.dtype.kind not in "Ubiuf":
        raise InputError(f"{tables[0].path} has actions of type {actions.dtype}.")
    if actions.dtype.kind != "U":
        actions = actions.astype(float)
        if actions.shape[1] > 1 or (actions % 1).any() or np.ptp(actions) >= MOST_ACTIONS:
            names = tables[0].names or spaces.numbered_names("PART", actions.shape[1])
            low, high = actions.min(0).astype(np.float32), actions.max(0).astype(np.float32)
            bounds = zip(low.tolist(), np.where(high > low, high, low + 1).tolist(), strict=True)
            return replace(recipe, actions=names, bounds=tuple(bounds))
        if actions.min() >= 0 and actions.max() < MOST_ACTIONS:
            return replace(recipe, actions=spaces.numbered_names("ACTION", int(actions.max()) + 1))
    choices = sorted(np.unique(actions).tolist(), key=lambda name: name not in ("NOOP", 0))
    names = tuple(x if isinstance(x, str) else f"{x:+.0f}" for x in choices)
    recipe, numbers = replace(recipe, actions=names), {x: n for n, x in enumerate(choices)}
    for table, column in zip(tables, columns, strict=True):
        table.actions = np.array([[numbers[name]] for name in column[:, 0].tolist()])
    return recipe


def _plan(recording: Recording, recipe: Recipe, every: int) -> list[tuple[int, Any]]:
    """For each frame to write: its number in the recording, and the step that led to it."""
    count, steps = recording.length, recording.steps
    rewards, terminated, truncated = (
        np.zeros(count) if x is None else np.append(x, 0)[:count]
        for x in (steps.rewards, steps.terminated, steps.truncated)
    )
    actions = recipe.blank_actions(count)
    if steps.actions is not None:
        given = steps.actions.astype(actions.dtype).reshape(-1, *recipe.action_shape)
        actions[: len(given)] = recipe.checked_actions(given, (len(given),))
    ends = np.flatnonzero(terminated + truncated).tolist()
    if ends[-1:] == [count - 2] and all(len(x) < count for x in steps.columns().values()):
        ends.pop()  # the one more frame is that end's own, and starts nothing
    plan: list[tuple[int, Any]] = []
    for first, last in zip([0, *(end + 1 for end in ends)], [*ends, count - 1], strict=True):
        # Other ends lack a frame of their own, so they get the last one again.
        stop = last + int(first <= last and terminated[last] != 0)
        episode: list[tuple[int, Any]] = [(first, None)]
        for at in range(first, stop, every):
            ended = bool(terminated[at : min(at + every, stop)].any())
            if at + every <= stop or ended:
                reward = rewards[at : min(at + every, stop)].sum()
                episode.append((min(at + every, last), (actions[at], reward, ended)))
        plan += episode if len(episode) > 1 else []
    return plan


def _rows(recording: Recording, plan: list[tuple[int, Any]], recipe: Recipe) -> Iterator[Row]:
    frames, at = recording.frames(), -1
    for number, step in plan:
        if number > at:
            frame, at = next(itertools.islice(frames, number - at - 1, None), None), number
        if frame is None:
            raise InputError(f"{recording.path} ends before frame {number + 1:,}.")
        if frame.shape != recipe.frame_shape if recipe.vector else frame.ndim == 1:
            raise InputError(f"{recording.path} has frames of another kind: {frame.shape}.")
        if recipe.vector and not np.isfinite(frame).all():
            raise InputError(f"{recording.path}: frame {number + 1:,} is not finite.")
        yield frame if recipe.vector else to_frame(frame, recipe.frame_shape), step


def _held_out(found: Collection, plans: list[list[tuple[int, Any]]]) -> HeldOut:
    pairs = zip(found.recordings, plans, strict=True)
    splits = [recording.split for recording, plan in pairs for _, step in plan if step is None]
    if not splits:
        raise InputError("No step is left. Is --every longer than the recording?")
    if found.held_out is not None or "train" not in splits or set(splits) <= {"train", None}:
        return found.held_out or ("periodic" if len(splits) >= FEWEST_EPISODES else "tail")
    names = ("train", "validation", "test")
    numbers = {name: [n for n, x in enumerate(splits) if (x or "train") == name] for name in names}
    for name in names[1:]:  # a split that the layout lacks is taken from its training episodes
        numbers[name] = numbers[name] or numbers["train"][1::SPLIT_PERIOD]
    return {name: numbers[name] for name in names[1:]}


def _fingerprint(found: Collection, plans: list[list[tuple[int, Any]]]) -> str:
    """Tells whether a stopped run had this same input."""
    digest = hashlib.sha256()
    for recording, plan in zip(found.recordings, plans, strict=True):
        path = recording.path
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        digest.update(repr([(x.name, x.stat().st_size) for x in files] + [len(plan)]).encode())
        for array in next(recording.frames()), *recording.steps.columns().values():
            digest.update(array.tobytes())
    return digest.hexdigest()[:16]
