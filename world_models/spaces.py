"""Between Gymnasium's spaces and our recipes."""

import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from eendream import layouts
from eendream.errors import InputError, require_range
from eendream.evaluation.pictures import frame_shape_for
from eendream.layouts import Range
from eendream.recipe import MOST_ACTIONS, NO_ACTIONS, PICTURES, VECTORS, Recipe

CONTEXT = 4


def recipe_from(
    source: str, space: spaces.Box, samples: np.ndarray, layout: str | None, levels: Range | None
) -> tuple[Recipe, str, Range | None]:
    """A recipe without actions for these consecutive observations, their layout and their range.

    The user may have told the last two.
    """
    layout = layouts.find_layout(samples, layout, space)
    if layout == layouts.VECTOR:
        limits = tuple(tuple(None if math.isinf(x) else x for x in xs) for xs in _ranges(space))
        return Recipe(source, VECTORS, (len(limits),), 1, NO_ACTIONS, limits=limits), layout, None
    pictures = [layouts.picture_in(sample, layout) for sample in samples]
    bounds = layouts.bounds_of(space)
    levels = layouts.checked_range(levels) or layouts.find_range(pictures, bounds)
    recipe = Recipe(
        *(source, PICTURES, frame_shape_for(pictures[0]), CONTEXT, NO_ACTIONS),
        layout=None if layout == layouts.plain_layout(space.shape) else layout,
        pixel_range=None if levels == bounds else levels,
    )
    return recipe, layout, levels


def dict_recipe(source: str, space: Space) -> Recipe | None:
    """For a `Dict` that has vectors: those, as one. `unread_keys` names its other parts."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    boxes = {key: x for key, x in parts.items() if isinstance(x, spaces.Box) and len(x.shape) < 2}
    if not boxes:
        return None
    whole: Any = spaces.flatten_space(spaces.Tuple(boxes.values()))
    recipe, _, _ = recipe_from(source, whole, np.zeros((1, *whole.shape)), layouts.VECTOR, None)
    sizes = {key: box.low.size for key, box in boxes.items()}
    names = [x if sizes[x] == 1 else f"{x}[{n}]" for x in sizes for n in range(sizes[x])]
    return replace(recipe, names=tuple(names), keys=tuple((x, boxes[x].shape) for x in boxes))


def unread_keys(recipe: Recipe, space: Any) -> list[str]:
    return [f"observation {key!r}" for key in space.spaces if key not in dict(recipe.keys)]


def own_arguments(arguments: dict[str, Any], usual: dict[str, Any]) -> dict[str, Any] | None:
    """Those of an environment that differ from its id's, as JSON, or None if that cannot be."""

    def plain(values: dict[str, Any], **options: Any) -> dict[str, Any]:
        text = json.dumps(values, **options)
        return json.loads(text.replace(json.dumps(f"{Path.home()}{os.sep}")[:-1], '"~/'))

    try:
        ours, theirs = plain(arguments), plain(usual, default=str)
    except TypeError:
        return None
    return {x: ours[x] for x in ours if x != "render_mode" and (x, ours[x]) not in theirs.items()}


def frame_in(observation: np.ndarray, space: Any, recipe: Recipe) -> np.ndarray:
    """A vector, or an 8-bit picture (H, W) or (H, W, 3), as `recipe_from` has decided."""
    if recipe.vector:
        return np.array(observation, np.float32).ravel()
    levels = recipe.pixel_range or (float(space.low.min()), float(space.high.max()))
    layout = recipe.layout or layouts.plain_layout(space.shape) or "hw"
    return layouts.to_bytes(layouts.picture_in(observation, layout), levels)


def with_actions(recipe: Recipe, space: Space) -> Recipe:
    if isinstance(space, spaces.Box):
        bounds, whole = _ranges(space), np.dtype(space.dtype).kind != "f"
        names = numbered_names("PART", len(bounds))
        return replace(recipe, actions=names, bounds=bounds, whole_actions=whole)
    count = math.prod(_choices(space).ravel().tolist())
    return replace(recipe, actions=numbered_names("ACTION", count))


def numbered_names(word: str, count: int) -> tuple[str, ...]:
    require_range("The number of actions", count, 1, MOST_ACTIONS)
    return tuple(f"{word}{number}" for number in range(count))


def native_action(action: np.ndarray, space: Any) -> Any:
    """One of our actions, as an environment with this space takes it."""
    if isinstance(space, spaces.Box):
        whole = np.dtype(space.dtype).kind != "f"
        return (action.round() if whole else action).reshape(space.shape).astype(space.dtype)
    if isinstance(space, spaces.Discrete):
        return int(action + space.start)
    parts = np.reshape(np.unravel_index(action, _choices(space).ravel()), space.shape)
    return (parts + getattr(space, "start", 0)).astype(space.dtype)


def our_actions(actions: np.ndarray, space: Any) -> np.ndarray:
    """The inverse of `native_action`, for a whole episode."""
    if isinstance(space, spaces.Box):
        return actions.reshape(len(actions), -1)
    sizes, parts = _choices(space).ravel(), actions.reshape(len(actions), -1)
    parts = parts - np.ravel(getattr(space, "start", 0))
    if parts.shape[1] != len(sizes) or ((parts % 1 != 0) | (parts < 0) | (parts >= sizes)).any():
        raise InputError(f"Some of the actions {actions.tolist()!s:.80} are not in {space}.")
    return np.asarray(np.ravel_multi_index(tuple(parts.astype(np.int64).T), sizes))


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
