"""Reading actions off z: a few labelled steps and a model without actions label all the rest."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from eendream import storage
from eendream.een.conv import ConvModel
from eendream.episodes import Episodes, spread
from eendream.errors import InputError, require_range
from eendream.models import load_model
from eendream.protocol import WorldModel
from eendream.recipe import NO_ACTIONS
from eendream.shards import Row, write_rows
from eendream.unroll import batches, encoded_latents

MOST_EXAMPLES = 5000
# An action may show a step late, or only beside the step before. Each row weighs those three z.
WINDOWS = (0, 1, 0), (0, 1, 0.5), (0.5, 1, 0.5), (1, 1, 1)
WIDTHS, RIDGES = (0.03, 0.1, 0.3, 1.0, 3.0), (0.01, 0.1, 1.0)


class Labeller:
    """Kernel ridge regression, with the settings whose leave-one-out error is lowest."""

    def __init__(self, latents: np.ndarray, targets: np.ndarray) -> None:
        """`latents` is (N, 3, latent_size), and `targets` (N, outputs)."""
        self.mean, self.examples, lowest = targets.mean(0), latents, np.inf
        unit, targets = (
            1 / (latents.std((0, 1)).clip(1e-6) * latents.shape[2] ** 0.5),
            targets - self.mean,
        )
        for window, width in product(WINDOWS, WIDTHS):
            scale = np.outer(window, unit) / width**0.5
            sizes, axes = np.linalg.eigh(self._kernel(latents, scale))
            for ridge in RIDGES:
                weights = (axes / (sizes + ridge)) @ (axes.T @ targets)
                misses = weights / (np.square(axes) @ (1 / (sizes + ridge)))[:, None]
                if (error := np.square(misses).mean()) < lowest:
                    lowest, self.scale, self.weights = error, scale, weights

    def __call__(self, latents: np.ndarray) -> np.ndarray:
        parts = np.array_split(latents, len(latents) // 4096 + 1)
        return self.mean + np.concatenate(
            [self._kernel(x, self.scale) @ self.weights for x in parts]
        )

    def _kernel(self, latents: np.ndarray, scale: np.ndarray) -> np.ndarray:
        one, other = ((x * scale).reshape(len(x), -1) for x in (latents, self.examples))
        return np.exp(-cdist(one, other, "sqeuclidean") / 2)


def labelled_positions(examples: Episodes, count: int) -> np.ndarray:
    return spread(examples.positions("train"), count)


def label(
    name: str | Path,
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
    model, recipe = load_model(name, device), examples.recipe
    if model.recipe.actions != NO_ACTIONS and (
        not isinstance(model, ConvModel) or model.config.actions
    ):
        raise InputError(
            f"Model {name} is told the actions, so its z lacks them. Use --preset moves."
        )
    if recipe.actions == NO_ACTIONS:
        raise InputError(f"{examples.name} has no actions to learn from. Give --examples.")
    for episodes in data, examples:
        alike = replace(episodes.recipe, actions=model.recipe.actions, bounds=model.recipe.bounds)
        model.recipe.require_same(alike, f"Model {name}", episodes.name)
    known, tests = labelled_positions(examples, count), spread(examples.positions("test"), 20_000)
    given = examples.actions(known + 1)
    labeller = Labeller(
        _latents(model, examples, known),
        given if recipe.continuous else np.eye(len(recipe.actions))[given],
    )

    def actions_at(episodes: Episodes, positions: np.ndarray) -> np.ndarray:
        scores = labeller(_latents(model, episodes, positions))
        return recipe.checked_actions(
            scores if recipe.continuous else scores.argmax(1), (len(scores),)
        )

    def rows() -> Iterator[Row]:
        for numbers in batches(model, np.arange(len(data.rows)), "label"):
            actions = actions_at(data, np.maximum(numbers - 1, 0))
            for frame, action, row in zip(
                data.frames(numbers), actions, data.rows[numbers], strict=True
            ):
                yield frame, None if row["first"] else (action, row["reward"], row["terminated"])

    settings = {"labelled_by": storage.digest(name, "model"), "labelled": len(known)}
    settings |= {"data": data.describe(), "examples": examples.describe()}
    write_rows(out, recipe, settings, data.held_out(np.flatnonzero(data.rows["first"])), rows())
    guessed, true = actions_at(examples, tests), examples.actions(tests + 1)
    if recipe.continuous:
        return {"r2": float(1 - np.square(guessed - true).mean() / true.var(0).mean().clip(1e-12))}
    return {
        "accuracy": float((guessed == true).mean()),
        "commonest": np.bincount(true).max() / len(true),
    }


def _latents(model: WorldModel, data: Episodes, positions: np.ndarray) -> np.ndarray:
    """The z of the step before, at and after each position, or zeros where there is none."""
    around, episodes = positions[:, None] + np.arange(-1, 2), data.episode_of(positions)[:, None]
    inside = (around >= data.starts[episodes]) & (around < data.stops[episodes] - model.predicted)
    latents = np.zeros((*around.shape, model.latent_size))
    if inside.any():
        distinct, which = np.unique(around[inside], return_inverse=True)
        latents[inside] = encoded_latents(model, data, distinct).cpu().numpy()[which]
    return latents
