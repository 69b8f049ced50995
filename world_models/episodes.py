"""Recorded episodes as one data set: its splits, and windows of its frames."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from eendream.errors import InputError
from eendream.recipe import NO_ACTIONS
from eendream.shards import Shards
from eendream.splits import SPLITS, Split

KEY_FRAMES = 12  # of an episode, that tell it from others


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
        for part in parts:
            if not part.complete:
                raise InputError(f"{part.folder} is unfinished. Repeat the command that began it.")
        for one, other in combinations(parts, 2):
            one.recipe.require_same(other.recipe, str(one.folder), str(other.folder))
            alike = one.settings == other.settings and "agent" in one.settings
            alike = alike and np.array_equal(one.rows[:8], other.rows[:8])
            if alike or one.folder.samefile(other.folder):
                raise InputError(
                    f"{one.folder} and {other.folder} were made alike, so they share episodes. "
                    "Collect each with a --seed of its own."
                )
        self._shards = [(part, number) for part in parts for number in range(len(part.lengths))]
        self._offsets = np.cumsum([0, *(part.lengths[number] for part, number in self._shards)])
        self.rows = np.concatenate([part.rows for part in parts])
        self.frame_splits = np.concatenate([part.splits for part in parts])  # indices into SPLITS
        if len(parts) > 1:
            self._hold_out_copies()
        # A change of split starts an episode, so that no window holds frames of two splits.
        cuts = np.diff(self.frame_splits, prepend=np.int8(-1)) != 0
        self.starts = np.flatnonzero(self.rows["first"] | cuts)
        self.stops = np.append(self.starts[1:], len(self.rows))[: len(self.starts)]
        self.splits = self.frame_splits[self.starts]

    def __reduce__(self) -> tuple[type, tuple[Path, ...]]:
        return Episodes, tuple(part.folder for part in self.parts)

    @property
    def step_count(self) -> int:
        return int(np.count_nonzero(~self.rows["first"]))

    @cached_property
    def extent(self) -> np.ndarray:
        """The lowest and the highest of each value in a sample of the frames, (2, *frame shape)."""
        frames = self.frames(evenly_spaced(np.arange(len(self.rows)), 20_000))
        return np.stack([frames.min(0), frames.max(0)])

    def describe(self) -> dict[str, Any]:
        """What a model notes about its data. The digest tells data sets apart."""
        digest = hashlib.sha256(self.rows.tobytes() + self.frames(self.starts[:8]).tobytes())
        settings = [part.settings for part in self.parts]
        made = settings[0] if len(settings) == 1 else {"folders": settings}
        return {"steps": self.step_count, **made, "digest": digest.hexdigest()[:16]}

    def summary(self, origins: dict[str, str] | None = None) -> str:
        """Its counts. `origins` may say where frames, actions, rewards and ends came from."""
        recipe, rows, steps = self.recipe, self.rows, self.step_count
        episodes, ended = len(rows) - steps, np.count_nonzero(rows["terminated"])
        kind = "continuous" if recipe.continuous else "discrete"
        named = f"{kind} actions {', '.join(recipe.actions)}"
        actions = "no actions" if recipe.actions == NO_ACTIONS else named
        sizes = np.bincount(self.splits, self.stops - self.starts - 1, len(SPLITS))
        lines = {
            "frames": f"{len(rows):,}",
            "actions": f"{steps * (recipe.actions != NO_ACTIONS):,}",
            "rewards": f"{np.count_nonzero(rows['reward']):,} that are not 0, "
            f"with a sum of {rows['reward'].sum(dtype=float):,.6g}",
            "ends": f"{ended:,} terminated and {episodes - ended:,} cut off",
            "splits": ", ".join(f"{n:,.0f} {x} steps" for n, x in zip(sizes, SPLITS, strict=True)),
        }
        for key, origin in (origins or {}).items():
            lines[key] = f"{lines[key]}, from {origin}" if key in lines else origin
        counts = f"{steps:,} steps in {episodes:,} episode{'s' * (episodes != 1)}"
        head = f"{self.name}: {counts}, frames of shape {recipe.frame_shape}, {actions}"
        return "\n".join([head, *(f"  {key:9}{line}" for key, line in lines.items())])

    @cached_property
    def keys(self) -> list[tuple[int, int, int]]:
        """Each recorded episode's start and stop, after a number that tells it in any data set.

        Those that come twice in a folder are left out: a small world repeats itself by chance.
        """
        starts = np.flatnonzero(self.rows["first"])
        stops, keys = np.append(starts[1:], len(self.rows)), []
        size = max(2**24 // (KEY_FRAMES * int(np.prod(self.recipe.frame_shape))), 1)
        for at in range(0, len(starts), size):
            spans = starts[at : at + size], stops[at : at + size]
            numbers = np.linspace(0, spans[1] - spans[0] - 1, KEY_FRAMES, axis=1).astype(np.int64)
            chosen = self.frames(spans[0][:, None] + numbers)
            for frames, start, stop in zip(chosen, *spans, strict=True):
                digest = hashlib.sha256(frames.tobytes() + b"%d" % (stop - start)).digest()
                keys.append((int.from_bytes(digest[:7]), int(start), int(stop)))
        folders = np.cumsum([len(part.rows) for part in self.parts]).searchsorted(starts, "right")
        seen = Counter(zip(folders.tolist(), (key for key, _, _ in keys), strict=True))
        repeated = {key for (_, key), count in seen.items() if count > 1}
        return [entry for entry in keys if entry[0] not in repeated]

    def training_spans(self) -> np.ndarray:
        """What a model remembers of its training data: rows of (key, first frame, stop)."""
        spans = []
        for key, start, stop in self.keys:
            edges = np.diff(self.frame_splits[start:stop] == 0, prepend=0, append=0).nonzero()[0]
            spans += [(key, *span) for span in edges.reshape(-1, 2)]
        return np.array(spans, np.int64).reshape(-1, 3)

    def share_in(self, spans: np.ndarray, split: Split) -> float:
        """The share of a split's frames that lie in another data set's `training_spans`."""
        starts, seen = defaultdict(list), np.zeros(len(self.rows), bool)
        for key, start, _ in self.keys:
            starts[key].append(start)
        for key, first, stop in spans.tolist():
            for start in starts.get(key, ()):
                seen[start + first : start + stop] = True
        chosen = seen[self.frame_splits == SPLITS.index(split)]
        return float(chosen.sum() / max(len(chosen), 1))

    def frames(self, numbers: np.ndarray) -> np.ndarray:
        """The frames with these numbers, (*numbers.shape, C, H, W)."""
        frames = np.empty((numbers.size, *self.recipe.frame_shape), self.recipe.dtype)
        flat = numbers.ravel()
        shards = np.searchsorted(self._offsets, flat, side="right") - 1
        for shard in np.unique(shards):
            (wanted,) = np.nonzero(shards == shard)
            part, number = self._shards[shard]
            frames[wanted] = part.frames(number, flat[wanted] - self._offsets[shard])
        return frames.reshape(*numbers.shape, *self.recipe.frame_shape)

    def actions(self, numbers: np.ndarray) -> np.ndarray:
        """The actions that led to the frames with these numbers."""
        return self.rows["action"][numbers].astype(self.recipe.blank_actions().dtype)

    def episode_of(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, numbers, side="right") - 1

    def timers(self, numbers: np.ndarray) -> np.ndarray:
        """The steps since each frame's episode began, and since that or its last reward: (B, 2)."""
        last = [events[events.searchsorted(numbers, "right") - 1] for events in self._events]
        return numbers[:, None] - np.stack(last, axis=1)

    @cached_property
    def _events(self) -> tuple[np.ndarray, np.ndarray]:
        first = self.rows["first"]
        return np.flatnonzero(first), np.flatnonzero(first | (self.rows["reward"] != 0))

    def lives(self, numbers: np.ndarray) -> np.ndarray:
        """How many are left at these frames, of as many as most recorded games have.

        A life's episode begins with the frame that ended the one before.
        """
        starts = self._events[0]
        lasts = np.append(starts[1:], len(self.rows)) - 1
        lost, lost_by_end, continued = np.zeros(len(starts), np.int64), dict[int, int](), set()
        for number, pair in enumerate(np.stack([starts, lasts], axis=1)):
            first, last = (hash(frame.tobytes()) for frame in self.frames(pair))
            lost[number] = lost_by_end.get(first, 0)
            continued.add(first)
            if self.rows["terminated"][pair[1]] and last != first:
                lost_by_end[last] = lost[number] + 1
        games = [count for last, count in lost_by_end.items() if last not in continued]
        usual = np.bincount(games or [1]).argmax()
        return np.maximum(usual - lost[starts.searchsorted(numbers, "right") - 1], 1)

    def positions(self, split: Split | None, ahead: int = 1) -> np.ndarray:
        """The frames of a split, or of all episodes, that have `ahead` more in their episode."""
        chosen = slice(None) if split is None else self.splits == SPLITS.index(split)
        spans = zip(self.starts[chosen], self.stops[chosen] - ahead, strict=True)
        positions = np.concatenate([np.empty(0, np.int64), *(np.arange(*span) for span in spans)])
        if len(positions) == 0:
            raise InputError(
                f"{self.name} has no {split or 'recorded'} episode of {ahead} or more steps "
                f"among its {len(self.starts)} episodes. Collect more, or look fewer steps ahead."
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

    def _hold_out_copies(self) -> None:
        """What one folder holds out must not reach training through a copy in another."""
        copies = defaultdict(list)
        for key, start, stop in self.keys:
            copies[key].append(self.frame_splits[start:stop])
        for views in copies.values():
            for view in views:
                view[:] = np.max(views, axis=0)


def evenly_spaced(positions: np.ndarray, count: int) -> np.ndarray:
    """At most `count` positions, evenly spaced."""
    count = min(count, len(positions))
    return positions[np.linspace(0, len(positions) - 1, count).astype(np.int64)]


def favouring_newest(positions: np.ndarray) -> np.ndarray:
    """With the last quarter four times, so that over half of all draws are from it."""
    return positions.repeat(np.where(np.arange(len(positions)) < 0.75 * len(positions), 1, 4))


Data = str | Path | Episodes  # a folder of episodes, or one that is open


def open_data(data: Data) -> Episodes:
    return data if isinstance(data, Episodes) else Episodes(data)
