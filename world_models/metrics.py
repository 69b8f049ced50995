"""Measures of a model on recorded episodes. None of them knows a game."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from eendream.episodes import Episodes, Split, spread
from eendream.protocol import WorldModel
from eendream.replay import real_state, real_truth
from eendream.unroll import draw_latent, follow

PSNR_CAP = 60.0  # an exact frame would score infinity
BATCH_VALUES = 128 * 84 * 84


def psnr(frames: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """In dB, for each frame of two uint8 arrays (..., C, H, W)."""
    error = np.square((frames.astype(np.float32) - truth) / 255).mean((-3, -2, -1), np.float64)
    return -10 * np.log10(np.maximum(error, 10 ** (-PSNR_CAP / 10)))


def pooled_psnr(frames: np.ndarray, truth: np.ndarray) -> float:
    """Of the error over all frames together, so that good frames cannot hide a bad one."""
    return float(psnr(frames.reshape(1, 1, -1), truth.reshape(1, 1, -1)))


def detection(predicted: np.ndarray, true: np.ndarray) -> dict[str, float | None]:
    """Precision, recall and F1 of boolean events; None where they are undefined."""
    hits, claimed, events = (int(mask.sum()) for mask in (predicted & true, predicted, true))
    return {
        "events": events,
        "precision": hits / claimed if claimed else None,
        "recall": hits / events if events else None,
        "f1": 2 * hits / (claimed + events) if claimed + events else None,
    }


def batches(data: Episodes, positions: np.ndarray, title: str | None) -> Iterator[np.ndarray]:
    size = max(BATCH_VALUES // math.prod(data.recipe.frame_shape), 1)
    for first in tqdm(range(0, len(positions), size), title, disable=title is None, leave=False):
        yield positions[first : first + size]


@torch.no_grad()
def best_of_k(
    model: WorldModel, data: Episodes, samples: int, most_k: int, mode: str, seed: int
) -> dict[str, Any]:
    """PSNR by frame, mean over the predicted frames, best of k draws, mean over test samples."""
    rng = np.random.default_rng(seed)
    positions = spread(data.positions("test", model.predicted), samples)
    ks = sorted({min(2**power, most_k) for power in range(most_k.bit_length() + 1)})
    scores = defaultdict(list)
    for batch in batches(data, positions, "best of k"):
        state, truth = real_state(model, data, batch), real_truth(model, data, batch)
        true = truth.frames.cpu().numpy()
        draws = []
        for draw_mode in ["zero"] + [mode] * most_k:
            latent = draw_latent(model, draw_mode, len(batch), rng)
            frames = model.step(state, truth.actions, latent).frames
            draws.append(psnr(frames.cpu().numpy(), true).mean(1))
        copied = psnr(data.frames(batch)[:, None], true).mean(1)
        scores["een"].append(np.maximum.accumulate(draws[1:])[np.array(ks) - 1])
        scores["deterministic"].append(np.tile(draws[0], (len(ks), 1)))
        scores["copy_last"].append(np.tile(copied, (len(ks), 1)))
    means = {name: np.hstack(parts).mean(1).tolist() for name, parts in scores.items()}
    return {"k": ks, "psnr": means, "samples": len(positions), "latent": mode}


def rollout_errors(
    model: WorldModel,
    data: Episodes,
    split: Split,
    samples: int,
    horizon: int,
    mode: str,
    seed: int,
    title: str | None = None,
) -> dict[str, Any]:
    """By horizon: PSNR, and the mean error on pixels that have really changed since the start."""
    rng = np.random.default_rng(seed)
    positions = spread(data.positions(split, horizon + model.predicted - 1), samples)
    names = ("een", "copy_last")
    decibels, errors = ({name: np.zeros(horizon) for name in names} for _ in range(2))
    changing = np.zeros(horizon)
    for batch in batches(data, positions, title):
        first = data.frames(batch)
        for step, prediction in enumerate(follow(model, data, batch, horizon, mode, rng)):
            true, dreamed = data.frames(batch + step + 1), prediction.frames[:, 0].cpu().numpy()
            changing[step] += np.count_nonzero(true != first)
            for name, frames in zip(names, (dreamed, first), strict=True):
                decibels[name][step] += psnr(frames, true).sum()
                wrong = np.abs(frames.astype(np.int16) - true)
                errors[name][step] += wrong[true != first].sum()
    return {
        "horizon": list(range(1, horizon + 1)),
        "psnr": {name: (decibels[name] / len(positions)).tolist() for name in names},
        "changed_pixel_error": {name: (errors[name] / changing.clip(1)).tolist() for name in names},
        "samples": len(positions),
        "latent": mode,
    }


@torch.no_grad()
def one_step_outcomes(
    model: WorldModel,
    data: Episodes,
    split: Split,
    samples: int,
    mode: str,
    seed: int,
    title: str | None = None,
) -> dict[str, Any]:
    """How well rewards and ends are foreseen from real frames."""
    rng = np.random.default_rng(seed)
    positions = spread(data.positions(split, model.predicted), samples)
    steps = [next(follow(model, data, at, 1, mode, rng)) for at in batches(data, positions, title)]
    rewards = torch.cat([step.rewards for step in steps]).cpu().numpy()
    ends = torch.cat([step.terminated for step in steps]).cpu().numpy()
    true = data.rows[positions + 1]
    return {
        "reward": detection(rewards != 0, true["reward"] != 0),
        "end": detection(ends, true["terminated"]),
        "outcome_samples": len(positions),
    }


@torch.no_grad()
def action_effect(
    model: WorldModel, data: Episodes, split: Split, samples: int, seed: int
) -> dict[str, float]:
    """One-step PSNR at z = 0 with the recorded action, and with another one in its place."""
    rng = np.random.default_rng(seed)
    count = len(data.recipe.actions)
    scores = defaultdict(list)
    for batch in batches(data, spread(data.positions(split, model.predicted), samples), None):
        state, truth = real_state(model, data, batch), real_truth(model, data, batch)
        shift = torch.as_tensor(rng.integers(1, max(count, 2), len(batch))).to(truth.actions)
        for name, actions in (
            ("recorded", truth.actions),
            ("other", (truth.actions + shift) % count),
        ):
            frames = model.step(state, actions, draw_latent(model, "zero", len(batch), rng)).frames
            scores[name].append(psnr(frames.cpu().numpy(), truth.frames.cpu().numpy()).mean(1))
    return {name: float(np.concatenate(parts).mean()) for name, parts in scores.items()}
