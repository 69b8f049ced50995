"""What a trained EEN keeps of its data, to run without it: latents, starts and statistics."""

import math

import numpy as np
import torch
from torch import Tensor

from eendream.een.base import EEN
from eendream.episodes import Episodes, evenly_spaced
from eendream.models.rollouts import batches, encoded_latents, on_device, real_state
from eendream.splits import Split

START_VALUES, LATENT_VALUES = 2 * 2**20, 2**17
FEWEST_STARTS, MOST_STARTS = 32, 1000
USUAL_SHARE = 0.99


def store_latents(model: EEN, data: Episodes, count: int) -> None:
    count = min(count, LATENT_VALUES // max(model.latent_size, 1))
    positions = evenly_spaced(data.positions("train", model.predicted), count)
    model.latents = encoded_latents(model, data, positions)


def store_starts(model: EEN, data: Episodes) -> None:
    """Dreams start as episodes do. With few episodes, states from their middles are added."""
    usable, values = data.positions("train"), math.prod(data.recipe.frame_shape)
    positions = np.intersect1d(data.starts, usable)
    positions = evenly_spaced(positions, np.clip(START_VALUES // values, 1, MOST_STARTS))
    if len(positions) < FEWEST_STARTS:
        positions = np.union1d(positions, evenly_spaced(usable, FEWEST_STARTS - len(positions)))
    past = data.past(positions, model.history)
    # The first frame of an episode fills a whole history, so most frames here are repeats.
    numbers: dict[bytes, int] = {}
    frames = past.frames.reshape(-1, *data.recipe.frame_shape)
    indices = np.array([numbers.setdefault(frame.tobytes(), len(numbers)) for frame in frames])
    model.start_frames = on_device(model, frames[np.unique(indices, return_index=True)[1]])
    model.start_indices = on_device(model, indices.reshape(len(positions), -1))
    model.start_actions = on_device(model, past.actions)
    model.start_timers = on_device(model, data.timers(positions))
    model.start_lives = on_device(model, data.lives(positions))


def store_novelty(model: EEN, data: Episodes, count: int) -> None:
    features = []
    for batch in batches(model, evenly_spaced(data.positions("train"), count)):
        seen = model.seen(real_state(model, data, batch))
        inputs = model.novelty.inputs(seen, on_device(model, data.actions(batch + 1)))
        features.append(model.novelty.features(*inputs))
    model.novelty.fit(torch.cat(features))


@torch.no_grad()
def calibrate(model: EEN, data: Episodes, count: int) -> None:
    """Scale the uncertainty, so that the `USUAL_SHARE` of held-out steps are under 1.

    The same must hold for the training steps, as a few held-out ones may all be alike.
    """

    def surprises(split: Split) -> Tensor:
        parts = []
        for batch in batches(model, evenly_spaced(data.positions(split), count)):
            actions = on_device(model, data.actions(batch + 1))
            parts.append(model.surprises(real_state(model, data, batch), actions))
        return torch.cat(parts)

    def usual(samples: list[Tensor]) -> Tensor:
        highs = [x.quantile(USUAL_SHARE, dim=0, interpolation="higher") for x in samples]
        return torch.maximum(*highs).clamp(min=1e-6)

    scales = usual(both := [surprises("validation"), surprises("train")])
    together = usual([(x / scales).amax(1) for x in both])
    model.uncertainty_scales = scales * together.clamp(min=1) * 1.001  # so that ties are under 1
