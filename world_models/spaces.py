"""Between Gymnasium's spaces and our recipes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from eendream.errors import InputError, require_range
from eendream.recipe import MOST_ACTIONS, NO_ACTIONS, Recipe

# The preprocessing of recipes that were made from spaces.
VECTORS, PICTURES, RENDERED = "its own vectors", "its own pictures, resized", "rendered, resized"
CONTEXT = 4


def vector_recipe(source: str, space: spaces.Box) -> Recipe:
    limits = tuple(tuple(None if math.isinf(x) else x for x in pair) for pair in _ranges(space))
    return Recipe(source, VECTORS, (len(limits),), 1, NO_ACTIONS, limits=limits)


def with_actions(recipe: Recipe, space: Space) -> Recipe:
    if isinstance(space, spaces.Box):
        bounds = _ranges(space)
        return replace(recipe, actions=numbered_names("PART", len(bounds)), bounds=bounds)
    count = math.prod(_choices(space).ravel().tolist())
    return replace(recipe, actions=numbered_names("ACTION", count))


def numbered_names(word: str, count: int) -> tuple[str, ...]:
    require_range("The number of actions", count, 1, MOST_ACTIONS)
    return tuple(f"{word}{number}" for number in range(count))


def native_action(action: np.ndarray, space: Any) -> Any:
    """One of our actions, as an environment with this space takes it."""
    if isinstance(space, spaces.Box):
        return action.reshape(space.shape).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return int(action + space.start)
    parts = np.reshape(np.unravel_index(action, _choices(space).ravel()), space.shape)
    return (parts + getattr(space, "start", 0)).astype(space.dtype)


def our_actions(actions: np.ndarray, space: Any) -> np.ndarray:
    """The inverse of `native_action`, for a whole episode."""
    if isinstance(space, spaces.Box):
        return actions.reshape(len(actions), -1)
    parts = (actions - getattr(space, "start", 0)).reshape(len(actions), -1).astype(np.int64)
    return np.asarray(np.ravel_multi_index(tuple(parts.T), _choices(space).ravel()))


def holds_pictures(space: Space) -> bool:
    return isinstance(space, spaces.Box) and space.is_bounded() and is_picture(space.shape)


def is_picture(shape: tuple[int, ...]) -> bool:
    """Whether this is (H, W), or has 1, 3 or 4 channels before or after them."""
    sides = [side for side in shape if side > 4]
    layouts = [tuple(sides), *(x for c in (1, 3, 4) for x in ((*sides, c), (c, *sides)))]
    return len(sides) == 2 and shape in layouts


def as_picture(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """uint8 (H, W) or (H, W, 3), from values in this range and a shape that `is_picture`."""
    if values.dtype != np.uint8 or (low, high) != (0, 255):
        values = ((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)
    if values.ndim == 2:
        return values
    values = np.moveaxis(values, 0, 2) if len(values) <= 4 else values
    return values[..., 0] if values.shape[2] == 1 else values[..., :3]


def picture_in(space: Any, observation: Any) -> np.ndarray:
    return as_picture(np.asarray(observation), float(space.low.min()), float(space.high.max()))


def _ranges(space: spaces.Box) -> tuple[tuple[float, float], ...]:
    low, high = (x.astype(np.float32).ravel().tolist() for x in (space.low, space.high))
    return tuple(zip(low, high, strict=True))


def _choices(space: Space) -> np.ndarray:
    """How many values each part of a discrete action has. We number their combinations."""
    match space:
        case spaces.Discrete():
            return np.array(space.n)
        case spaces.MultiDiscrete():
            return space.nvec
        case spaces.MultiBinary():
            return np.full(space.shape, 2)
    raise InputError(f"Actions must be discrete or a Box, not {space}.")
