"""Generative backpropagation with the assignment's network, samples and rates."""

import numpy as np
import torch
from torch import nn

from eendream.crane.kernel import build_kernel
from eendream.crane.model import CraneModel
from eendream.crane.walk import Walk

EPOCHS, FIRST_RATE, RATE_FACTOR = 10, 0.1, 0.75
SAMPLES_A_STEP = 1_000_000
LANES = 64
# The weights take the sum of 64 gradients at once, which overshoots at the full rate.
WEIGHT_RATE_SHARE = 0.3
FIRST_WEIGHTS = 0.15


class Assignment(nn.Module):
    def __init__(self, model: CraneModel, walk: Walk, seed: int) -> None:
        super().__init__()
        self.model, self.pictures, self.seed = model, walk.pictures, seed
        self.states = nn.Parameter(torch.zeros(len(walk.pictures), model.config.dimensions))
        self.optimizer = torch.optim.SGD([self.states])  # plain descent has no state to save
        rng = np.random.default_rng(seed)
        for values in self._weights():
            values[:] = rng.uniform(-FIRST_WEIGHTS, FIRST_WEIGHTS, len(values))
        channels = walk.pictures.shape[2]
        self.kernel = build_kernel(model.config.dimensions, channels, LANES, exact=False)
        self.outputs = np.zeros((channels, LANES), np.float32)

    def learn(self, step: int, fraction: float) -> float:
        rng = np.random.default_rng([self.seed, step])
        frames = rng.integers(self.pictures.shape[0], size=SAMPLES_A_STEP, dtype=np.uint32)
        pixels = rng.integers(self.pictures.shape[1], size=SAMPLES_A_STEP, dtype=np.uint32)
        rate = FIRST_RATE * RATE_FACTOR ** int(EPOCHS * fraction + 1e-9)
        learned = self._weights(), self.states.detach().numpy()
        samples = self.pictures, self.model.places().numpy(), frames, pixels
        rates = np.float32(WEIGHT_RATE_SHARE * rate), np.float32(rate)
        self.kernel(*learned, *samples, *rates, self.outputs.ravel())
        wanted = self.pictures[frames[-LANES:], pixels[-LANES:]] / 255
        return float(np.square(self.outputs.T - wanted).mean())

    def _weights(self) -> tuple[np.ndarray, ...]:
        """Flat views, through which the kernel changes the model."""
        return tuple(x.detach().view(-1).numpy() for x in self.model.observation.parameters())
