"""The one batched dream under every kind of dream environment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eendream.envs.base import Size
from eendream.envs.sources import find_source
from eendream.episodes import Episodes
from eendream.errors import InputError, require_range
from eendream.models import load_model, pictures_of
from eendream.protocol import Encoded, State
from eendream.replay import on_device, real_state
from eendream.unroll import LATENT_MODES, draw_latent

MOST_ENVIRONMENTS = 16_384


@dataclass(frozen=True)
class Outcome:
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # the recording that z is encoded from has ended
    z: np.ndarray


class Dreams:
    """A batch of dreams of one model. All chance comes from the generator that a call is given."""

    def __init__(
        self,
        count: int,
        model: str | Path | None = None,
        latent: str = "sampled",
        data: str | Path | None = None,
        device: str = "cpu",
        imitates: str | None = None,
    ) -> None:
        require_range("num_envs", count, 1, MOST_ENVIRONMENTS)
        if model is None:
            raise InputError("Say which model to dream with, as in model='runs/mine'.")
        if latent not in LATENT_MODES:
            raise InputError(f"latent must be one of {', '.join(LATENT_MODES)}, not {latent!r}.")
        if latent == "encoded" and data is None:
            raise InputError("latent='encoded' needs data=, a folder of recorded episodes.")
        self.count, self.latent = count, latent
        self.model = load_model(model, device)
        self.recipe = self.model.recipe
        if imitates is not None:
            wanted = find_source(imitates).recipe_like(self.recipe)
            self.recipe.require_same(wanted, f"Model {model}", imitates)
        self.data = None if data is None else Episodes(data)
        if self.data is not None:
            self.recipe.require_same(self.data.recipe, f"Model {model}", str(data))
            usable = self.data.positions(None, self.model.predicted)
            self.data_starts = np.intersect1d(self.data.starts, usable)
        self._positions = np.zeros(count, np.int64)  # in the data
        self.state: State = {}

    @torch.no_grad()
    def reset(
        self,
        rng: np.random.Generator,
        which: np.ndarray | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Put all dreams, or those numbered in `which`, in real start states."""
        choices = self.model.start_count if self.data is None else len(self.data_starts)
        count = self.count if which is None else len(which)
        starts = rng.integers(choices, size=count)
        if options and "start" in options:
            require_range("options['start']", options["start"], 0, choices - 1)
            starts[:] = options["start"]
        if self.data is None:
            fresh = self.model.stored_start(on_device(self.model, starts))
        else:
            positions = self.data_starts[starts]
            self._positions[slice(None) if which is None else which] = positions
            fresh = real_state(self.model, self.data, positions)
        if which is None:
            self.state = fresh
        else:
            for name, value in fresh.items():
                self.state[name][which] = value

    @torch.no_grad()
    def step(self, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        if not self.state:
            raise InputError("Call reset() before step().")
        truncated = np.zeros(self.count, bool)
        if self.latent == "encoded" and self.data is not None:
            ahead = self.model.predicted
            last = self.data.stops[self.data.episode_of(self._positions)] - 1 - ahead
            truth = self.data.future(self._positions, ahead).frames
            truncated = self._positions >= last
            self._positions = np.minimum(self._positions + 1, last)
            latent = Encoded(on_device(self.model, truth))
        else:
            latent = draw_latent(self.model, self.latent, self.count, rng)
        prediction = self.model.step(self.state, on_device(self.model, actions), latent)
        self.state = prediction.state
        results = prediction.rewards, prediction.terminated, prediction.z
        rewards, terminated, z = (tensor.cpu().numpy() for tensor in results)
        return Outcome(rewards.astype(np.float64), terminated, truncated, z)

    def observations(self) -> np.ndarray:
        """A new array, (count, *observation shape)."""
        return self.recipe.observation(self.state["frames"].cpu().numpy()).copy()

    def pictures(self, size: Size | None) -> list[np.ndarray]:
        return pictures_of(self.model, self.state, size)

    def infos(self) -> dict[str, np.ndarray]:
        """The model's state, where it has learned one that is small enough to read."""
        return {"state": self.state["state"].cpu().numpy().copy()} if "state" in self.state else {}
