"""Learning actions from the z of a few labelled steps."""

from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

# An action may show a step late, or only beside the step before. Each row weighs those three z.
WINDOWS = (0, 1, 0), (0, 1, 0.5), (0.5, 1, 0.5), (1, 1, 1)
WIDTHS, RIDGES = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0), (0.01, 0.1, 1.0)


class Labeller:
    """Kernel ridge regression, with the settings whose leave-one-out error is lowest."""

    def __init__(self, latents: np.ndarray, targets: np.ndarray) -> None:
        """`latents` is (N, 3, latent_size), and `targets` (N, outputs)."""
        self.mean, self.examples, lowest = targets.mean(0), latents, np.inf
        variance = max(float(latents[:, 1].var(0).sum()), 1e-12)
        for window, width in product(WINDOWS, WIDTHS):
            scale = np.array(window)[:, None] / (width * variance) ** 0.5
            sizes, axes = np.linalg.eigh(self._kernel(latents, scale))
            for ridge in RIDGES:
                weights = (axes / (sizes + ridge)) @ (axes.T @ (targets - self.mean))
                misses = weights / (np.square(axes) @ (1 / (sizes + ridge)))[:, None]
                if (error := np.square(misses).mean()) < lowest:
                    lowest, self.scale, self.weights = error, scale, weights

    def __call__(self, latents: np.ndarray) -> np.ndarray:
        return self.mean + self._kernel(latents, self.scale) @ self.weights

    def _kernel(self, latents: np.ndarray, scale: np.ndarray) -> np.ndarray:
        one, other = ((x * scale).reshape(len(x), -1) for x in (latents, self.examples))
        return np.exp(-cdist(one, other, "sqeuclidean") / 2)
