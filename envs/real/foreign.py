"""Any Gymnasium environment, seen through a recipe."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

from eendream import layouts, spaces
from eendream.envs.real.twin import Info, Step, Twin
from eendream.errors import InputError
from eendream.evaluation.pictures import frame_shape_for, to_frame
from eendream.recipe import NO_ACTIONS, RENDERED, Recipe, as_array
from eendream.spaces import CONTEXT

SAMPLE_STEPS, SAMPLE_CHANGES = 64, 6  # of random play, which show what observations are


def recipe_for(
    name: str,
    open_game: Callable[..., gym.Env],
    size: tuple[int, int] | None = None,
    grey: bool = False,
    pixels: bool = False,
    layout: str | None = None,
    pixel_range: layouts.Range | None = None,
) -> Recipe:
    """Its observations where they are pictures or vectors, and else its rendering.

    With a (height, width), `grey` or `pixels`, vectors are passed over.
    """
    with open_game() as game:
        space, actions, recipe = game.observation_space, game.action_space, None
        if not (layout or pixel_range):
            recipe = spaces.dict_recipe(name, space)
        renders = "rgb_array" in game.metadata.get("render_modes", ())
        if isinstance(space, gym.spaces.Box):
            samples = _samples(game)
            try:
                recipe, found, _ = spaces.recipe_from(name, space, samples, layout, pixel_range)
            except InputError as error:
                if len(space.shape) < 4 or layout or pixel_range or not renders:
                    raise InputError(f"{name}: {error}") from error
    if recipe is not None and not recipe.vector:
        picture = layouts.picture_in(samples[0], found)
        recipe = replace(recipe, frame_shape=frame_shape_for(picture, size, grey))
    elif recipe is None or size or grey or pixels:
        if not renders:
            raise InputError(f"{name} has neither image observations nor rgb_array rendering.")
        with open_game(render_mode="rgb_array") as drawn:
            if drawn.render_mode != "rgb_array":
                raise InputError(
                    f"{name} must be recorded by its rendering: give it render_mode='rgb_array'."
                )
            _reset(drawn, 0)
            picture = _rendering(drawn)
        levels = layouts.checked_range(pixel_range) or layouts.find_range([picture], (0, 255))
        recipe = Recipe(name, RENDERED, frame_shape_for(picture, size, grey), CONTEXT, NO_ACTIONS)
        recipe = replace(recipe, pixel_range=None if levels == (0, 255) else levels)
    return spaces.with_actions(recipe, actions)


class ForeignEnv(Twin):
    """The twin of a dream of any environment. Its rewards and ends are that environment's."""

    native: Any  # the newest observation, as the environment gave it

    def __init__(
        self, recipe: Recipe, factory: Callable[[], gym.Env] | None = None, **rendering: Any
    ) -> None:
        self.factory = factory
        super().__init__(recipe, **rendering)
        EzPickle.__init__(self, recipe, factory, **rendering)

    def open_game(self) -> gym.Env:
        if self.factory is not None:
            return self.factory()
        drawn = {"render_mode": "rgb_array"} if self.recipe.preprocessing == RENDERED else {}
        return make_game(self.recipe.source, self.recipe.env_kwargs, **drawn)

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        observation, info = _reset(self.game, seed)
        return self._frame_of(observation), info

    def advance(self, action: np.ndarray) -> Step:
        taken = spaces.native_action(action, self.game.action_space)
        observation, reward, terminated, truncated, info = _step(self.game, taken)
        return self._frame_of(observation), reward, terminated, truncated, info

    def origins(self) -> dict[str, str]:
        space, recipe = self.game.observation_space, self.recipe
        if recipe.preprocessing == RENDERED:
            return {"frames": "its rendering", "unread": f"its observations, {space}"[:200]}
        if recipe.keys:
            origins = {"frames": f"its observations {', '.join(dict(recipe.keys))}"}
            left = ", ".join(spaces.unread_keys(recipe, space))
            return origins | ({"unread": left} if left else {})
        plain = layouts.plain_layout(space.shape) or ""
        layout = layouts.VECTOR if recipe.vector else recipe.layout or plain
        unread = dict(zip(["unread"], layouts.unread_part(space.shape, layout), strict=False))
        return {"frames": f"its observations, as {layouts.described(layout)}"} | unread

    def close(self) -> None:
        super().close()
        self.game.close()

    def _frame_of(self, observation: Any) -> np.ndarray:
        recipe, space, self.native = self.recipe, self.game.observation_space, observation
        if recipe.preprocessing == RENDERED:
            frame = layouts.to_bytes(_rendering(self.game), recipe.pixel_range or (0, 255))
        elif recipe.keys:
            frame = recipe.flat(observation)
        else:
            frame = spaces.frame_in(_fitting(observation, space), space, recipe)
        return frame if recipe.vector else to_frame(frame, recipe.frame_shape)


def make_game(env_id: str, arguments: dict[str, Any], **options: Any) -> gym.Env:
    """Gymnasium's own checks raise bare assertions, so ours below take their place."""
    options |= {x: os.path.expanduser(v) if isinstance(v, str) else v for x, v in arguments.items()}
    try:
        return gym.make(env_id, disable_env_checker=True, **options)
    except (gym.error.Error, ImportError, TypeError) as error:
        raise InputError(f"Cannot make {env_id}: {error}") from error


def _reset(game: gym.Env, seed: int | None) -> tuple[Any, Info]:
    result: Any = game.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise InputError(f"The reset() of {game.unwrapped} must return (observation, info).")
    return result[0], result[1]


def _step(game: gym.Env, action: Any) -> Step:
    wanted = "(observation, reward, terminated, truncated, info), with one number as the reward"
    try:
        observation, *outcomes, info = game.step(action)
        reward, terminated, truncated = (as_array(x).astype(float).item() for x in outcomes)
    except ValueError as error:
        if not re.search("values to unpack|size 1", str(error)):
            raise
        raise InputError(f"The step() of {game.unwrapped} must return {wanted}.") from error
    return observation, reward, bool(terminated), bool(truncated), info


def _fitting(observation: Any, space: Any) -> np.ndarray:
    values = as_array(observation)
    if values.squeeze().shape != tuple(side for side in space.shape if side != 1):
        raise InputError(f"An observation has shape {values.shape}, but its space is {space}.")
    return values.reshape(space.shape)


def _rendering(game: gym.Env) -> np.ndarray:
    picture = as_array(game.render())
    if (layout := layouts.plain_layout(picture.shape)) is None:
        raise InputError(f"The render() of {game.unwrapped} gives no picture: {picture.shape}.")
    return layouts.picture_in(picture, layout)


def _samples(game: gym.Env) -> np.ndarray:
    """Consecutive observations. A vector needs none, so its environment is not touched."""
    space: Any = game.observation_space
    if len(space.shape) < 2:
        return np.zeros((1, *space.shape))
    game.action_space.seed(0)
    seen, changes, ended = [_fitting(_reset(game, 0)[0], space).copy()], 0, False
    while len(seen) <= SAMPLE_STEPS and changes < SAMPLE_CHANGES:
        result = (*_reset(game, None), 0, 0) if ended else _step(game, game.action_space.sample())
        seen.append(_fitting(result[0], space).copy())
        changes, ended = changes + (seen[-1] != seen[-2]).any(), bool(result[2] or result[3])
    return np.stack(seen)
