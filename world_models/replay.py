"""Recorded episodes as a model's inputs and targets."""

import numpy as np
import torch

from eendream.een.base import Truth
from eendream.episodes import Episodes
from eendream.protocol import State, WorldModel


def on_device(model: WorldModel, array: np.ndarray) -> torch.Tensor:
    return torch.as_tensor(array, device=model.latents.device)


def real_state(model: WorldModel, data: Episodes, positions: np.ndarray) -> State:
    past = data.past(positions, model.history)
    return model.start(on_device(model, past.frames), on_device(model, past.actions))


def real_truth(model: WorldModel, data: Episodes, positions: np.ndarray) -> Truth:
    future = data.future(positions, model.predicted)
    arrays = future.actions[:, 0], future.frames, future.rewards[:, 0], future.terminated[:, 0]
    return Truth(*(on_device(model, array) for array in (data.frames(positions), *arrays)))
