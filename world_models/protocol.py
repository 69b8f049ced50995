"""What a world model is. Dreams, evaluation and the viewer rely on nothing else."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from eendream.recipe import Recipe

# Tensors with the batch first. "frames" is uint8 (B, context, C, H, W), oldest first.
State = dict[str, Tensor]


# On a CPU these two use numpy. After an indexing, torch's threads spin on for some milliseconds,
# and would take a core from the compiled step.
def take_rows(state: State, rows: np.ndarray) -> State:
    return {
        name: torch.from_numpy(value.numpy()[rows]) if value.is_cpu else value[rows]
        for name, value in state.items()
    }


def put_rows(state: State, rows: np.ndarray, fresh: State) -> None:
    for name, value in fresh.items():
        if value.is_cpu:
            state[name].numpy()[rows] = value.numpy()
        else:
            state[name][rows] = value


@dataclass(frozen=True)
class Given:
    """Use this z, (B, latent_size). Zeros give the deterministic prediction."""

    z: Tensor


@dataclass(frozen=True)
class Sampled:
    """Draw z with the model's best sampler from uniform noise, (B, noise_size)."""

    noise: Tensor


@dataclass(frozen=True)
class Encoded:
    """Encode z from the true next frames, uint8 (B, predicted, C, H, W)."""

    truth: Tensor


Latent = Given | Sampled | Encoded


@dataclass(frozen=True)
class Prediction:
    state: State  # one step on
    frames: Tensor  # uint8 (B, predicted, C, H, W); the state takes the first of them
    rewards: Tensor  # (B,)
    terminated: Tensor  # (B,)
    z: Tensor  # (B, latent_size)


class WorldModel(Protocol):
    recipe: Recipe
    history: int  # real frames that `start` takes
    predicted: int  # frames in one prediction
    latent_size: int
    noise_size: int
    latents: Tensor  # z of training samples, (N, latent_size)

    @property
    def rewarding(self) -> bool:
        """Whether it ever gives a reward."""

    @property
    def start_count(self) -> int: ...

    def stored_start(self, indices: Tensor) -> State:
        """Some of the `start_count` real states that came with the model."""

    def start(self, frames: Tensor, actions: Tensor) -> State:
        """The state after real frames (B, history, C, H, W) and the actions that led to them."""

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction: ...
