"""Giving a video actions, read off the z of a model that was trained without any."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster.vq import vq

from eendream.episodes import Episodes, evenly_spaced
from eendream.errors import InputError, require_range
from eendream.latent_actions.labeller import Labeller
from eendream.latent_actions.moves import Moves
from eendream.models import WorldModel, open_model
from eendream.models.rollouts import batches, encoded_latents
from eendream.models.stored import ModelLike, model_digest, model_name
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.shards import Row, write_rows

MOST_EXAMPLES, MOST_TESTS = 5000, 10_000


def labelled_positions(examples: Episodes, count: int) -> np.ndarray:
    return evenly_spaced(examples.positions("train"), count)


def label(
    name: ModelLike,
    data: Episodes,
    examples: Episodes,
    count: int,
    out: Path,
    device: str = "auto",
) -> dict[str, float]:
    """Write `data` to `out` with the actions that `count` steps of `examples` teach.

    Returns how well that does on the test episodes of `examples`.
    """
    require_range("labelled", count, 2, MOST_EXAMPLES)
    model, recipe = _open(name, device, data, examples), examples.recipe
    if recipe.actions == NO_ACTIONS:
        raise InputError(f"{examples.name} has no actions. Give --examples, or --moves.")
    known = labelled_positions(examples, count)
    tests = evenly_spaced(examples.positions("test"), MOST_TESTS)
    given = examples.actions(known + 1)
    targets = given if recipe.continuous else np.eye(len(recipe.actions))[given]
    labeller = Labeller(_latents(model, examples, known), targets)

    def choose(latents: np.ndarray) -> np.ndarray:
        scores = labeller(latents)
        best = scores if recipe.continuous else scores.argmax(1)
        return recipe.checked_actions(best, (len(scores),))

    settings = {"model": model_digest(name), "labelled": len(known)}
    _write(model, data, choose, recipe, settings | {"examples": examples.describe()}, out)
    guessed, true = choose(_latents(model, examples, tests)), examples.actions(tests + 1)
    if recipe.continuous:
        return {"r2": float(1 - np.square(guessed - true).mean() / true.var(0).mean().clip(1e-12))}
    commonest = np.bincount(true).max() / len(true)
    return {"accuracy": float((guessed == true).mean()), "commonest": commonest}


def label_moves(
    name: ModelLike, data: Episodes, count: int, out: Path, device: str = "auto"
) -> None:
    """Write `data` to `out` with the nearest of `count` clusters of z as each step's action."""
    moves = Moves(model := _open(name, device, data), count)
    settings = {"model": model_digest(name), "moves": count}
    _write(model, data, lambda z: vq(z[:, 1], moves.latents)[0], moves.recipe, settings, out)


def _open(name: ModelLike, device: str, *data: Episodes) -> WorldModel:
    model = open_model(name, device)
    if not model.latent_size:
        raise InputError(f"{model_name(name)} has no z. Train one with `train een --preset moves`.")
    if model.recipe.actions != NO_ACTIONS and model.uses_actions:
        raise InputError(
            f"{model_name(name)} is told the actions, so its z lacks them. Use --preset moves."
        )
    for episodes in data:
        actions = {x: getattr(model.recipe, x) for x in ("actions", "bounds", "whole_actions")}
        alike = replace(episodes.recipe, **actions)
        model.recipe.require_same(alike, model_name(name), episodes.name)
    return model


def _write(
    model: WorldModel,
    data: Episodes,
    choose: Callable[[np.ndarray], np.ndarray],
    recipe: Recipe,
    settings: dict[str, Any],
    out: Path,
) -> None:
    def rows() -> Iterator[Row]:
        for numbers in batches(model, np.arange(len(data.rows))):
            actions = choose(_latents(model, data, np.maximum(numbers - 1, 0)))
            frames = data.frames(numbers)
            for frame, action, row in zip(frames, actions, data.rows[numbers], strict=True):
                yield frame, None if row["first"] else (action, row["reward"], row["terminated"])

    write_rows(out, recipe, settings | {"data": data.describe()}, rows(), data.frame_splits.copy)


def _latents(model: WorldModel, data: Episodes, positions: np.ndarray) -> np.ndarray:
    """The z of the step before, at and after each position, or zeros where there is none."""
    around, episodes = positions[:, None] + np.arange(-1, 2), data.episode_of(positions)[:, None]
    inside = (around >= data.starts[episodes]) & (around < data.stops[episodes] - model.predicted)
    latents = np.zeros((*around.shape, model.latent_size), np.float32)
    if inside.any():
        distinct, which = np.unique(around[inside], return_inverse=True)
        latents[inside] = encoded_latents(model, data, distinct).cpu().numpy()[which]
    return latents
