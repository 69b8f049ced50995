"""The real twin of an Atari dream."""

import ale_py
import gymnasium as gym
import numpy as np

from eendream.envs.twin import Info, Step, Twin


def open_emulator(env_id: str) -> ale_py.AtariEnv:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    game = gym.make(env_id, frameskip=1, repeat_action_probability=0.0, obs_type="grayscale")
    assert isinstance(game.unwrapped, ale_py.AtariEnv)
    return game.unwrapped


class AtariEnv(Twin):
    """The emulator, with the spaces, rewards and episode rules of its dream.

    Observation: the last 4 grey frames, `uint8 (4, 84, 84)`, oldest first.
    Actions: the game's minimal set. Reward: the game's points.
    Start: after a lost life, an unseeded `reset()` goes on with the same game. Any other reset
    starts a new game.
    End: a lost life. `info["game_over"]` says whether the game ended with it.
    """

    _between_lives = False

    def open_game(self) -> gym.Env:
        return gym.wrappers.AtariPreprocessing(
            open_emulator(self.recipe.source),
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
        return frame[None], {"lives": self._lives}

    def advance(self, action: np.ndarray) -> Step:
        frame, reward, terminated, truncated, info = self.game.step(int(action))
        life_lost, self._lives = info["lives"] < self._lives, info["lives"]
        game_over = bool(terminated or truncated)
        self._between_lives = life_lost and not game_over
        info = {"lives": self._lives, "game_over": game_over}
        return frame[None], reward, terminated or life_lost, truncated, info
