"""What every reader gives: frames that are read only when asked for, and the steps between them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from eendream.errors import InputError
from eendream.layouts import Range
from eendream.recipe import Recipe
from eendream.splits import Split

LARGEST_ARRAY = 2**32  # bytes; an array is read whole
LARGEST_PICTURE = 8192 * 4608  # pixels


@dataclass(frozen=True)
class Framing:
    """What the user asks for. By default it follows from the input."""

    size: tuple[int, int] | None = None  # height, width
    grey: bool = False
    every: int = 1  # keep one frame in so many
    context: int | None = None  # frames in an observation
    layout: str | None = None  # see `layouts`; with a "t" in front, each row is a whole episode
    pixel_range: Range | None = None
    controls: Sequence[str] = ()  # the columns of a log
    observations: Sequence[str] = ()


@dataclass
class Steps:
    """Row t tells what followed frame t. Any column may be missing."""

    path: Path
    actions: np.ndarray | None = None  # (N, parts) of numbers, or (N, 1) of names
    rewards: np.ndarray | None = None
    terminated: np.ndarray | None = None
    truncated: np.ndarray | None = None
    first: np.ndarray | None = None  # whether frame t starts an episode
    names: tuple[str, ...] = ()  # of the actions' columns
    origins: dict[str, str] = field(default_factory=dict)  # of frames, actions, rewards and ends
    unread: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for name, column in self.columns().items():
            if name != "actions" and column.size != len(column):
                raise InputError(f"{self.path}: {name} has shape {column.shape}, not one a step.")
            column = column.reshape(len(column), -1) if name == "actions" else column.ravel() + 0.0
            if column.dtype.kind == "f" and not (np.abs(column) < 1e38).all():
                raise InputError(f"{self.path}: some {name} are not finite numbers.")
            setattr(self, name, column)

    def columns(self) -> dict[str, np.ndarray]:
        return {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}

    def padded(self, name: str, count: int) -> np.ndarray:
        """A column of numbers, with zeros where it has no rows."""
        column = self.columns().get(name, np.zeros(0))
        return np.pad(column, (0, count - len(column)))


@dataclass
class Recording:
    path: Path
    length: int  # in frames
    frames: Callable[[], Iterator[np.ndarray]]  # (H, W) or (H, W, 3) at any scale, or vectors
    steps: Steps
    split: Split | None = None

    def __post_init__(self) -> None:
        if self.length < 2:
            raise InputError(f"{self.path} has {self.length} frames, and a step takes two.")
        require_rows(self.steps, self.path, self.length)


def require_rows(steps: Steps, path: Path, length: int) -> None:
    for name, column in steps.columns().items():
        if len(column) not in (length - 1, length):
            raise InputError(
                f"Unequal lengths: {path} has {length:,} frames, but {steps.path} has "
                f"{len(column):,} rows of {name}. Give one row for each frame, or for each but "
                "the last."
            )


@dataclass
class Collection:
    """The recordings of one input, and what its form says about them."""

    recordings: list[Recording]
    size: tuple[int, int] | None = None
    context: int | None = None
    recipe: Recipe | None = None  # where the input has spaces. Its actions are numbered already.
    pixel_range: Range | None = None
    splits: np.ndarray | None = None  # of each frame, as in `Episodes.frame_splits`
    skipped: list[Path] = field(default_factory=list)
