"""Which frames are for training, and which are held out."""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
# Every so many episodes, or spans of frames as [first, one past the last] for the two splits.
HeldOut = Literal["periodic"] | dict[str, list[list[int]]]

PERIOD = 17  # prime, so that a split does not always get the same life of a game
LONG_EPISODE, SHORTEST_CUT = 500, 20  # frames


@dataclass
class Episode:
    """What its split may depend on. Its place among the others is no part of that."""

    split: Split | None = None  # where the user has said
    length: int = 0
    checksum: int = 0
    terminated: bool = False

    def add(self, frame: np.ndarray, terminated: bool) -> None:
        self.checksum = zlib.crc32(frame.tobytes(), self.checksum)
        self.length, self.terminated = self.length + 1, terminated


def frame_splits(held_out: HeldOut, first: np.ndarray) -> np.ndarray:
    """Each frame's index into `SPLITS`. `first` tells the frames that start episodes."""
    if held_out == "periodic":
        starts = np.flatnonzero(first)
        slots = (np.arange(len(starts)) % PERIOD).astype(np.int8)
        return (slots * (slots < len(SPLITS))).repeat(np.diff(starts, append=len(first)))
    splits = np.zeros(len(first), np.int8)
    for number, name in enumerate(SPLITS[1:], 1):
        for start, stop in held_out[name]:
            splits[start:stop] = number
    return splits


def spans_of(splits: np.ndarray) -> HeldOut:
    """The inverse of `frame_splits`."""
    return {
        name: np.flatnonzero(np.diff(splits == n, prepend=0, append=0)).reshape(-1, 2).tolist()
        for n, name in enumerate(SPLITS[1:], 1)
    }


def choose_splits(episodes: list[Episode]) -> np.ndarray:
    """Each frame's index into `SPLITS`, from the content of its own episode alone.

    Only where that leaves a split empty is more held out. So as data grows, frames that were for
    training stay so.
    """
    given = {episode.split for episode in episodes}
    wanted = [n for n, name in enumerate(SPLITS) if n and name not in given]
    free = [n for n, episode in enumerate(episodes) if episode.split in (None, "train")]
    splits = [np.full(x.length, SPLITS.index(x.split or "train"), np.int8) for x in episodes]

    def lacks(numbers: list[int]) -> list[int]:
        return [x for x in numbers if not any((split == x).sum() > 1 for split in splits)]

    for n in free:
        if episodes[n].length >= LONG_EPISODE:
            splits[n] = _cut(episodes[n], wanted)
        elif episodes[n].checksum % PERIOD in wanted:
            splits[n][:] = episodes[n].checksum % PERIOD
    if lacks([0]):
        for n in free:
            splits[n][:] = 0
    if lacks(wanted):
        for n in free:
            if episodes[n].length >= SHORTEST_CUT and not splits[n].any():
                splits[n] = _cut(episodes[n], wanted)
    spare = sorted((n for n in free if not splits[n].any()), key=lambda n: episodes[n].checksum)
    for n, split in zip(spare[:-1], lacks(wanted), strict=False):
        splits[n][:] = split
    return np.concatenate(splits)


def _cut(episode: Episode, wanted: list[int]) -> np.ndarray:
    """Its last fifth is held out. Ends must be learned too, so with one it may be any fifth."""
    fifth = episode.checksum % 5 if episode.terminated else 4
    tenths = 10 * np.arange(episode.length) // episode.length - 2 * fifth + 1
    return np.where(np.isin(tenths, wanted), tenths, 0).astype(np.int8)
