"""What the real twins of dreams share: a simulator's frames, stacked by a recipe."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from eendream.envs.base import FrameEnv, Size
from eendream.envs.sources import SOURCES
from eendream.evaluation.pictures import to_frame
from eendream.recipe import Recipe

Info = dict[str, Any]
Step = tuple[np.ndarray, float, bool, bool, Info]


class Twin(FrameEnv, EzPickle):
    """An episode's first frame fills the whole observation. Subclasses run the simulator."""

    game: Any

    def __init__(
        self, source: str | Recipe, render_mode: str | None = None, render_size: Size | None = None
    ) -> None:
        EzPickle.__init__(self, source, render_mode, render_size)
        recipe = SOURCES[source].recipe if isinstance(source, str) else source
        super().__init__(recipe, render_mode, render_size)
        self.game = self.open_game()

    def open_game(self) -> gym.Env:
        raise NotImplementedError

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        """Reset the game, and return its frame."""
        raise NotImplementedError

    def advance(self, action: np.ndarray) -> Step:
        """Step the game, and return one frame in place of the observation."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        frame, info = self.begin(seed)
        self._stack: np.ndarray = np.stack([frame] * self.recipe.context)
        return self._observed(self.recipe.observation(self._stack)), info

    def step(self, action: Any) -> Step:
        action = self.recipe.checked_actions(action)
        frame, reward, terminated, truncated, info = self.advance(action)
        self._stack = np.concatenate([self._stack[1:], frame[None]])
        observation = self._observed(self.recipe.observation(self._stack))
        return observation, float(reward), bool(terminated), bool(truncated), info


def frame_of(surface: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A pygame surface as a frame. Its `surfarray` would take longer than a simulator's step."""
    import pygame

    pixels = np.frombuffer(pygame.image.tobytes(surface, "RGB"), np.uint8)
    return to_frame(pixels.reshape(surface.height, surface.width, 3), shape)
