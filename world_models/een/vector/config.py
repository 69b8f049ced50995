"""The vector model's sizes, and how they follow from the data."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from eendream.een.base import Loss
from eendream.episodes import Episodes, evenly_spaced
from eendream.errors import require_range

HISTORY_VALUES = 128  # the most that it remembers, over all steps
STEPS_FOR_HISTORY, STEPS_FOR_FEATURE = 150, 64  # of data, that one more of each needs
TIME_SCALES, HORIZONS = 4, (8, 128)  # in a horizon; its limits


@dataclass(frozen=True)
class VectorConfig:
    backbone: Literal["vector"] = "vector"
    loss: Loss = "l1"
    latent_size: int = 4
    features: int = 128
    history: int = 32  # observations and actions that it sees
    horizon: int = 32  # steps of its own that training follows
    members: int = 5  # of the ensemble that tells the uncertainty

    def __post_init__(self) -> None:
        for name, most in {"latent_size": 1024, "features": 4096, "history": 1024}.items():
            require_range(name, getattr(self, name), 1, most)
        require_range("horizon", self.horizon, 0, 1024)
        require_range("members", self.members, 0, 64)

    def fitted(self, data: Episodes) -> "VectorConfig":
        """Smaller for little data, and with a longer horizon for a slow world.

        What the user has set stays.
        """
        positions, usual = data.positions("train"), VectorConfig()
        now, then = (data.frames(evenly_spaced(positions, 4096) + x) for x in (0, 1))
        time_scale = np.median(now.std(0) / ((then - now).std(0) + 1e-9))
        width = now.shape[1] + len(data.recipe.actions)
        history = min(HISTORY_VALUES // width, len(positions) // STEPS_FOR_HISTORY)
        sizes = {
            "history": np.clip(history, 2, usual.history),
            "features": np.clip(len(positions) // STEPS_FOR_FEATURE, 32, usual.features),
            "horizon": min(
                np.clip(TIME_SCALES * time_scale, *HORIZONS), max(data.stops - data.starts)
            ),
        }
        unset = {x: int(sizes[x]) for x in sizes if getattr(self, x) == getattr(usual, x)}
        return replace(self, **unset)  # type: ignore[arg-type]
