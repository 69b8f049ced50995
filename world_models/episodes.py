"""Recorded episodes as one data set: its splits, and windows of its frames."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

import numpy as np

from eendream import storage
from eendream.errors import InputError
from eendream.recipe import NO_ACTIONS
from eendream.shards import HeldOut, Shards

OPEN_SHARDS = 200  # each map holds a file descriptor

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
# Prime, so that a split does not always get the same life of a game.
SPLIT_PERIOD = 17
TAIL_CUTS = 0.8, 0.9  # where validation and test begin in a recording


@dataclass
class Windows:
    """Stretches of episodes: B of them, each T frames long."""

    frames: np.ndarray  # (B, T, C, H, W)
    actions: np.ndarray  # (B, T) or (B, T, parts), the action that led to each frame
    rewards: np.ndarray  # (B, T)
    terminated: np.ndarray  # (B, T)


class Episodes:
    """The data in one or more folders. Frames are numbered from 0 across all their episodes."""

    def __init__(self, folder: str | Path, *more: str | Path) -> None:
        self.parts = parts = [Shards(Path(name).expanduser()) for name in (folder, *more)]
        self.folder, self.recipe = parts[0].folder, parts[0].recipe
        self.name = " + ".join(str(part.folder) for part in parts)
        for one, other in combinations(parts, 2):
            one.recipe.require_same(other.recipe, str(one.folder), str(other.folder))
            if one.settings == other.settings:
                raise InputError(
                    f"{one.folder} and {other.folder} were made alike, so they share episodes. "
                    "Collect each with a --seed of its own."
                )
        self._shards = [(part, number) for part in parts for number in range(len(part.lengths))]
        self._offsets = np.cumsum([0, *(part.lengths[number] for part, number in self._shards)])
        self._shard = lru_cache(OPEN_SHARDS)(lambda part, number: part.read("frames", number))
        self.rows = np.concatenate([part.rows for part in parts])
        firsts = np.cumsum([0, *(len(part.rows) for part in parts)])
        starts, splits = zip(*map(_divided, parts), strict=True)
        self.starts = np.concatenate([x + first for x, first in zip(starts, firsts, strict=False)])
        self.stops = np.append(self.starts[1:], len(self.rows))[: len(self.starts)]
        self.splits = np.concatenate(splits)  # of each episode, as an index into SPLITS

    def __reduce__(self) -> tuple[type, tuple[Path, ...]]:
        return Episodes, tuple(part.folder for part in self.parts)

    @property
    def step_count(self) -> int:
        return int(np.count_nonzero(~self.rows["first"]))

    @cached_property
    def extent(self) -> np.ndarray:
        """The lowest and the highest of each value in a sample of the frames, (2, *frame shape)."""
        frames = self.frames(spread(np.arange(len(self.rows)), 20_000))
        return np.stack([frames.min(0), frames.max(0)])

    def describe(self) -> dict[str, Any]:
        """What a model notes about its data. The digest tells data sets apart."""
        digest = hashlib.sha256(self.rows.tobytes() + self.frames(self.starts[:8]).tobytes())
        settings = [part.settings for part in self.parts]
        made = settings[0] if len(settings) == 1 else {"folders": settings}
        return {"steps": self.step_count, **made, "digest": digest.hexdigest()[:16]}

    def summary(self) -> str:
        recipe, episodes = self.recipe, len(self.rows) - self.step_count
        kind = "continuous" if recipe.continuous else "discrete"
        named = f"{kind} actions {', '.join(recipe.actions)}"
        actions = "no actions" if recipe.actions == NO_ACTIONS else named
        counts = f"{self.step_count:,} steps in {episodes:,} episode{'s' * (episodes != 1)}"
        return f"{self.name}: {counts}, frames of shape {recipe.frame_shape}, {actions}"

    def held_out(self, starts: np.ndarray) -> HeldOut:
        """What gives a copy of the episodes with these starts the same splits."""
        if [part.held_out for part in self.parts] == ["tail"]:
            return "tail"
        splits = self.splits[self.episode_of(starts)]
        return {x: np.flatnonzero(splits == n).tolist() for n, x in enumerate(SPLITS) if n}

    def frames(self, numbers: np.ndarray) -> np.ndarray:
        """The frames with these numbers, (*numbers.shape, C, H, W)."""
        frames = np.empty((numbers.size, *self.recipe.frame_shape), self.recipe.dtype)
        flat = numbers.ravel()
        shards = np.searchsorted(self._offsets, flat, side="right") - 1
        for shard in np.unique(shards):
            (wanted,) = np.nonzero(shards == shard)
            frames[wanted] = self._shard(*self._shards[shard])[flat[wanted] - self._offsets[shard]]
        return frames.reshape(*numbers.shape, *self.recipe.frame_shape)

    def actions(self, numbers: np.ndarray) -> np.ndarray:
        """The actions that led to the frames with these numbers."""
        return self.rows["action"][numbers].astype(self.recipe.blank_actions().dtype)

    def episode_of(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, numbers, side="right") - 1

    def positions(self, split: Split | None, ahead: int = 1) -> np.ndarray:
        """The frames of a split, or of all episodes, that have `ahead` more in their episode."""
        chosen = slice(None) if split is None else self.splits == SPLITS.index(split)
        spans = zip(self.starts[chosen], self.stops[chosen] - ahead, strict=True)
        positions = np.concatenate([np.empty(0, np.int64), *(np.arange(*span) for span in spans)])
        if len(positions) == 0:
            raise InputError(
                f"{self.name} has no {split or 'recorded'} episode of {ahead} or more steps "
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
        outcomes = self.rows["reward"][numbers], self.rows["terminated"][numbers]
        return Windows(self.frames(numbers), self.actions(numbers), *outcomes)


def _divided(part: Shards) -> tuple[np.ndarray, np.ndarray]:
    """Where a folder's episodes start, and the split of each."""
    starts = np.flatnonzero(part.rows["first"])
    if part.held_out == "periodic":
        slots = np.arange(len(starts)) % SPLIT_PERIOD
        return starts, np.where(slots < len(SPLITS), slots, 0)
    if part.held_out == "tail":
        # Each cut starts an episode, so no window holds frames of two splits.
        cuts = (len(part.rows) * np.array(TAIL_CUTS)).astype(np.int64)
        starts = np.union1d(starts, cuts[cuts < len(part.rows)])
        return starts, np.searchsorted(cuts, starts, side="right")
    splits = np.zeros(len(starts), np.int64)
    with storage.reading(part.folder / storage.CONFIG):
        for number, split in enumerate(SPLITS[1:], 1):
            splits[np.isin(np.arange(len(starts)), part.held_out[split])] = number
    return starts, splits


def spread(positions: np.ndarray, count: int) -> np.ndarray:
    """At most `count` positions, evenly spaced."""
    count = min(count, len(positions))
    return positions[np.linspace(0, len(positions) - 1, count).astype(np.int64)]
