"""Running a model forward on its own frames."""

from collections.abc import Iterator

import numpy as np
import torch

from eendream.episodes import Episodes
from eendream.protocol import Encoded, Given, Latent, Prediction, Sampled, WorldModel
from eendream.replay import on_device, real_state

LATENT_MODES = ("sampled", "uniform", "encoded", "zero")


def draw_latent(model: WorldModel, mode: str, count: int, rng: np.random.Generator) -> Latent:
    """z for any mode but "encoded", which needs the true frames."""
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
        actions = data.rows["action"][positions + step + 1].astype(np.int64)
        if mode == "encoded":
            truth = data.future(positions + step, model.predicted).frames
            latent: Latent = Encoded(on_device(model, truth))
        else:
            latent = draw_latent(model, mode, len(positions), rng)
        prediction = model.step(state, on_device(model, actions), latent)
        state = prediction.state
        yield prediction
