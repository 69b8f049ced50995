"""Measures of a model on recorded episodes. None of them knows a game."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eendream.een.heads import MOST_EXACT_REWARDS
from eendream.episodes import Episodes, evenly_spaced
from eendream.models.protocol import WorldModel
from eendream.models.rollouts import batches, draw_latent, follow, on_device, real_batch, real_state
from eendream.splits import Split

PSNR_CAP = 60.0  # an exact frame would score infinity


def psnr(frames: np.ndarray | Tensor, truth: np.ndarray | Tensor) -> np.ndarray:
    """In dB, for each frame of two arrays or tensors (..., C, H, W) with values from 0 to 255."""
    gaps = (_floats(frames) - _floats(truth)) / 255
    error = gaps.square().mean((-3, -2, -1)).double().cpu().numpy()
    return -10 * np.log10(np.maximum(error, 10 ** (-PSNR_CAP / 10)))


def _floats(values: np.ndarray | Tensor) -> Tensor:
    return values.float() if isinstance(values, Tensor) else torch.tensor(values.astype(np.float32))


def pooled_psnr(frames: np.ndarray, truth: np.ndarray) -> float:
    """Of the error over all frames together, so that good frames cannot hide a bad one."""
    return float(psnr(frames.reshape(1, 1, -1), truth.reshape(1, 1, -1)))


def detection(predicted: np.ndarray, true: np.ndarray, usual: float = 0) -> dict[str, Any]:
    """Precision, recall and F1 of events; None where they are undefined.

    An event is a value other than the `usual`, and only the right value is a hit.
    """
    claims, events = (~np.isclose(x, usual) for x in (predicted, true))
    right = events & np.isclose(predicted, true, rtol=1e-4)
    hits, claimed, count = (int(mask.sum()) for mask in (right, claims, events))
    return {
        "events": count,
        "precision": hits / claimed if claimed else None,
        "recall": hits / count if count else None,
        "f1": 2 * hits / (claimed + count) if claimed + count else None,
    }


def reward_scores(predicted: np.ndarray, true: np.ndarray) -> dict[str, Any]:
    """F1 suits rewards of a few values, and R squared those of any size."""
    values, counts = np.unique(true, return_counts=True)
    usual = values[(counts * np.where(values == 0, 2, 1)).argmax()]  # 0 unless far outnumbered
    scores = detection(predicted, true, usual)
    if max(len(values), len(np.unique(predicted))) > MOST_EXACT_REWARDS:
        scores |= dict.fromkeys(("precision", "recall", "f1"))
    errors, variance = np.abs(predicted - true, dtype=float), true.var(dtype=float)
    r2 = float(1 - np.square(errors).mean() / variance) if len(values) > 1 else None
    return scores | {"r2": r2, "mean_error": float(errors.mean())}


def outcome_lines(outcomes: dict[str, Any]) -> list[str]:
    lines = []
    for name in "reward", "end":
        shares = {key: x for key, x in outcomes[name].items() if isinstance(x, float)}
        listed = "".join(f", {key.replace('_', ' ')} {x:.3f}" for key, x in shares.items())
        lines.append(f"{name.capitalize()}: {outcomes[name]['events']} events{listed}")
    return lines


def overlap_notice(model: WorldModel, data: Episodes, split: Split) -> list[str]:
    """Lines for the user, if a split's frames are not all new to the model."""
    spans = model.training_spans.cpu().numpy()
    if share := data.share_in(spans, split):
        return [f"Not held out: the model has trained on {share:.0%} of these {split} frames."]
    unknown = (
        f"The model has no record of its training frames, so these {split} frames may be some."
    )
    return [unknown] * bool((spans == 0).all(1).any())


def _levels(data: Episodes, frames: Tensor) -> Tensor:
    """Pictures as they are. A vector counts as a row of pixels, with its range in the data."""
    if not data.recipe.vector:
        return frames
    low, high = torch.as_tensor(data.extent).to(frames)
    return (255 * (frames - low) / torch.where(high > low, high - low, 1))[..., None, None, :]


def _mean_psnr(data: Episodes, frames: Tensor, truth: Tensor) -> np.ndarray:
    return psnr(_levels(data, frames), _levels(data, truth)).mean(1)


def powers_up_to(most: int) -> list[int]:
    return sorted({min(2**power, most) for power in range(most.bit_length() + 1)})


