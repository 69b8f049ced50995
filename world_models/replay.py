"""Real frames as a model's inputs and targets."""

from typing import Any

import numpy as np
import torch

from eendream.een.base import Truth
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.protocol import State, WorldModel
from eendream.recipe import as_array


def on_device(model: WorldModel, array: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(array, device=model.latents.device)


def real_state(model: WorldModel, data: Episodes, positions: np.ndarray) -> State:
    past = data.past(positions, model.history)
    return model.start(on_device(model, past.frames), on_device(model, past.actions))


def observed_state(model: WorldModel, observations: Any, actions: Any = None) -> State:
    """The state, as a batch of one, after an episode's observations and the actions between them.

    What lies further back is filled up as at the start of an episode.
    """
    recipe, seen = model.recipe, as_array(observations)
    shape = recipe.observation_space().shape
    if seen.shape[1:] != shape or seen.dtype != recipe.dtype or len(seen) == 0:
        raise InputError(f"observations must be a list of {recipe.dtype} arrays of shape {shape}.")
    taken = recipe.blank_actions(model.history)
    if len(seen) > 1 or (actions is not None and len(actions)):
        taken = np.concatenate([taken, recipe.checked_actions(actions, (len(seen) - 1,))])
    stacks = recipe.frames(seen)
    frames = np.concatenate([stacks[:1, 0].repeat(model.history, 0), stacks[:-1, 0], stacks[-1]])
    return model.start(*(on_device(model, x[None, -model.history :]) for x in (frames, taken)))


def real_truth(model: WorldModel, data: Episodes, positions: np.ndarray) -> Truth:
    future = data.future(positions, model.predicted)
    arrays = future.actions[:, 0], future.frames, future.rewards[:, 0], future.terminated[:, 0]
    uniform = np.ones(len(positions), np.float32)
    return Truth(*(on_device(model, x) for x in (data.frames(positions), *arrays, uniform)))
