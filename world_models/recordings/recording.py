"""What every reader gives: frames that are read only when asked for, and the steps between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eendream.episodes import Split
from eendream.errors import InputError
from eendream.recipe import Recipe
from eendream.shards import HeldOut

LARGEST_ARRAY = 2**32  # bytes; an array is read whole
LARGEST_PICTURE = 8192 * 4608  # pixels


@dataclass
class Steps:
    """Row t tells what followed frame t. Any column may be missing."""

    path: Path
    actions: np.ndarray | None = None  # (N, parts) of numbers, or (N, 1) of names
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    names: tuple[str, ...] = ()  # of the actions' columns

    def __post_init__(self) -> None:
        if self.actions is not None and self.actions.ndim != 2:
            self.actions = self.actions.reshape(len(self.actions), -1)
        for name in ("rewards", "terminated", "truncated"):
            if (column := getattr(self, name)) is not None:
                setattr(self, name, np.reshape(column, len(column)).astype(float))
        for name, column in self.columns().items():
            if column.dtype.kind == "f" and not (np.abs(column) < 1e38).all():
                raise InputError(f"{self.path}: some {name} are not finite numbers.")

    def columns(self) -> dict[str, np.ndarray]:
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}


@dataclass
class Recording:
    path: Path
    length: int  # in frames
    frames: Callable[[], Iterator[np.ndarray]]  # uint8 (H, W) or (H, W, 3), or float32 vectors
    steps: Steps
    split: Split | None = None

    def __post_init__(self) -> None:
        if self.length < 2:
            raise InputError(f"{self.path} has {self.length} frames, and a step takes two.")
        for name, column in self.steps.columns().items():
            if len(column) not in (self.length - 1, self.length):
                raise InputError(
                    f"Unequal lengths: {self.path} has {self.length:,} frames, but "
                    f"{self.steps.path} has {len(column):,} rows of {name}. Give one row for each "
                    "frame, or for each but the last."
                )


@dataclass
class Collection:
    """The recordings of one input, and what its layout says about them."""

    recordings: list[Recording]
    size: tuple[int, int] | None = None
    context: int | None = None
    recipe: Recipe | None = None  # where the input has spaces. Its actions are numbered already.
    held_out: HeldOut | None = None
    skipped: list[Path] = field(default_factory=list)
