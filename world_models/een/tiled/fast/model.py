"""The tile model's step for CPUs: its traced networks, with compiled loops to move the pixels."""

from typing import Any, Self

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, from_numpy

from eendream.een.base import advanced_timers
from eendream.een.tiled.fast.step import FastStep
from eendream.een.tiled.model import TiledEEN
from eendream.models.protocol import Encoded, Latent, Prediction, Sampled, State, take_rows
from eendream.runtime import in_parts

SMALLEST_PART, LARGEST_PART = 8, 32  # of a batch: worth a thread, and small enough for the cache


class FastTiledEEN(TiledEEN):
    """Gives the results of `TiledEEN`, up to rounding."""

    _fast: FastStep | None = None
    _starts: State | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_fast": None}

    def train(self, mode: bool = True) -> Self:
        self._fast = self._starts = None  # training may replace any tensor
        return super().train(mode)

    def stored_start(self, indices: Tensor) -> State:
        if not indices.is_cpu:
            return super().stored_start(indices)
        self._starts = self._starts or super().stored_start(torch.arange(self.start_count))
        return take_rows(self._starts, indices.numpy())

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        if isinstance(latent, Encoded) or not actions.is_cpu:
            return super().step(state, actions, latent)
        if self._fast is None or self._fast.stale():
            self._fast = FastStep(self)
        fast, batch, sampling = self._fast, len(actions), isinstance(latent, Sampled)
        given = (latent.noise if isinstance(latent, Sampled) else latent.z).float().numpy()
        recent = np.concatenate([state["actions"].numpy()[:, 1:], actions.numpy()[:, None]], 1)
        old = np.ascontiguousarray(state["frames"].numpy())
        timers = state["timers"].numpy() if "timers" in state else np.zeros((batch, 2), np.int64)
        frames, history = np.empty_like(old), state["motion_history"].numpy().copy()
        z = np.zeros((batch, self.latent_size), np.float32)

        def step_part(part: slice) -> list[ndarray]:
            arrays = old, recent, timers, given, frames, history, z
            return fast(sampling, *(array[part] for array in arrays))

        outcomes = in_parts(step_part, batch, SMALLEST_PART, LARGEST_PART)
        rewards, ends = (from_numpy(np.concatenate(x)) for x in zip(*outcomes, strict=True))
        new = {"frames": frames, "actions": recent, "motion_history": history}
        state = advanced_timers(state, rewards) | {name: from_numpy(x) for name, x in new.items()}
        return Prediction(state, rewards, ends, from_numpy(z))
