"""Running a model on recorded episodes: real frames as its inputs and targets, and rollouts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.models.protocol import (
    Encoded,
    Given,
    Latent,
    Prediction,
    Sampled,
    State,
    WorldModel,
    require_frames,
)
from eendream.progress import progress
from eendream.recipe import as_array

BATCH_VALUES, LARGEST_BATCH, GPU_FACTOR = 128 * 84 * 84, 4096, 16
UNKNOWN_TIME = 2**24  # what timers hold if the episode's past is not known


@dataclass(frozen=True)
class Batch:
    """What really followed a batch of states."""

    last: Tensor  # uint8 (B, C, H, W), the real frame before, of which a state may hold a copy
    actions: Tensor  # (B,), or if continuous (B, parts)
    frames: Tensor  # uint8 (B, predicted, C, H, W)
    rewards: Tensor  # (B,)
    terminated: Tensor  # (B,)
    oversampling: Tensor  # (B,), how much more often each is drawn than by a uniform draw
    # For a model with a `horizon`: that many steps, with NaN frames past the episode's end.
    future_actions: Any = None
    future_frames: Any = None

    def rows(self, which: slice) -> "Batch":
        return Batch(**{name: x[which] for name, x in vars(self).items() if x is not None})


def on_device(model: WorldModel, array: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(array, device=model.latents.device)


def real_state(model: WorldModel, data: Episodes, positions: np.ndarray) -> State:
    past = data.past(positions, model.history)
    state = model.start(on_device(model, past.frames), on_device(model, past.actions))
    return with_timers(state, on_device(model, data.timers(positions)))


def with_timers(state: State, timers: Tensor) -> State:
    """For a model that counts the steps since the start and since the last reward, (B, 2)."""
    return state | {"timers": timers} if "timers" in state else state


def observed_state(model: WorldModel, observations: Any, actions: Any = None) -> State:
    """The state, as a batch of one, after an episode's observations and the actions between them.

    What lies further back is filled up as at the start of an episode.
    """
    recipe, seen = model.recipe, as_array([model.recipe.flat(x) for x in observations])
    shape = recipe.observation_space().shape
    if seen.shape[1:] != shape or seen.dtype != recipe.dtype or len(seen) == 0:
        raise InputError(f"observations must be a list of {recipe.dtype} arrays of shape {shape}.")
    taken = recipe.blank_actions(model.history)
    if len(seen) > 1 or (actions is not None and len(actions)):
        taken = np.concatenate([taken, recipe.checked_actions(actions, (len(seen) - 1,))])
    stacks = recipe.frames(seen)
    frames = np.concatenate([stacks[:1, 0].repeat(model.history, 0), stacks[:-1, 0], stacks[-1]])
    state = model.start(*(on_device(model, x[None, -model.history :]) for x in (frames, taken)))
    age = len(seen) - 1 if (stacks[0] == stacks[0, :1]).all() else UNKNOWN_TIME
    return with_timers(state, on_device(model, np.full((1, 2), age)))


def real_batch(model: WorldModel, data: Episodes, positions: np.ndarray) -> Batch:
    future = data.future(positions, model.predicted)
    arrays = future.actions[:, 0], future.frames, future.rewards[:, 0], future.terminated[:, 0]
    uniform = np.ones(len(positions), np.float32)
    further = []
    if model.horizon:
        numbers = positions[:, None] + np.arange(1, model.horizon + 1)
        within = np.minimum(numbers, data.stops[data.episode_of(positions), None] - 1)
        further = [data.actions(within), data.frames(within)]
        further[1][within < numbers] = np.nan
    return Batch(
        *(on_device(model, x) for x in (data.frames(positions), *arrays, uniform, *further))
    )


def batches(model: WorldModel, positions: np.ndarray) -> Iterator[np.ndarray]:
    values = BATCH_VALUES * (1 if model.latents.is_cpu else GPU_FACTOR)
    size = np.clip(values // math.prod(model.recipe.frame_shape), 1, LARGEST_BATCH)
    for first in progress(range(0, len(positions), size), "batches", delay=3, leave=False):
        yield positions[first : first + size]


def draw_latent(model: WorldModel, mode: str, count: int, rng: np.random.Generator) -> Latent:
    """z for the modes that need no input: "sampled", "uniform" and "zero"."""
    if mode == "sampled":
        return Sampled(on_device(model, rng.random((count, model.noise_size), np.float32)))
    if mode == "uniform" and model.latent_size:
        return Given(model.latents[rng.integers(len(model.latents), size=count)])
    if mode not in ("uniform", "zero"):
        raise InputError(f"latent must be sampled, uniform or zero here, not {mode!r}.")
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
        actions = data.actions(positions + step + 1)
        if mode == "encoded":
            truth = data.future(positions + step, model.predicted).frames
            latent: Latent = Encoded(on_device(model, truth))
        else:
            latent = draw_latent(model, mode, len(positions), rng)
        prediction = model.step(state, on_device(model, actions), latent)
        require_frames(model, state := prediction.state, len(positions))
        yield prediction


@torch.no_grad()
def encoded_latents(model: WorldModel, data: Episodes, positions: np.ndarray) -> torch.Tensor:
    """The z of the recorded step after each position."""
    latents = []
    for batch in batches(model, positions):
        state, truth = real_state(model, data, batch), real_batch(model, data, batch)
        latents.append(model.infer(state, truth.actions, truth.frames))
    return torch.cat(latents)
