"""Judging an EEN on the validation episodes while it trains."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from eendream.een.base import EEN
from eendream.episodes import Episodes, evenly_spaced
from eendream.evaluation.metrics import (
    best_of_k,
    one_step_outcomes,
    outcome_lines,
    overlap_notice,
    rollout_errors,
)
from eendream.models.rollouts import batches, real_batch, real_state

HORIZON = 8
USABLE_GAIN, LUCKY_GAIN, DRAWS = 0.5, 3.0, 8  # dB over copying, and for the best of some draws


@torch.no_grad()
def validation_losses(
    model: EEN, data: Episodes, samples: int, conditional: bool
) -> dict[str, float]:
    positions = evenly_spaced(data.positions("validation", model.predicted), samples)
    means: dict[str, float] = defaultdict(float)
    for batch in batches(model, positions):
        state, truth = real_state(model, data, batch), real_batch(model, data, batch)
        for name, loss in model.loss(state, truth, conditional).losses.items():
            means[name] += float(loss) * len(batch) / len(positions)
    return dict(means)


def validation_errors(model: EEN, data: Episodes, samples: int) -> dict[str, float]:
    """Errors that the pixel loss hides, each 0 at best. Their sum picks the checkpoint."""
    pixels = _rollouts(model, data, samples // 32)["changed_pixel_error"]
    errors = {"changed_pixels": sum(pixels["een"]) / max(sum(pixels["copy_last"]), 1)}
    outcomes = one_step_outcomes(model, data, "validation", samples, "sampled", 0)
    scores = outcomes["reward"]
    reward = scores["f1"] if model.outcome.exact and scores["f1"] is not None else scores["r2"]
    for name, quality in ("reward", reward), ("end", outcomes["end"]["f1"]):
        errors[name] = 0.0 if quality is None else 1 - quality
    return errors


def report(model: Any, data: Episodes, samples: int) -> str:
    """What a user must know of a trained model."""
    starts = min(max(samples // 8, 32), 256)
    drawn, plain = (_rollouts(model, data, starts, mode) for mode in ("sampled", "zero"))
    lines = [f"On {drawn['samples']} starts in the validation episodes, PSNR in dB:"]
    copied, steps = drawn["psnr"]["copy_last"], sorted({0, len(drawn["horizon"]) - 1})
    ours = np.array([drawn["psnr"]["een"], plain["psnr"]["een"]])
    for step in steps:
        lines.append(
            f"  at step {step + 1}: {ours[0, step]:.1f}, and {ours[1, step]:.1f} with z = 0; "
            f"copying the last frame gets {copied[step]:.1f}"
        )
    outcomes = one_step_outcomes(model, data, "validation", min(samples, 4096), "sampled", 0)
    lines += [f"  {line}" for line in outcome_lines(outcomes)]
    if (ours.max(0) - copied)[steps].min() < USABLE_GAIN and not _lucky(model, data, starts):
        lines.append(
            "This model is not yet usable: it is no better than copying. Train it for longer, or "
            "on more data."
        )
    lines += overlap_notice(model, data, "validation")
    count = len(model.start_frames)
    lines.append(
        f"The model holds {count:,} of your frames as start states. Mind that if you share it."
    )
    return "\n".join(lines)


def _lucky(model: EEN, data: Episodes, samples: int) -> bool:
    """Where a step is mostly chance, only the best of several draws can beat copying."""
    curves = best_of_k(model, data, samples, DRAWS, "sampled", 0, "validation")["psnr"]
    return curves["een"][-1] > max(curves["copy_last"][0], curves["een"][0]) + LUCKY_GAIN


def _rollouts(model: EEN, data: Episodes, samples: int, mode: str = "sampled") -> dict[str, Any]:
    usable = data.positions("validation", model.predicted)
    horizon = min(HORIZON, int(np.bincount(data.episode_of(usable)).max()))
    return rollout_errors(model, data, "validation", samples, horizon, mode, 0)
