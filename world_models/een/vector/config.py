"""The vector model's sizes, and how they follow from the data."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from eendream.een.base import Loss
from eendream.episodes import Episodes, evenly_spaced
from eendream.errors import require_range

HISTORY_VALUES = 128  # the most that it remembers, over all lags
STEPS_FOR_LAG, STEPS_FOR_FEATURE = 150, 64  # of data, that one more of each needs
TIME_SCALES, HORIZONS = 4, (8, 128)  # in a horizon; its limits


@dataclass(frozen=True)
class VectorConfig:
    backbone: Literal["vector"] = "vector"
    loss: Loss = "l1"
    latent_size: int = 4
    features: int = 128
    head_features: int = 64  # of the networks for z, reward and end
    history: int = 32  # observations and actions that it sees
    lags: int = 32  # groups that it pools them into, which are longer further back
    weight_prior: float = 16  # over the count of values in the data, that is an L2 penalty on f
    horizon: int = 32  # steps of its own that training follows
    members: int = 5  # of the ensemble that tells the uncertainty

    def __post_init__(self) -> None:
        for name in "latent_size", "features", "head_features", "history", "lags":
            require_range(name, getattr(self, name), 1, 4096)
        require_range("weight_prior", self.weight_prior, 0, 1e6)
        require_range("horizon", self.horizon, 0, 1024)
        require_range("members", self.members, 0, 64)

    def fitted(self, data: Episodes) -> "VectorConfig":
        """Smaller for little data, and with a longer horizon for a slow world of few values.

        What the user has set stays.
        """
        positions, usual = data.positions("train"), VectorConfig()
        now, then = (data.frames(evenly_spaced(positions, 4096) + x) for x in (0, 1))
        time_scale = np.median(now.std(0) / ((then - now).std(0) + 1e-9))
        width = now.shape[1] + len(data.recipe.actions)
        lags = np.clip(min(HISTORY_VALUES // width, len(positions) // STEPS_FOR_LAG), 2, usual.lags)
        longest = min(max(data.stops - data.starts), max(HORIZONS[1] // now.shape[1], HORIZONS[0]))
        sizes = {
            "lags": int(lags),
            "history": int(np.clip(time_scale, lags, usual.history)),
            "features": int(np.clip(len(positions) // STEPS_FOR_FEATURE, 32, usual.features)),
            "horizon": int(min(np.clip(TIME_SCALES * time_scale, *HORIZONS), longest)),
        }
        unset: Any = {x: sizes[x] for x in sizes if getattr(self, x) == getattr(usual, x)}
        return replace(self, **unset)


def pooling(steps: int, lags: int) -> np.ndarray:
    """(lags, steps), both oldest first. It sums groups of steps, and keeps their noise's size."""
    ages = np.geomspace(1, steps - lags + 1, lags + 1).round() - 1 + np.arange(lags + 1)
    members = (ages[:-1, None] <= np.arange(steps)) & (np.arange(steps) < ages[1:, None])
    return np.flip(members / np.sqrt(members.sum(1, keepdims=True))).astype(np.float32)
