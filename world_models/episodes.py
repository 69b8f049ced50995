"""Recorded episodes on disk: shards of single frames, memory-mapped."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eendream import storage
from eendream.errors import InputError
from eendream.recipe import Recipe

# A row tells how its frame came about. An episode's first frame has no action and no reward.
STEP = np.dtype([("first", "?"), ("action", "<i4"), ("reward", "<f4"), ("terminated", "?")])
SHARD_BYTES = 32 * 2**20
OPEN_SHARDS = 200  # each map holds a file descriptor

Split = Literal["train", "validation", "test"]
# Prime, so that a split does not always get the same life of a game.
SPLIT_PERIOD = 17
HELD_OUT = {"validation": 1, "test": 2}


def _shard_path(folder: Path, content: str, number: int) -> Path:
    return folder / f"{content}-{number:05}.npy"


class EpisodeWriter:
    """Appends frames to a folder. A shard counts once `config.json` lists it."""

    def __init__(self, folder: Path, recipe: Recipe, settings: dict[str, Any]) -> None:
        self.folder = folder
        self._shards: list[int] = []
        self._config = {"recipe": asdict(recipe), "settings": settings}
        self.steps = 0
        if (folder / storage.CONFIG).exists():
            stored = Episodes(folder)
            recipe.require_same(stored.recipe, "This source", str(folder))
            self._shards, self.steps = stored.shards, stored.step_count
        capacity = min(max(SHARD_BYTES // math.prod(recipe.frame_shape), 1), 10_000)
        self._frames = np.empty((capacity, *recipe.frame_shape), np.uint8)
        self._rows = np.empty(capacity, STEP)
        self._count = 0
        self._write_config()

    @property
    def frames(self) -> int:
        return sum(self._shards) + self._count

    def begin(self, frame: np.ndarray) -> None:
        self._append(frame, (True, 0, 0.0, False))

    def add(self, action: int, frame: np.ndarray, reward: float, terminated: bool) -> None:
        self.steps += 1
        self._append(frame, (False, action, reward, terminated))

    def flush(self) -> None:
        if self._count == 0:
            return
        for content, array in (("frames", self._frames), ("steps", self._rows)):
            with storage.writing(_shard_path(self.folder, content, len(self._shards))) as path:
                np.save(path, array[: self._count])
        self._shards, self._count = [*self._shards, self._count], 0
        self._write_config()

    def _append(self, frame: np.ndarray, row: tuple[bool, int, float, bool]) -> None:
        self._frames[self._count], self._rows[self._count] = frame, row
        self._count += 1
        if self._count == len(self._rows):
            self.flush()

    def _write_config(self) -> None:
        storage.write_config(self.folder, "episodes", self._config | {"shards": self._shards})


@contextmanager
def write_episodes(
    folder: Path, recipe: Recipe, settings: dict[str, Any]
) -> Iterator[EpisodeWriter]:
    """Begin a data set, or add to one that was begun with the same `settings`."""
    with storage.claim(folder, "episodes", settings):
        writer = EpisodeWriter(folder, recipe, settings)
        try:
            yield writer
        finally:
            writer.flush()


@dataclass
class Windows:
    """Stretches of episodes: B of them, each T frames long."""

    frames: np.ndarray  # (B, T, C, H, W)
    actions: np.ndarray  # (B, T), the action that led to each frame
    rewards: np.ndarray  # (B, T)
    terminated: np.ndarray  # (B, T)


class Episodes:
    """A data set. Frames are numbered from 0 across all its episodes."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        config = storage.read_config(self.folder, "episodes")
        with storage.reading(self.folder / storage.CONFIG):
            self.recipe = Recipe.from_json(config["recipe"])
            self.settings: dict[str, Any] = config["settings"]
            self.shards = [int(length) for length in config["shards"]]
        self._offsets = np.cumsum([0, *self.shards])
        self._shard = lru_cache(OPEN_SHARDS)(self._map_frames)
        rows = [np.empty(0, STEP)]
        for number in range(len(self.shards)):
            self._shard(number)  # a damaged shard should stop a run now, not hours in
            rows.append(np.array(self._map("steps", number, (), STEP)))
        self.rows = np.concatenate(rows)
        self.starts = np.flatnonzero(self.rows["first"])
        self.stops = np.append(self.starts[1:], len(self.rows))[: len(self.starts)]

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Episodes, (self.folder,)

    @property
    def step_count(self) -> int:
        return len(self.rows) - len(self.starts)

    def describe(self) -> dict[str, Any]:
        """What a model notes about its data. The digest tells data sets apart."""
        digest = hashlib.sha256(self.rows.tobytes() + self.frames(self.starts[:8]).tobytes())
        return {"steps": self.step_count, **self.settings, "digest": digest.hexdigest()[:16]}

    def frames(self, numbers: np.ndarray) -> np.ndarray:
        """The frames with these numbers, (*numbers.shape, C, H, W)."""
        frames = np.empty((*numbers.shape, *self.recipe.frame_shape), np.uint8)
        shards = np.searchsorted(self._offsets, numbers, side="right") - 1
        for shard in np.unique(shards):
            wanted = shards == shard
            frames[wanted] = self._shard(int(shard))[numbers[wanted] - self._offsets[shard]]
        return frames

    def episode_of(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, numbers, side="right") - 1

    def positions(self, split: Split | None, ahead: int = 1) -> np.ndarray:
        """The frames of a split, or of all episodes, that have `ahead` more in their episode."""
        slots = np.arange(len(self.starts)) % SPLIT_PERIOD
        if split is None:
            chosen = slots >= 0
        elif split == "train":
            chosen = ~np.isin(slots, list(HELD_OUT.values()))
        else:
            chosen = slots == HELD_OUT[split]
        spans = zip(self.starts[chosen], self.stops[chosen] - ahead, strict=True)
        positions = np.concatenate([np.empty(0, np.int64), *(np.arange(*span) for span in spans)])
        if len(positions) == 0:
            raise InputError(
                f"{self.folder} has no {split or 'recorded'} episode of {ahead} or more steps "
                f"among its {len(self.starts)} episodes. Collect more."
            )
        return positions

    def past(self, positions: np.ndarray, length: int) -> Windows:
        """The frames up to and including each position. An episode's first frame pads them."""
        numbers = positions[:, None] + np.arange(1 - length, 1)
        return self._windows(np.maximum(numbers, self.starts[self.episode_of(positions), None]))

    def future(self, positions: np.ndarray, length: int) -> Windows:
        """The frames after each of `positions(split, length)`."""
        return self._windows(positions[:, None] + np.arange(1, length + 1))

    def _windows(self, numbers: np.ndarray) -> Windows:
        rows = self.rows[numbers]
        actions = rows["action"].astype(np.int64)
        return Windows(
            self.frames(numbers), actions, rows["reward"].copy(), rows["terminated"].copy()
        )

    def _map_frames(self, number: int) -> np.ndarray:
        return self._map("frames", number, self.recipe.frame_shape, np.dtype(np.uint8))

    def _map(self, content: str, number: int, row: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        path = _shard_path(self.folder, content, number)
        with storage.reading(path):
            array = np.load(path, mmap_mode="r")
            if array.shape != (self.shards[number], *row) or array.dtype != dtype:
                raise InputError(f"{path} does not hold what {storage.CONFIG} beside it lists.")
        return np.asarray(array)


def spread(positions: np.ndarray, count: int) -> np.ndarray:
    """At most `count` positions, evenly spaced."""
    count = min(count, len(positions))
    return positions[np.linspace(0, len(positions) - 1, count).astype(np.int64)]
