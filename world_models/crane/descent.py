"""Generative backpropagation in large batches, with the recorded actions to keep V unfolded."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.crane.model import CraneModel
from eendream.crane.walk import Walk
from eendream.training.muon import Muon

BATCH = 4096
RATE, STATE_RATE = 1e-2, 0.1
ORDER_WEIGHT, SHAPE_WEIGHT = 1.0, 0.05


class Descent(nn.Module):
    """V starts at zero, and descends together with the observation function's weights.

    Pictures alone leave V free to fold or bend. A second loss asks that each action move the
    state alike wherever it moves it at all. How it moves it is learned, not given.
    """

    def __init__(self, model: CraneModel, walk: Walk, seed: int) -> None:
        super().__init__()
        self.model, self.seed = model, seed
        self.states = nn.Parameter(torch.zeros(len(walk.pictures), model.config.dimensions))
        self.pictures, self.places = torch.from_numpy(walk.pictures), model.places()
        moved = walk.moves[walk.moves[:, 0] != walk.moves[:, 2]]
        self.moves = torch.from_numpy(np.unique(moved, axis=0))
        self.optimizer = Muon(model.observation, RATE)
        self.optimizer.add_param_group({"params": [self.states], "matrix": False})

    def learn(self, step: int, fraction: float) -> float:
        rng = np.random.default_rng([self.seed, step])
        pictures, pixels = (
            torch.from_numpy(rng.integers(n, size=BATCH)) for n in self.pictures.shape[:2]
        )
        wanted = self.pictures[pictures, pixels] / 255
        colours = self.model.observation(self.places[pixels], self.states.index_select(0, pictures))
        # Beyond black or white is as good as black or white.
        beyond = (wanted == 1) & (colours > 1) | (wanted == 0) & (colours < 0)
        error = ((colours - wanted) * ~beyond).square().mean()
        self.optimizer.zero_grad()
        (error + ORDER_WEIGHT * self._disorder()).backward()
        for group, rate in zip(self.optimizer.param_groups, (RATE, RATE, STATE_RATE), strict=True):
            group["lr"] = rate * min((step + 1) / 50, 1 - fraction)
        self.optimizer.step()
        return error.item()

    def _disorder(self) -> Tensor:
        centred = self.states - self.states.mean(0)
        # Unit covariance rules out the easy way to order: all states alike.
        shape = (centred.T @ centred / len(centred) - torch.eye(centred.shape[1])).square().sum()
        before, actions, after = self.moves.unbind(1)
        changes = self.states.index_select(0, after) - self.states.index_select(0, before)
        members = F.one_hot(actions, len(self.model.recipe.actions)).float()
        usual = members.T @ changes / members.sum(0).clamp(min=1)[:, None]
        scatter = (changes - members @ usual).square().sum() / max(len(changes), 1)
        return scatter + SHAPE_WEIGHT * (shape + self.states.mean(0).square().sum())
