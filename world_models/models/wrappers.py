"""Models that change another one's rewards and ends."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eendream.errors import InputError
from eendream.models.protocol import Latent, Prediction, State, WorldModel
from eendream.recipe import as_array

# Of a batch's observations, actions and next observations.
StepFunction = Callable[[Any, np.ndarray, Any], Any] | None
DOUBTFUL, WORTHLESS, LOST = 0.5, 2.0, 3.0  # uncertainties


class Wrapper(WorldModel):
    """Is its `model` in all that a subclass leaves alone."""

    def __init__(self, model: WorldModel) -> None:
        super().__init__(model.recipe)
        self.model = model
        for name in "latents", "history", "predicted", "latent_size", "noise_size":
            setattr(self, name, getattr(model, name))

    @property
    def start_count(self) -> int:
        return self.model.start_count

    @property
    def rewarding(self) -> bool:
        return self.model.rewarding

    def stored_start(self, indices: Tensor) -> State:
        return self.model.stored_start(indices)

    def start(self, frames: Tensor, actions: Tensor) -> State:
        return self.model.start(frames, actions)

    def uncertainty(self, state: State, actions: Tensor) -> Tensor | None:
        return self.model.uncertainty(state, actions)

    def pictures(self, state: State, size: tuple[int, int] | None) -> list[np.ndarray]:
        return self.model.pictures(state, size)

    def known_states(self) -> Tensor | None:
        return self.model.known_states()

    def marks(self, z: np.ndarray) -> list[tuple[str, int, int]] | None:
        return self.model.marks(z)


class Task(Wrapper):
    """A user's own reward and end, in place of the learned ones."""

    def __init__(
        self, model: WorldModel, reward_fn: StepFunction, terminated_fn: StepFunction
    ) -> None:
        super().__init__(model)
        given = {"rewards": reward_fn, "terminated": terminated_fn}
        self.functions = {name: x for name, x in given.items() if x is not None}
        if not all(map(callable, self.functions.values())):
            raise InputError("reward_fn and terminated_fn must be functions.")

    @property
    def rewarding(self) -> bool:
        return "rewards" in self.functions or self.model.rewarding

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        prediction, recipe = self.model.step(state, actions, latent), self.recipe
        stacks = (as_array(x["frames"]).copy() for x in (state, prediction.state))
        before, after = (recipe.nested(recipe.observation(x)) for x in stacks)
        for name, function in self.functions.items():
            values = as_array(function(before, as_array(actions).copy(), after))
            if values.size != len(actions) or not np.isfinite(values.astype(float)).all():
                raise InputError(
                    f"{name.removesuffix('s')}_fn must return {len(actions)} finite values, one "
                    f"for each dream, and not {values.tolist()!s:.80}."
                )
            kind = torch.float32 if name == "rewards" else torch.bool
            setattr(prediction, name, torch.tensor(values.ravel()).to(self.device, kind))
        return prediction


def with_task(model: WorldModel, reward: StepFunction, terminated: StepFunction) -> WorldModel:
    return model if reward is None and terminated is None else Task(model, reward, terminated)


class Pessimistic(Wrapper):
    """Takes away the gain from leaving the data, where a model's mistakes would be exploited.

    As the uncertainty rises, a reward fades to the lowest that was met within the data, or 0. That
    begins under 1, or an agent would live at the data's edge.
    Where it is `LOST` the episode ends, and is paid as if that lowest went on for ever.
    In pictures a rare but real frame is uncertain too, and a cost on such steps would drown a
    game's few points. So there, only gains fade.
    """

    def __init__(self, model: WorldModel, discount: float) -> None:
        super().__init__(model)
        self.for_ever, self.lowest = 1 / max(1 - discount, 1e-3), 0.0
        self.steps = self.steps_beyond = 0

    def uncertainty(self, state: State, actions: Tensor) -> None:
        return None  # `step` has taken it into account

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        prediction = self.model.step(state, actions, latent)
        if (uncertainty := self.model.uncertainty(state, actions)) is None:
            return prediction
        rewards, beyond = prediction.rewards.float(), uncertainty > 1
        lost = (uncertainty > LOST) & self.recipe.vector
        self.steps += len(actions)
        self.steps_beyond += int(beyond.sum())
        if self.recipe.vector:
            self.lowest = min(self.lowest, float(rewards.where(~beyond, 0).min()))
        fade = ((uncertainty - DOUBTFUL) / (WORTHLESS - DOUBTFUL)).clamp(0, 1)
        rewards = rewards - fade * (rewards - self.lowest).relu()
        rewards = rewards.where(~lost, self.lowest * self.for_ever)
        return replace(prediction, rewards=rewards, terminated=prediction.terminated | lost)
