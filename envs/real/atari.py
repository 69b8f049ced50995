"""The real twin of an Atari dream."""

from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from eendream.envs.real.foreign import make_game
from eendream.envs.real.twin import Info, Step, Twin
from eendream.errors import InputError
from eendream.recipe import ATARI, Recipe, atari_id
from eendream.spaces import CONTEXT

FIXED = {"frameskip": 1, "repeat_action_probability": 0.0, "obs_type": "grayscale"}


def recipe_for(env_id: str, arguments: dict[str, Any], size: tuple[int, int] | None) -> Recipe:
    names = tuple(_emulator(env_id, arguments).get_action_meanings())
    shape = (1, *(size or (84, 84)))
    return Recipe(atari_id(env_id), ATARI, shape, CONTEXT, names, env_kwargs=arguments)


def _emulator(env_id: str, arguments: dict[str, Any]) -> Any:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    if fixed := [x for x in FIXED if arguments.get(x, FIXED[x]) != FIXED[x]]:
        raise InputError(f"An ALE id has our own {fixed[0]}. For another, give a factory.")
    return make_game(env_id, arguments | FIXED).unwrapped


class AtariEnv(Twin):
    """The emulator, with the spaces, rewards and episode rules of its dream.

    Observation: the last 4 grey frames, `uint8 (4, 84, 84)`, oldest first.
    Actions: the game's minimal set. Reward: the game's points.
    Start: after a lost life, an unseeded `reset()` goes on with the same game. Any other reset
    starts a new game.
    End: a lost life. `info["game_over"]` says whether the game ended with it. With `whole_game`,
    only the last one.
    """

    _between_lives = False

    def __init__(self, *arguments: Any, whole_game: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        EzPickle.__init__(self, *arguments, whole_game=whole_game, **options)
        self.whole_game = whole_game

    def open_game(self) -> gym.Env:
        return gym.wrappers.AtariPreprocessing(
            _emulator(self.recipe.source, self.recipe.env_kwargs),
            noop_max=30 if self.recipe.actions[0] == "NOOP" else 0,
            screen_size=self.recipe.picture_size[::-1],
        )

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        if self._between_lives and seed is None:
            frame = self._stack[-1, 0]
        else:
            frame, info = self.game.reset(seed=seed)
            self._lives = info["lives"]
        self._between_lives = False
        return frame[None], {"lives": self._shown_lives(False)}

    def advance(self, action: np.ndarray) -> Step:
        frame, reward, terminated, truncated, info = self.game.step(int(action))
        life_lost, self._lives = info["lives"] < self._lives, info["lives"]
        game_over, life_lost = bool(terminated or truncated), life_lost and not self.whole_game
        self._between_lives = life_lost and not game_over
        info = {"lives": self._shown_lives(game_over), "game_over": game_over}
        return frame[None], reward, terminated or life_lost, truncated, info

    def _shown_lives(self, game_over: bool) -> int:
        """A whole game counts as its dream does, where a game without lives has one."""
        return max(self._lives, 1) * (not game_over) if self.whole_game else self._lives
