"""Running a model forward on its own frames."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from tqdm import tqdm

from eendream.een.base import EEN
from eendream.episodes import Episodes
from eendream.protocol import Encoded, Given, Latent, Prediction, Sampled, WorldModel
from eendream.replay import on_device, real_state, real_truth

BATCH_VALUES, LARGEST_BATCH, GPU_FACTOR = 128 * 84 * 84, 4096, 16


def batches(
    model: WorldModel, positions: np.ndarray, title: str | None = None
) -> Iterator[np.ndarray]:
    values = BATCH_VALUES * (1 if model.latents.is_cpu else GPU_FACTOR)
    size = np.clip(values // math.prod(model.recipe.frame_shape), 1, LARGEST_BATCH)
    for first in tqdm(range(0, len(positions), size), title, disable=title is None, leave=False):
        yield positions[first : first + size]


def draw_latent(model: WorldModel, mode: str, count: int, rng: np.random.Generator) -> Latent:
    """z for the modes that need no input: "sampled", "uniform" and "zero"."""
    if mode == "sampled":
        return Sampled(on_device(model, rng.random((count, model.noise_size), np.float32)))
    if mode == "uniform":
        return Given(model.latents[rng.integers(len(model.latents), size=count)])
    return Given(model.latents.new_zeros(count, model.latent_size))


@torch.no_grad()
def follow(
    model: WorldModel,
    data: Episodes,
    positions: np.ndarray,
    steps: int,
    mode: str,
    rng: np.random.Generator,
) -> Iterator[Prediction]:
    """Start at real positions, and take the recorded actions without looking at the frames."""
    state = real_state(model, data, positions)
    for step in range(steps):
        actions = data.actions(positions + step + 1)
        if mode == "encoded":
            truth = data.future(positions + step, model.predicted).frames
            latent: Latent = Encoded(on_device(model, truth))
        else:
            latent = draw_latent(model, mode, len(positions), rng)
        prediction = model.step(state, on_device(model, actions), latent)
        state = prediction.state
        yield prediction


@torch.no_grad()
def encoded_latents(model: EEN, data: Episodes, positions: np.ndarray) -> torch.Tensor:
    """The z of the recorded step after each position."""
    latents = []
    for batch in batches(model, positions):
        state, truth = real_state(model, data, batch), real_truth(model, data, batch)
        latents.append(model.infer(state, truth.actions, truth.frames))
    return torch.cat(latents)
