"""Any Gymnasium environment, seen through a recipe."""

import math
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from eendream.envs.atari import open_emulator
from eendream.envs.sources import ATARI
from eendream.envs.twin import Info, Step, Twin
from eendream.errors import InputError, require_range
from eendream.pictures import fitting_size, to_frame
from eendream.recipe import MOST_ACTIONS, Recipe

VECTORS, PICTURES, RENDERED = "its own vectors", "its own pictures, resized", "rendered, resized"
CONTEXT = 4


def recipe_for(
    env_id: str, size: tuple[int, int] | None = None, grey: bool = False, pixels: bool = False
) -> Recipe:
    """Its observations where they are pictures or vectors, and else its rendering.

    With a (height, width), `grey` or `pixels`, vectors are passed over.
    """
    if str(gym.spec(env_id).entry_point).startswith("ale_py"):
        names = tuple(open_emulator(env_id).get_action_meanings())
        return Recipe(env_id, ATARI, (1, *(size or (84, 84))), CONTEXT, names)
    with _open(env_id, None) as game:
        space = game.observation_space
        made, picture = RENDERED, None
        if _is_picture(space):
            made, picture = PICTURES, _as_picture(game.reset(seed=0)[0], space)
        elif isinstance(space, spaces.Box) and not (size or grey or pixels):
            limits = np.stack([space.low.ravel(), space.high.ravel()], 1).astype(np.float32)
            finite = tuple(map(tuple, np.where(np.isinf(limits), None, limits).tolist()))  # type: ignore[call-overload]
            recipe = Recipe(env_id, VECTORS, (len(limits),), 1, ("",), limits=finite)
            return _with_actions(recipe, game.action_space)
        if picture is None:
            if "rgb_array" not in game.metadata.get("render_modes", ()):
                raise InputError(
                    f"{env_id} has neither image observations nor rgb_array rendering."
                )
            with _open(env_id, "rgb_array") as drawn:
                drawn.reset(seed=0)
                picture = np.asarray(drawn.render())
        channels = 1 if grey or picture.ndim == 2 else 3
        shape = channels, *(size or fitting_size(*picture.shape[:2]))
        return _with_actions(Recipe(env_id, made, shape, CONTEXT, ("",)), game.action_space)


class ForeignEnv(Twin):
    """The twin of a dream of any environment. Its rewards and ends are that environment's."""

    def open_game(self) -> gym.Env:
        rendered = self.recipe.preprocessing == RENDERED
        return _open(self.recipe.source, "rgb_array" if rendered else None)

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        observation, info = self.game.reset(seed=seed)
        return self._frame_of(observation), info

    def advance(self, action: np.ndarray) -> Step:
        observation, *outcome = self.game.step(_native(action, self.game.action_space))
        return self._frame_of(observation), *outcome

    def close(self) -> None:
        super().close()
        self.game.close()

    def _frame_of(self, observation: Any) -> np.ndarray:
        if self.recipe.preprocessing == VECTORS:
            return np.array(observation, np.float32).ravel()
        if self.recipe.preprocessing == PICTURES:
            picture = _as_picture(observation, self.game.observation_space)
        else:
            picture = np.asarray(self.game.render(), np.uint8)[..., :3]
        return to_frame(picture, self.recipe.frame_shape)


def _open(env_id: str, render_mode: str | None) -> gym.Env:
    try:
        return gym.make(env_id, **{"render_mode": render_mode} if render_mode else {})  # type: ignore[arg-type]
    except (gym.error.Error, ImportError) as error:
        raise InputError(f"Cannot make {env_id}: {error}") from error


def _is_picture(space: gym.Space) -> bool:
    if not isinstance(space, spaces.Box) or not space.is_bounded() or len(space.shape) < 2:
        return False
    *_, channels, height, width = sorted((1, *space.shape))
    return len(space.shape) <= 3 and channels in (1, 3, 4) and min(height, width) > 4


def _as_picture(observation: Any, space: Any) -> np.ndarray:
    """uint8 (H, W) or (H, W, 3), whichever way its axes lie and whatever its range."""
    low, high = float(space.low.min()), float(space.high.max())
    picture = np.asarray(observation)
    if picture.dtype != np.uint8 or (low, high) != (0, 255):
        picture = (255 * (picture - low) / (high - low)).round().clip(0, 255).astype(np.uint8)
    if picture.ndim == 3 and picture.shape[0] < picture.shape[2]:
        picture = np.moveaxis(picture, 0, 2) if picture.shape[0] <= 4 else picture
    if picture.ndim == 3:
        picture = picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]
    return picture


def _with_actions(recipe: Recipe, space: gym.Space) -> Recipe:
    if isinstance(space, spaces.Box):
        bounds = np.stack([space.low.ravel(), space.high.ravel()], 1).astype(np.float32).tolist()
        names = tuple(f"PART{number}" for number in range(len(bounds)))
        return replace(recipe, actions=names, bounds=tuple(map(tuple, bounds)))
    count = math.prod(_choices(space).ravel().tolist())
    require_range("The number of actions", count, 1, MOST_ACTIONS)
    return replace(recipe, actions=tuple(f"ACTION{number}" for number in range(count)))


def _choices(space: gym.Space) -> np.ndarray:
    """How many values each part of a discrete action has. We number their combinations."""
    match space:
        case spaces.Discrete():
            return np.array(space.n)
        case spaces.MultiDiscrete():
            return space.nvec
        case spaces.MultiBinary():
            return np.full(space.shape, 2)
    raise InputError(f"Actions must be discrete or a Box, not {space}.")


def _native(action: np.ndarray, space: Any) -> Any:
    if isinstance(space, spaces.Box):
        return action.reshape(space.shape).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return int(action + space.start)
    parts = np.reshape(np.unravel_index(action, _choices(space).ravel()), space.shape)
    return (parts + getattr(space, "start", 0)).astype(space.dtype)
