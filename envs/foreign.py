"""Any Gymnasium environment, seen through a recipe."""

from typing import Any

import gymnasium as gym
import numpy as np

from eendream import spaces
from eendream.envs.atari import open_emulator
from eendream.envs.sources import ATARI
from eendream.envs.twin import Info, Step, Twin
from eendream.errors import InputError
from eendream.pictures import frame_shape_for, to_frame
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.spaces import CONTEXT, PICTURES, RENDERED, VECTORS


def recipe_for(
    env_id: str, size: tuple[int, int] | None = None, grey: bool = False, pixels: bool = False
) -> Recipe:
    """Its observations where they are pictures or vectors, and else its rendering.

    With a (height, width), `grey` or `pixels`, vectors are passed over.
    """
    if str(gym.spec(env_id).entry_point).startswith("ale_py"):
        names = tuple(open_emulator(env_id).get_action_meanings())
        return Recipe(env_id, ATARI, (1, *(size or (84, 84))), CONTEXT, names)
    with _open(env_id) as game:
        space, actions = game.observation_space, game.action_space
        if spaces.holds_pictures(space):
            made, picture = PICTURES, spaces.picture_in(space, game.reset(seed=0)[0])
        elif isinstance(space, gym.spaces.Box) and not (size or grey or pixels):
            return spaces.with_actions(spaces.vector_recipe(env_id, space), actions)
        elif "rgb_array" in game.metadata.get("render_modes", ()):
            with _open(env_id, render_mode="rgb_array") as drawn:
                drawn.reset(seed=0)
                made, picture = RENDERED, np.asarray(drawn.render())
        else:
            raise InputError(f"{env_id} has neither image observations nor rgb_array rendering.")
    shape = frame_shape_for(picture, size, grey)
    return spaces.with_actions(Recipe(env_id, made, shape, CONTEXT, NO_ACTIONS), actions)


class ForeignEnv(Twin):
    """The twin of a dream of any environment. Its rewards and ends are that environment's."""

    def open_game(self) -> gym.Env:
        if self.recipe.preprocessing == RENDERED:
            return _open(self.recipe.source, render_mode="rgb_array")
        return _open(self.recipe.source)

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        observation, info = self.game.reset(seed=seed)
        return self._frame_of(observation), info

    def advance(self, action: np.ndarray) -> Step:
        taken = spaces.native_action(action, self.game.action_space)
        observation, reward, terminated, truncated, info = self.game.step(taken)
        return self._frame_of(observation), reward, terminated, truncated, info

    def close(self) -> None:
        super().close()
        self.game.close()

    def _frame_of(self, observation: Any) -> np.ndarray:
        if self.recipe.preprocessing == VECTORS:
            return np.array(observation, np.float32).ravel()
        if self.recipe.preprocessing == PICTURES:
            picture = spaces.picture_in(self.game.observation_space, observation)
        else:
            picture = spaces.as_picture(np.asarray(self.game.render()), 0, 255)
        return to_frame(picture, self.recipe.frame_shape)


def _open(env_id: str, **options: Any) -> gym.Env:
    try:
        return gym.make(env_id, **options)
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"Cannot make {env_id}: {error}") from error
