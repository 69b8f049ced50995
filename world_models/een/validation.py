"""Judging an EEN on the validation episodes while it trains."""

from collections import defaultdict

import numpy as np
import torch

from eendream.een.base import EEN
from eendream.episodes import Episodes, spread
from eendream.metrics import one_step_outcomes, rollout_errors
from eendream.replay import real_state, real_truth
from eendream.unroll import batches

HORIZON = 8


@torch.no_grad()
def validation_losses(
    model: EEN, data: Episodes, samples: int, conditional: bool
) -> dict[str, float]:
    positions = spread(data.positions("validation", model.predicted), samples)
    means: dict[str, float] = defaultdict(float)
    for batch in batches(model, positions):
        state, truth = real_state(model, data, batch), real_truth(model, data, batch)
        for name, loss in model.loss(state, truth, conditional).losses.items():
            means[name] += float(loss) * len(batch) / len(positions)
    return dict(means)


def dream_faults(model: EEN, data: Episodes, samples: int) -> dict[str, float]:
    """Faults that the pixel loss hides, each 0 at best. Their sum picks the checkpoint."""
    usable = data.positions("validation", model.predicted)
    horizon = min(HORIZON, int(np.bincount(data.episode_of(usable)).max()))
    rollouts = rollout_errors(model, data, "validation", samples // 32, horizon, "sampled", 0)
    errors = rollouts["changed_pixel_error"]
    faults = {"changed_pixels": sum(errors["een"]) / max(sum(errors["copy_last"]), 1)}
    outcomes = one_step_outcomes(model, data, "validation", samples, "sampled", 0)
    reward = outcomes["reward"]["f1" if model.outcome.exact else "r2"]
    for name, quality in ("reward", reward), ("end", outcomes["end"]["f1"]):
        faults[name] = 0.0 if quality is None else 1 - quality
    return faults
