"""How a source's frames and actions are made. Data, models and agents all carry one."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from eendream.errors import InputError


@dataclass(frozen=True)
class Recipe:
    source: str
    preprocessing: str
    frame_shape: tuple[int, int, int]  # channels, height, width
    context: int  # frames in one observation
    actions: tuple[str, ...]
    channels_last: bool = False  # whether observations are (height, width, channels)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        tuples: dict[str, Any] = {key: tuple(stored[key]) for key in ("frame_shape", "actions")}
        return cls(**stored | tuples)

    def observation_space(self) -> spaces.Box:
        stack = np.empty((self.context, *self.frame_shape), np.uint8)
        return spaces.Box(0, 255, self.observation(stack).shape, np.uint8)

    def action_space(self) -> spaces.Discrete:
        return spaces.Discrete(len(self.actions))

    def observation(self, frames: Any) -> Any:
        """An array or tensor of frames (..., context, C, H, W), as an agent sees them."""
        stack = frames.reshape(*frames.shape[:-4], -1, *frames.shape[-2:])
        return stack.swapaxes(-3, -2).swapaxes(-2, -1) if self.channels_last else stack

    def frames(self, observation: np.ndarray) -> np.ndarray:
        """The inverse of `observation`."""
        stack = np.moveaxis(observation, -1, -3) if self.channels_last else observation
        return stack.reshape(*stack.shape[:-3], self.context, *self.frame_shape)

    def newest_frame(self, observation: np.ndarray) -> np.ndarray:
        return self.frames(observation)[..., -1, :, :, :]

    def scaled_size(self, scale: float) -> tuple[int, int]:
        return round(scale * self.frame_shape[1]), round(scale * self.frame_shape[2])

    def checked_actions(self, actions: Any, shape: tuple[int, ...] = ()) -> np.ndarray:
        array = np.asarray(actions)
        if (
            array.shape != shape
            or array.dtype.kind not in "iu"
            or array.min() < 0
            or array.max() >= len(self.actions)
        ):
            wanted = f"an array of {shape[0]} integers" if shape else "one integer"
            names = ", ".join(f"{number} {name}" for number, name in enumerate(self.actions))
            raise InputError(f"Wrong action {actions!r}: give {wanted} out of {names}.")
        return array.astype(np.int64)

    def require_same(self, other: "Recipe", name: str, other_name: str) -> None:
        ours, theirs = asdict(self), asdict(other)
        differences = [
            f"{key} {ours[key]!r} against {theirs[key]!r}"
            for key in ours
            if ours[key] != theirs[key]
        ]
        if differences:
            raise InputError(f"{name} does not fit {other_name}: {'; '.join(differences)}.")
