"""One folder of episodes on disk: shards of single frames, and of the steps that led to them."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recipe import Recipe, as_array
from eendream.splits import HeldOut, frame_splits, spans_of

SHARD_BYTES = 32 * 2**20
MOST_FRAMES = 200_000_000
CONTENTS = "frames", "steps"

# A frame, with the action, reward and end that led to it, or with None if it starts an episode.
Row = tuple[np.ndarray, tuple[Any, float, bool] | None]


def step_type(recipe: Recipe) -> np.dtype:
    """A row tells how its frame came about. An episode's first has no action and no reward."""
    action = ("action", "<f4" if recipe.continuous else "<i4", recipe.action_shape)
    return np.dtype([("first", "?"), action, ("reward", "<f4"), ("terminated", "?")])


def _shard_path(folder: Path, content: str, number: int) -> Path:
    return folder / f"{content}-{number:05}.npy"


class Shards:
    """What a folder's `config.json` lists."""

    def __init__(self, folder: Path) -> None:
        self.folder, config = folder, storage.read_config(folder, "episodes")
        with storage.reading(folder / storage.CONFIG):
            self.recipe = Recipe(**config["recipe"])
            self.settings = dict(config["settings"])
            self.held_out: HeldOut = config["held_out"]
            self.complete = bool(config["complete"])
            self.lengths = [int(length) for length in config["shards"]]
            require_range("The number of frames", sum(map(abs, self.lengths)), 0, MOST_FRAMES)
            pairs = zip(self.lengths, config["checksums"], strict=True)
            self.checksums = [[frames, steps] for _, (frames, steps) in pairs]
        self._checked: set[tuple[str, int]] = set()
        self._vectors: dict[int, np.ndarray] = {}
        # A cut shard should stop a run now, not hours in.
        self._headers = [self._map("frames", number).offset for number in range(len(self.lengths))]
        rows = [np.empty(0, step_type(self.recipe))]
        for number in range(len(self.lengths)):
            rows.append(np.array(self.read("steps", number)))
            with storage.reading(_shard_path(folder, "steps", number)):
                self.recipe.checked_actions(rows[-1]["action"], rows[-1].shape)
                if not (np.isfinite(rows[-1]["reward"]).all() and rows[1]["first"][0]):
                    raise ValueError("it holds impossible steps")
        self.rows = np.concatenate(rows)
        with storage.reading(folder / storage.CONFIG):
            self.splits = frame_splits(self.held_out, self.rows["first"])

    def frames(self, number: int, rows: np.ndarray) -> np.ndarray:
        """Pictures are read one by one, since the pages of a memory map would add up."""
        if self.recipe.vector:
            if number not in self._vectors:
                self._vectors[number] = np.array(self.read("frames", number))
            return self._vectors[number][rows]
        if ("frames", number) not in self._checked:
            self.read("frames", number)
        frames = np.empty((len(rows), *self.recipe.frame_shape), np.uint8)
        path, size = _shard_path(self.folder, "frames", number), math.prod(frames.shape[1:])
        with storage.reading(path), open(path, "rb", buffering=0) as file:
            for frame, row in zip(frames, rows.tolist(), strict=True):
                file.seek(self._headers[number] + row * size)
                if file.readinto(frame) != size:
                    raise ValueError("it is cut short")
        return frames

    def read(self, content: str, number: int) -> np.ndarray:
        """A memory map of a shard. The first one checks all its bytes."""
        array, stored = self._map(content, number), self.checksums[number][CONTENTS.index(content)]
        unchecked = stored is not None and (content, number) not in self._checked
        if unchecked and stored != _checksum(array):
            path = _shard_path(self.folder, content, number)
            raise InputError(f"{path} is damaged: it does not match its checksum.")
        self._checked.add((content, number))
        return array

    def _map(self, content: str, number: int) -> np.memmap:
        path, recipe = _shard_path(self.folder, content, number), self.recipe
        frames = content == "frames"
        row, dtype = (recipe.frame_shape, recipe.dtype) if frames else ((), step_type(recipe))
        with storage.reading(path):
            array = np.lib.format.open_memmap(path, "r")
        wanted = (self.lengths[number], *row), dtype, False
        if (array.shape, array.dtype, np.isfortran(array)) != wanted:
            raise InputError(f"{path} does not hold what {storage.CONFIG} beside it lists.")
        return array


