"""The training episodes of a data set, in the form that the crane's training needs."""

import math
from dataclasses import dataclass

import numpy as np

from eendream.episodes import Episodes
from eendream.errors import InputError

MOST_BYTES = 2**31


@dataclass(frozen=True)
class Walk:
    pictures: np.ndarray  # uint8 (pictures, H * W, C)
    shown: np.ndarray  # which picture each frame is, (frames,)
    moves: np.ndarray  # rows of (picture, action, next picture)
    first_actions: np.ndarray  # those of the first episode


def read_walk(data: Episodes, merge_equal: bool) -> Walk:
    """With `merge_equal`, frames that are the same to the bit count as one picture."""
    if data.recipe.context != 1 or data.recipe.vector or data.recipe.continuous:
        raise InputError(
            f"The crane model needs discrete actions, and a state that shows in one picture. "
            f"For {data.name}, try `train een`."
        )
    positions = data.positions("train")
    numbers = np.union1d(positions, positions + 1)
    if len(numbers) * math.prod(data.recipe.frame_shape) > MOST_BYTES:
        raise InputError(f"{data.folder} has more training frames than the limit of 2 GiB.")
    frames = np.moveaxis(data.frames(numbers), 1, -1)
    frames = frames.reshape(len(numbers), -1, frames.shape[-1])
    shown = np.arange(len(numbers))
    if merge_equal:
        seen: dict[bytes, int] = {}
        shown = np.array([seen.setdefault(frame.tobytes(), len(seen)) for frame in frames])
        frames = frames[np.unique(shown, return_index=True)[1]]
    before = np.searchsorted(numbers, positions)
    actions = data.actions(positions + 1)
    moves = np.stack([shown[before], actions, shown[before + 1]], axis=1)
    first = data.episode_of(positions) == data.episode_of(positions[0])
    return Walk(np.ascontiguousarray(frames), shown, moves, actions[first])
