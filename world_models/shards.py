"""One folder of episodes on disk: shards of single frames, and of the steps that led to them."""

import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice, product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recipe import Recipe

SHARD_BYTES = 32 * 2**20
MOST_FRAMES = 200_000_000
CONTENTS = "frames", "steps"

# Which episodes are held out: every so many, the end of the recording, or lists of their numbers.
HeldOut = Literal["periodic", "tail"] | dict[str, list[int]]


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
            self.recipe = Recipe.from_json(config["recipe"])
            self.settings = dict(config["settings"])
            self.held_out: HeldOut = config.get("held_out", "periodic")
            self.lengths = [int(length) for length in config["shards"]]
            require_range("The number of frames", sum(map(abs, self.lengths)), 0, MOST_FRAMES)
            sums = config.get("checksums", [[None, None]] * len(self.lengths))
            self.checksums = [[frames, steps] for _, (frames, steps) in _pairs(self.lengths, sums)]
        self._checked: set[tuple[str, int]] = set()
        rows = [np.empty(0, step_type(self.recipe))]
        for number in range(len(self.lengths)):
            self._map("frames", number)  # a cut shard should stop a run now, not hours in
            rows.append(np.array(self.read("steps", number)))
            with storage.reading(_shard_path(folder, "steps", number)):
                self.recipe.checked_actions(rows[-1]["action"], rows[-1].shape)
                if not (np.isfinite(rows[-1]["reward"]).all() and rows[1]["first"][0]):
                    raise ValueError("it holds impossible steps")
        self.rows = np.concatenate(rows)

    def read(self, content: str, number: int) -> np.ndarray:
        """A memory map of a shard. The first one checks all its bytes."""
        array, stored = self._map(content, number), self.checksums[number][CONTENTS.index(content)]
        unchecked = stored is not None and (content, number) not in self._checked
        if unchecked and stored != _checksum(array):
            path = _shard_path(self.folder, content, number)
            raise InputError(f"{path} is damaged: it does not match its checksum.")
        self._checked.add((content, number))
        return array

    def _map(self, content: str, number: int) -> np.ndarray:
        path, recipe = _shard_path(self.folder, content, number), self.recipe
        frames = content == "frames"
        row, dtype = (recipe.frame_shape, recipe.dtype) if frames else ((), step_type(recipe))
        with storage.reading(path):
            array = np.lib.format.open_memmap(path, "r")
        if array.shape != (self.lengths[number], *row) or array.dtype != dtype:
            raise InputError(f"{path} does not hold what {storage.CONFIG} beside it lists.")
        return np.asarray(array)


class EpisodeWriter:
    """Appends frames to a folder. A shard counts once `config.json` lists it."""

    def __init__(
        self, folder: Path, recipe: Recipe, settings: dict[str, Any], held_out: HeldOut
    ) -> None:
        self.folder, self.steps = folder, 0
        self._config = {"recipe": asdict(recipe), "settings": settings, "held_out": held_out}
        self._shards: list[tuple[int, list[int]]] = []  # the length and the checksums of each
        if (folder / storage.CONFIG).exists():
            stored = Shards(folder)
            recipe.require_same(stored.recipe, "This source", str(folder))
            self._shards = _pairs(stored.lengths, stored.checksums)
            self.steps = int(np.count_nonzero(~stored.rows["first"]))
        capacity = min(max(SHARD_BYTES // math.prod(recipe.frame_shape), 1), 10_000)
        self._frames = np.empty((capacity, *recipe.frame_shape), recipe.dtype)
        self._rows = np.empty(capacity, step_type(recipe))
        self._count = 0
        self._write_config()

    @property
    def frames(self) -> int:
        return sum(length for length, _ in self._shards) + self._count

    def begin(self, frame: np.ndarray) -> None:
        self._append(frame, (True, 0, 0.0, False))

    def add(self, action: Any, frame: np.ndarray, reward: float, terminated: bool) -> None:
        if not math.isfinite(reward):
            raise InputError(f"Step {self.steps + 1:,} has a reward of {reward}.")
        self._append(frame, (False, action, reward, terminated))
        self.steps += 1

    def flush(self) -> None:
        if self._count == 0:
            return
        arrays = self._frames[: self._count], self._rows[: self._count]
        for content, array in zip(CONTENTS, arrays, strict=True):
            with storage.writing(_shard_path(self.folder, content, len(self._shards))) as path:
                np.save(path, array)
        shard = self._count, list(map(_checksum, arrays))
        self._shards, self._count = [*self._shards, shard], 0
        self._write_config()

    def discard(self) -> None:
        (self.folder / storage.CONFIG).unlink()
        for content, number in product(CONTENTS, range(len(self._shards))):
            _shard_path(self.folder, content, number).unlink()
        self._shards, self._count = [], 0

    def _append(self, frame: np.ndarray, row: tuple[bool, Any, float, bool]) -> None:
        if frame.dtype.kind == "f" and not np.isfinite(frame).all():
            raise InputError(f"The observation after step {self.steps:,} is not finite: {frame}.")
        if self._count == len(self._rows):
            self.flush()
        self._frames[self._count], self._rows[self._count] = frame, row
        self._count += 1

    def _write_config(self) -> None:
        listed = {
            "shards": [length for length, _ in self._shards],
            "checksums": [sums for _, sums in self._shards],
        }
        storage.write_config(self.folder, "episodes", self._config | listed)


@contextmanager
def write_episodes(
    folder: Path, recipe: Recipe, settings: dict[str, Any], held_out: HeldOut = "periodic"
) -> Iterator[EpisodeWriter]:
    """Begin a data set, or add to one that was begun with the same `settings`."""
    with storage.claim(folder, "episodes", settings):
        writer = EpisodeWriter(folder, recipe, settings, held_out)
        try:
            yield writer
        finally:
            writer.flush()


def write_rows(
    folder: Path, recipe: Recipe, settings: dict[str, Any], held_out: HeldOut, rows: Iterable[Row]
) -> None:
    """Write a whole data set, or the rest of it. If the rows turn out bad, nothing of it stays."""
    with write_episodes(folder, recipe, settings, held_out) as writer:
        remaining = islice(rows, writer.frames, None)
        while True:
            try:
                frame, step = next(remaining)
            except StopIteration:
                return
            except InputError:
                writer.discard()  # it would pass for whole, and block the mended input
                raise
            if step is None:
                writer.begin(frame)
            else:
                writer.add(step[0], frame, *step[1:])


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.data)


def _pairs(one: list[Any], other: list[Any]) -> list[tuple[Any, Any]]:
    return list(zip(one, other, strict=True))