class EpisodeWriter:
    """Appends frames to a folder. A shard counts once `config.json` lists it."""

    def __init__(
        self, folder: Path, recipe: Recipe, settings: dict[str, Any], complete: bool = True
    ) -> None:
        self.folder, self.recipe, self.steps, self.listing = folder, recipe, 0, True
        self.config: dict[str, Any] = {"recipe": asdict(recipe), "settings": settings}
        self.config |= {"held_out": "periodic", "complete": complete, "shards": [], "checksums": []}
        self.stored = stored = Shards(folder) if (folder / storage.CONFIG).exists() else None
        if stored is None:
            self.write_config()
        else:
            recipe.require_same(stored.recipe, "This source", str(folder))
            self.config |= {"settings": stored.settings, "held_out": stored.held_out}
            self.config |= {"complete": stored.complete, "shards": list(stored.lengths)}
            self.config["checksums"] = list(stored.checksums)
            self.steps = int(np.count_nonzero(~stored.rows["first"]))
        capacity = min(max(SHARD_BYTES // math.prod(recipe.frame_shape), 1), 10_000)
        self._frames = np.empty((capacity, *recipe.frame_shape), recipe.dtype)
        self._rows = np.empty(capacity, step_type(recipe))
        self._count, self._begun = 0, False

    def begin(self, frame: np.ndarray) -> None:
        self.append(self._checked_frame(frame), (True, 0, 0.0, False))
        self._begun = True

    def add(self, action: Any, frame: np.ndarray, reward: float, terminated: bool) -> None:
        if not self._begun:
            raise InputError(f"Step {self.steps + 1:,} is in no episode. Call begin() first.")
        if not abs(reward) < 1e38:
            raise InputError(f"Step {self.steps + 1:,} has a reward of {reward}.")
        action = as_array(action) + 0  # so that True is 1
        taken = self.recipe.checked_actions(action)
        if self.recipe.continuous and not np.allclose(taken, action, atol=1e-6):
            raise InputError(f"The action {action} is outside the bounds {self.recipe.bounds}.")
        self.append(self._checked_frame(frame), (False, taken, reward, terminated))
        self._begun = not terminated

    def append(self, frame: np.ndarray, row: tuple[bool, Any, float, bool]) -> None:
        """A frame and its row of `step_type`, which the caller has checked."""
        if self._count == len(self._rows):
            self.flush()
        self._frames[self._count], self._rows[self._count] = frame, row
        self._count, self.steps = self._count + 1, self.steps + (not row[0])

    def flush(self) -> None:
        if self._count == 0:
            return
        arrays = self._frames[: self._count], self._rows[: self._count]
        shards = self.config["shards"]
        for content, array in zip(CONTENTS, arrays, strict=True):
            with storage.writing(_shard_path(self.folder, content, len(shards))) as path:
                np.save(path, array)
        checksums = [*self.config["checksums"], list(map(_checksum, arrays))]
        self.config |= {"shards": [*shards, self._count], "checksums": checksums}
        self._count = 0
        if self.listing:
            self.write_config()

    def discard(self) -> None:
        (self.folder / storage.CONFIG).unlink()
        for content, number in product(CONTENTS, range(len(self.config["shards"]))):
            _shard_path(self.folder, content, number).unlink()
        self._count = 0

    def write_config(self) -> None:
        storage.write_config(self.folder, "episodes", self.config)

    def _checked_frame(self, frame: Any) -> np.ndarray:
        frame, shape = as_array(frame), self.recipe.frame_shape
        name = f"The frame after step {self.steps:,}"
        if frame.squeeze().shape != tuple(side for side in shape if side > 1):
            raise InputError(f"{name} has shape {frame.shape}, but the recipe's is {shape}.")
        if self.recipe.vector:
            if not (np.abs(frame) < 1e38).all():
                raise InputError(f"{name} is not finite: {frame}.")
        elif frame.dtype != np.uint8:
            low, high = frame.min(), frame.max()
            if not 0 <= low <= high < 256 or (frame.dtype.kind in "fb" and 0 < high < 2):
                raise InputError(f"{name} runs from {low} to {high}. Give uint8, from 0 to 255.")
        return frame.reshape(shape)


@contextmanager
def write_episodes(
    folder: str | Path,
    recipe: Recipe,
    settings: dict[str, Any] | None = None,
    complete: bool = True,
) -> Iterator[EpisodeWriter]:
    """Begin a data set, or add to one that was begun with the same `settings`."""
    settings = settings or {}
    with storage.claim(folder := Path(folder).expanduser(), "episodes", settings):
        writer = EpisodeWriter(folder, recipe, settings, complete)
        try:
            yield writer
        finally:
            writer.flush()


def write_rows(
    folder: Path,
    recipe: Recipe,
    settings: dict[str, Any],
    rows: Iterable[Row],
    splits: Callable[[], np.ndarray],
) -> None:
    """Write a data set that opens only once it is whole. `splits` is asked after the last row.

    What the folder holds already must be the first of these rows, and keeps its splits.
    """
    steps: Iterator[tuple[np.ndarray, Any]] = (
        (frame, (step is None, *(step or (0, 0.0, False)))) for frame, step in rows
    )
    with write_episodes(folder, recipe, settings, complete=False) as writer:
        stored = writer.stored
        if stored is not None:
            _require_start_of(steps, stored)
            writer.listing = not stored.complete
        try:
            for frame, row in steps:
                writer.append(frame, row)
        except InputError:
            if stored is None:
                writer.discard()  # it might block the mended input
            raise
        writer.flush()
        chosen = splits()
        if stored is not None and stored.complete:
            if len(stored.rows) == len(chosen):
                return
            chosen[: len(stored.splits)] = stored.splits
        writer.config |= {"held_out": spans_of(chosen), "complete": True}
        writer.write_config()


def _require_start_of(steps: Iterator[tuple[np.ndarray, Any]], stored: Shards) -> None:
    shards = (stored.read("frames", number) for number in range(len(stored.lengths)))
    for number, old in enumerate(frame for shard in shards for frame in shard):
        frame, row = next(steps, (None, None))
        same = row is not None and np.array(row, stored.rows.dtype) == stored.rows[number]
        if not same or (frame != old).any():
            raise InputError(
                f"{stored.folder} already holds other work: its frame {number + 1:,} is not this "
                "input's. Choose another folder."
            )


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.data)
