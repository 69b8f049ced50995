"""A world model as a Gymnasium environment."""

from typing import Any

import numpy as np

from eendream.envs.base import FrameEnv, Size
from eendream.envs.core import Dreams
from eendream.envs.snapshot import Snapshot


class DreamEnv(FrameEnv):
    """Steps a learned model, and nothing else.

    Observation, actions, reward and end: those of the source that the model learned from.
    Start: one of the real states stored with the model, or with `data`, one of its episodes.

    Options of `reset`:
        start: the number of the start state.
        state: a `snapshot()`. The same seed then repeats its future; another one branches it.
        observations: real ones to go on from, oldest first; with `actions`, those between them.

    Arguments:
        model: a shipped name, a folder, or a `WorldModel`.
        latent: where z comes from: "sampled", "uniform", "encoded", "zero", or "action", where
            the agent picks it. `info["z"]` has it.
        moves: with "action", pick from this many clusters of z and not from all of it.
        data: episodes, or their folder. "encoded" reads z from their next frames.
        starts: positions in `data` to start at, in place of its episodes' first frames.
        whole_game: go on from a game's start to its last life, and give `info["lives"]`.
        reward_fn, terminated_fn: a task of your own, in place of the learned reward and end. Each
            gets a batch of observations, actions and next observations.
        flat: give a `Dict` of vectors as one vector.
        device: "cpu", "cuda" or "auto".
        render_size: (height, width). The crane model draws at that resolution; an EEN is scaled.
    """

    def __init__(
        self,
        render_mode: str | None = None,
        render_size: Size | None = None,
        flat: bool = False,
        **dream: Any,
    ) -> None:
        self.dreams = Dreams(1, **dream)
        super().__init__(self.dreams.recipe, render_mode, render_size)
        self.nest(not flat)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.dreams.reset(self.np_random, options=options)
        return self._observed(self.dreams.observations(0)), self._info({})

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        outcome = self.dreams.step(self.recipe.checked_actions(action)[None], self.np_random)
        reward, terminated, truncated = (x.item() for x in outcome[:3])
        observation = self._observed(self.dreams.observations(0))
        return observation, reward, terminated, truncated, self._info(outcome.info)

    def snapshot(self) -> Snapshot:
        return self.dreams.snapshot()

    def picture(self, size: Size | None = None) -> np.ndarray:
        return self.dreams.pictures(size)[0]

    def _info(self, of_step: dict[str, np.ndarray]) -> dict[str, Any]:
        infos = self.dreams.infos() | of_step
        return {name: x[0] if x.ndim > 1 else x.item() for name, x in infos.items()}
