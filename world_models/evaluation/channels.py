"""A model of vectors, value by value and in their own units, beside a linear model."""

from pathlib import Path
from typing import Any

import numpy as np

from eendream.episodes import Episodes, evenly_spaced
from eendream.evaluation.plots import plot_channels
from eendream.models import WorldModel
from eendream.models.rollouts import follow
from eendream.splits import Split

ORDERS, MOST_INPUTS, FIT_STEPS = (2, 4, 8, 16, 32), 1024, 20_000
WARM_UP, DRAWS, SHOWN_CHANNELS = 32, 32, 12


class ARX:
    """The least-squares model of the next vector, from the last `order` and their actions."""

    def __init__(self, data: Episodes, order: int) -> None:
        self.data, self.order = data, order
        positions = evenly_spaced(data.positions("train"), FIT_STEPS)
        inputs = self._inputs(data.past(positions, order).frames, positions)
        self.weights = np.linalg.lstsq(inputs, data.frames(positions + 1))[0]

    def rollouts(self, positions: np.ndarray, steps: int) -> np.ndarray:
        frames = self.data.past(positions, self.order).frames.astype(float)
        for step in range(steps):
            frame = self._inputs(frames[:, step:], positions + step) @ self.weights
            frames = np.concatenate([frames, frame.clip(-1e30, 1e30)[:, None]], axis=1)
        return frames[:, self.order :]

    def _inputs(self, frames: np.ndarray, positions: np.ndarray) -> np.ndarray:
        actions, recipe = self.data.past(positions + 1, self.order).actions, self.data.recipe
        actions = actions if recipe.continuous else np.eye(len(recipe.actions))[actions]
        parts = frames, actions, np.ones(len(frames))
        return np.hstack([x.reshape(len(frames), -1) for x in parts])


def channel_names(data: Episodes) -> list[str]:
    return list(data.recipe.names) or [f"value {x}" for x in range(data.recipe.frame_shape[0])]


def channel_errors(model: WorldModel, data: Episodes, samples: int, steps: int) -> dict[str, Any]:
    """Each value's open-loop RMSE over all `steps`. The dream has z = 0, as ARX has no noise."""
    positions, linear = _starts(data, "test", steps, samples), _best_arx(data, steps)
    guesses = {
        "een": _dreamed(model, data, positions, steps, "zero", 0),
        "linear": linear.rollouts(positions, steps),
        "copy_last": data.frames(positions)[:, None],
    }
    true = data.future(positions, steps).frames
    errors = {name: _rmse(x, true).tolist() for name, x in guesses.items()}
    return {"channels": channel_names(data), "rmse": errors, "linear_order": linear.order}


def draw_channels(path: Path, model: WorldModel, data: Episodes, steps: int, seed: int) -> None:
    """Real and dreamed curves of one test episode, with a band over z."""
    steps = min(steps, _longest(data, "test"))
    start = _starts(data, "test", steps, 1)
    curves = {
        "real": data.future(start, steps).frames,
        "dream, z = 0": _dreamed(model, data, start, steps, "zero", seed),
        "linear": _best_arx(data, steps).rollouts(start, steps),
    }
    errors = {name: _rmse(x, curves["real"]) for name, x in curves.items()}
    titles = [
        f"{name}: RMSE {errors['dream, z = 0'][n]:.3g}, linear {errors['linear'][n]:.3g}"
        for n, name in enumerate(channel_names(data)[:SHOWN_CHANNELS])
    ]
    draws = _dreamed(model, data, start.repeat(DRAWS), steps, "sampled", seed)
    band = np.quantile(draws, [0.05, 0.95], axis=0)
    plot_channels(path, titles, {name: x[0] for name, x in curves.items()}, band)


def _longest(data: Episodes, split: Split) -> int:
    """The most steps that an episode has, after what warm-up it can spare."""
    steps = int(np.bincount(data.episode_of(data.positions(split))).max())
    return steps - min(WARM_UP, steps // 4)


def _starts(data: Episodes, split: Split, steps: int, count: int) -> np.ndarray:
    """With a real past behind them, as far as the episodes allow."""
    positions = data.positions(split, steps)
    ages = positions - data.starts[data.episode_of(positions)]
    return evenly_spaced(positions[ages >= min(WARM_UP, ages.max() // 2)], count)


def _best_arx(data: Episodes, steps: int) -> ARX:
    steps = min(steps, _longest(data, "validation"))
    positions = _starts(data, "validation", steps, 64)
    true, width = data.future(positions, steps).frames, data.recipe.frame_shape[0]
    orders = [x for x in ORDERS if x * (width + len(data.recipe.actions)) <= MOST_INPUTS] or [1]
    spread = true.std((0, 1)) + 1e-12
    models = (ARX(data, order) for order in orders)
    return min(models, key=lambda x: (_rmse(x.rollouts(positions, steps), true) / spread).mean())


def _dreamed(
    model: WorldModel, data: Episodes, positions: np.ndarray, steps: int, mode: str, seed: int
) -> np.ndarray:
    predictions = follow(model, data, positions, steps, mode, np.random.default_rng(seed))
    return np.stack([x.frames[:, 0].cpu().numpy() for x in predictions], axis=1)


def _rmse(guesses: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(guesses - true, dtype=float).mean((0, 1)))
