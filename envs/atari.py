"""The real twin of an Atari dream."""

from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from eendream.envs.base import FrameEnv, Size
from eendream.envs.sources import find_source


class AtariEnv(FrameEnv, EzPickle):
    """The emulator, with the spaces, rewards and episode rules of its dream.

    Observation: the last 4 grey frames, `uint8 (4, 84, 84)`, oldest first.
    Actions: the game's minimal set. Reward: the game's points.
    Start: after a lost life, an unseeded `reset()` goes on with the same game. Any other reset
    starts a new game. The first frame fills the whole observation.
    End: a lost life. `info["game_over"]` says whether the game ended with it.
    """

    def __init__(
        self, source: str, render_mode: str | None = None, render_size: Size | None = None
    ) -> None:
        EzPickle.__init__(self, source, render_mode, render_size)
        super().__init__(find_source(source).recipe, render_mode, render_size)
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        game = gym.make(
            self.recipe.source, frameskip=1, repeat_action_probability=0.0, obs_type="grayscale"
        )
        self._game = gym.wrappers.AtariPreprocessing(game.unwrapped)
        self._between_lives = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if self._between_lives and seed is None:
            frame = self._stack[-1]
        else:
            frame, info = self._game.reset(seed=seed)
            self._lives = info["lives"]
        self._between_lives = False
        self._stack: np.ndarray = np.stack([frame] * self.recipe.context)
        return self._observed(self._stack), {"lives": self._lives}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = int(self.recipe.checked_actions(action))
        frame, reward, terminated, truncated, info = self._game.step(action)
        life_lost, self._lives = info["lives"] < self._lives, info["lives"]
        game_over = bool(terminated or truncated)
        self._between_lives = life_lost and not game_over
        self._stack = np.concatenate([self._stack[1:], frame[None]])
        info = {"lives": self._lives, "game_over": game_over}
        ended = bool(terminated or life_lost)
        return self._observed(self._stack), float(reward), ended, bool(truncated), info

    def close(self) -> None:
        super().close()
        self._game.close()