@torch.no_grad()
def best_of_k(
    model: WorldModel,
    data: Episodes,
    samples: int,
    most_k: int,
    mode: str,
    seed: int,
    split: Split = "test",
) -> dict[str, Any]:
    """PSNR by frame, mean over the predicted frames, best of k draws, mean over test samples."""
    rng = np.random.default_rng(seed)
    positions = evenly_spaced(data.positions(split, model.predicted), samples)
    ks = powers_up_to(most_k)
    scores = defaultdict(list)
    for batch in batches(model, positions):
        state, truth = real_state(model, data, batch), real_batch(model, data, batch)
        draws = []
        for draw_mode in ["zero"] + [mode] * most_k:
            latent = draw_latent(model, draw_mode, len(batch), rng)
            frames = model.step(state, truth.actions, latent).frames
            draws.append(_mean_psnr(data, frames, truth.frames))
        copied = _mean_psnr(data, truth.last[:, None], truth.frames)
        scores["een"].append(np.maximum.accumulate(draws[1:])[np.array(ks) - 1])
        scores["deterministic"].append(np.tile(draws[0], (len(ks), 1)))
        scores["copy_last"].append(np.tile(copied, (len(ks), 1)))
    means = {name: np.hstack(parts).mean(1).tolist() for name, parts in scores.items()}
    return {"k": ks, "psnr": means, "samples": len(positions), "latent": mode}


def rollout_errors(
    model: WorldModel,
    data: Episodes,
    split: Split | None,
    samples: int,
    horizon: int,
    mode: str,
    seed: int,
) -> dict[str, Any]:
    """By horizon: PSNR, and the mean error on pixels that have really changed since the start."""

    def real(numbers: np.ndarray) -> Tensor:
        return _levels(data, on_device(model, data.frames(numbers))).float()

    rng = np.random.default_rng(seed)
    positions = evenly_spaced(data.positions(split, horizon + model.predicted - 1), samples)
    names = ("een", "copy_last")
    decibels, errors = ({name: np.zeros(horizon) for name in names} for _ in range(2))
    changing = np.zeros(horizon)
    for batch in batches(model, positions):
        first = real(batch)
        for step, prediction in enumerate(follow(model, data, batch, horizon, mode, rng)):
            true, dreamed = real(batch + step + 1), _levels(data, prediction.frames[:, 0])
            changed = true != first
            changing[step] += int(changed.count_nonzero())
            for name, frames in zip(names, (dreamed, first), strict=True):
                decibels[name][step] += psnr(frames, true).sum()
                errors[name][step] += float(((frames - true).abs() * changed).sum())
    return {
        "horizon": list(range(1, horizon + 1)),
        "psnr": {name: (decibels[name] / len(positions)).tolist() for name in names},
        "changed_pixel_error": {name: (errors[name] / changing.clip(1)).tolist() for name in names},
        "samples": len(positions),
        "latent": mode,
    }


@torch.no_grad()
def one_step_outcomes(
    model: WorldModel, data: Episodes, split: Split, samples: int, mode: str, seed: int
) -> dict[str, Any]:
    """How well rewards and ends are foreseen from real frames."""
    rng = np.random.default_rng(seed)
    positions = evenly_spaced(data.positions(split, model.predicted), samples)
    steps = (next(follow(model, data, at, 1, mode, rng)) for at in batches(model, positions))
    outcomes = [(step.rewards.cpu(), step.terminated.cpu()) for step in steps]
    rewards, ends = (np.concatenate(parts) for parts in zip(*outcomes, strict=True))
    true = data.rows[positions + 1]
    return {
        "reward": reward_scores(rewards, true["reward"]),
        "end": detection(ends, true["terminated"]),
        "outcome_samples": len(positions),
    }


@torch.no_grad()
def action_effect(
    model: WorldModel, data: Episodes, split: Split, samples: int, seed: int
) -> dict[str, float]:
    """One-step PSNR at z = 0 with the recorded action, and with another one in its place."""
    rng, recipe = np.random.default_rng(seed), data.recipe
    count = len(recipe.actions)
    scores = defaultdict(list)
    for batch in batches(model, evenly_spaced(data.positions(split, model.predicted), samples)):
        state, truth = real_state(model, data, batch), real_batch(model, data, batch)
        if recipe.continuous:
            other = recipe.random_actions(rng, len(batch))
        else:
            other = (data.actions(batch + 1) + rng.integers(1, max(count, 2), len(batch))) % count
        for name, actions in ("recorded", truth.actions), ("other", on_device(model, other)):
            frames = model.step(state, actions, draw_latent(model, "zero", len(batch), rng)).frames
            scores[name].append(_mean_psnr(data, frames, truth.frames))
    return {name: float(np.concatenate(parts).mean()) for name, parts in scores.items()}
