"""How a source's frames and actions are made. Data, models and agents all carry one."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from eendream.errors import InputError, require_range

LONGEST_SIDE, LONGEST_VECTOR, LONGEST_CONTEXT, MOST_ACTIONS = 1024, 4096, 16, 256
NO_ACTIONS = ("NONE",)  # the one action of a plain video
BARS_SIZE = 64, 64  # of the picture of a vector
# The kinds of preprocessing that any environment can get.
ATARI = "AtariPreprocessing, frame skip 4, no sticky actions, one life an episode"
VECTORS, PICTURES, RENDERED = "its own vectors", "its own pictures, resized", "rendered, resized"


@dataclass(frozen=True)
class Recipe:
    source: str
    preprocessing: str
    frame_shape: tuple[int, ...]  # channels, height, width; or the length of a vector
    context: int  # frames in one observation
    actions: tuple[str, ...]  # the names of the choices, or of a continuous action's parts
    channels_last: bool = False  # whether observations are (height, width, channels)
    bounds: tuple[tuple[float, float], ...] | None = None  # of a continuous action's parts
    limits: tuple[tuple[float | None, ...], ...] | None = None  # of a vector's; None is infinite
    whole_actions: bool = False  # whether a continuous action's parts are rounded
    # For the twin: the environment's arguments, and what its space does not tell of its pictures.
    env_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    layout: str | None = None
    pixel_range: tuple[float, float] | None = None
    names: tuple[str, ...] = ()  # of a vector's values
    keys: tuple[tuple[str, tuple[int, ...]], ...] = ()  # and their shapes, if it was a `Dict`

    def __post_init__(self) -> None:
        for name, value in vars(self).items():  # so that it equals what JSON gives back
            object.__setattr__(self, name, as_tuples(value))
        require_range("The context", self.context, 1, LONGEST_CONTEXT)
        require_range("The number of actions", len(self.actions), 1, MOST_ACTIONS)
        if self.vector:
            require_range("A vector's length", self.frame_shape[0], 1, LONGEST_VECTOR)
        elif len(self.frame_shape) != 3 or self.frame_shape[0] not in (1, 3):
            raise InputError(f"Frames must be grey or RGB, not of shape {self.frame_shape}.")
        for side in self.frame_shape[1:]:
            require_range("A frame's side", side, 1, LONGEST_SIDE)
        if self.bounds is not None:
            bounds = np.reshape(self.bounds, (len(self.actions), 2))
            if not (np.isfinite(bounds).all() and (bounds[:, 0] < bounds[:, 1]).all()):
                raise InputError(f"Continuous actions need finite bounds, not {self.bounds}.")

    @property
    def vector(self) -> bool:
        """Whether a frame is a vector of float32, and not a picture of uint8."""
        return len(self.frame_shape) == 1

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float32 if self.vector else np.uint8)

    @property
    def continuous(self) -> bool:
        return self.bounds is not None

    @property
    def action_shape(self) -> tuple[int, ...]:
        return (len(self.actions),) if self.continuous else ()

    @property
    def picture_size(self) -> tuple[int, int]:
        return BARS_SIZE if self.vector else (self.frame_shape[1], self.frame_shape[2])

    def scaled_size(self, scale: float) -> tuple[int, int]:
        return round(scale * self.picture_size[0]), round(scale * self.picture_size[1])

    def observation_space(self) -> spaces.Box:
        shape = self.observation(np.empty((self.context, *self.frame_shape), np.uint8)).shape
        if not self.vector:
            return spaces.Box(0, 255, shape, np.uint8)
        limits = np.array(self.limits or np.full((*shape, 2), None), np.float32)
        low, high = np.where(np.isnan(limits), np.array([-np.inf, np.inf], np.float32), limits).T
        return spaces.Box(low, high, shape, np.float32)

    def action_space(self) -> spaces.Discrete | spaces.Box:
        if self.bounds is None:
            return spaces.Discrete(len(self.actions))
        low, high = np.array(self.bounds, np.float32).T
        return spaces.Box(low, high)

    def observation(self, frames: Any) -> Any:
        """An array or tensor of frames (..., context, C, H, W), as an agent sees them."""
        batch = frames.shape[: -1 - len(self.frame_shape)]
        stack = frames.reshape(*batch, -1, *frames.shape[len(batch) + 2 :])
        return stack.swapaxes(-3, -2).swapaxes(-2, -1) if self.channels_last else stack

    def nested(self, observation: Any) -> Any:
        """Vectors (..., length) as the `Dict` that they were made from. All else stays as it is."""
        if not self.keys:
            return observation
        stops = np.cumsum([math.prod(shape) for _, shape in self.keys]).tolist()
        parts = (observation[..., start:stop] for start, stop in pairwise([0, *stops]))
        pairs = zip(self.keys, parts, strict=True)
        return {key: x.reshape((*x.shape[:-1], *shape)) for (key, shape), x in pairs}

    def nested_space(self) -> spaces.Space:
        flat = self.observation_space()
        if not self.keys:
            return flat
        low, high = self.nested(flat.low), self.nested(flat.high)
        return spaces.Dict({key: spaces.Box(low[key], high[key]) for key in low})

    def flat(self, observation: Any) -> Any:
        """The inverse of `nested`, for one observation."""
        if not (self.keys and isinstance(observation, Mapping)):
            return observation
        return np.hstack([as_array(observation[key]).ravel() for key, _ in self.keys]).astype("f4")

    def frames(self, observation: np.ndarray) -> np.ndarray:
        """The inverse of `observation`."""
        stack = np.moveaxis(observation, -1, -3) if self.channels_last else observation
        batch = stack.shape[: -len(self.frame_shape)]
        return stack.reshape(*batch, self.context, *self.frame_shape)

    def newest_frame(self, observation: np.ndarray) -> np.ndarray:
        return self.frames(observation).take(-1, axis=-1 - len(self.frame_shape))

    def blank_actions(self, *shape: int) -> np.ndarray:
        """Zeros, which stand where no action has led to a frame."""
        return np.zeros((*shape, *self.action_shape), np.float32 if self.continuous else np.int64)

    def random_actions(self, rng: np.random.Generator, *shape: int) -> np.ndarray:
        if self.bounds is None:
            return rng.integers(len(self.actions), size=shape)
        low, high = np.transpose(self.bounds)
        actions = rng.uniform(low, high + self.whole_actions, (*shape, len(low)))
        return (np.floor(actions) if self.whole_actions else actions).astype(np.float32)

    def checked_actions(self, actions: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        """A new array. Continuous actions are clipped to their bounds."""
        array = as_array(actions)
        fits = array.shape == (*shape, *self.action_shape)
        if self.bounds is not None:
            if fits and array.dtype.kind in "iuf" and np.isfinite(array).all():
                array = array.round() if self.whole_actions else array
                return array.clip(*np.transpose(self.bounds)).astype(np.float32)
            wanted = f"finite numbers of shape {(*shape, *self.action_shape)}"
            raise InputError(f"Wrong action {actions!r}: give {wanted}: {', '.join(self.actions)}.")
        if fits and array.dtype.kind in "iu" and ((array >= 0) & (array < len(self.actions))).all():
            return array.astype(np.int64)
        wanted = f"an array of {shape[0]} integers" if shape else "one integer"
        names = ", ".join(f"{number} {name}" for number, name in enumerate(self.actions))
        raise InputError(f"Wrong action {actions!r}: give {wanted} out of {names}.")

    def require_same(self, other: "Recipe", name: str, other_name: str) -> None:
        ours, theirs = asdict(self), asdict(other)
        keys = [key for key in ours if ours[key] != theirs[key]]
        differences = [f"{key} {ours[key]!r} against {theirs[key]!r}" for key in keys]
        if differences:
            raise InputError(f"{name} does not fit {other_name}: {'; '.join(differences)}.")


def atari_id(env_id: str) -> str:
    """A game's older ids differ from its newest only in what `ATARI` sets."""
    return re.sub(r"^([A-Za-z0-9]+?)(NoFrameskip|Deterministic)?-v[04]$", r"ALE/\1-v5", env_id)


def as_array(values: Any) -> np.ndarray:
    """Also of tensors on any device, and of lists of them."""
    if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
        return np.stack([as_array(value) for value in values])
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
