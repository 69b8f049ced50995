"""Latents as actions: this is what makes a video without actions playable."""

from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.vq import kmeans, vq

from eendream.errors import InputError, require_range
from eendream.models.protocol import Given, WorldModel
from eendream.models.rollouts import on_device
from eendream.recipe import MOST_ACTIONS


class Moves:
    """An action is z itself, or the number of one of `count` clusters of the stored latents."""

    def __init__(self, model: WorldModel, count: int | None) -> None:
        self.model, latents = model, model.latents.cpu().numpy()
        recipe = replace(model.recipe, whole_actions=False)
        distinct = len(np.unique(latents, axis=0))
        if distinct < 2:
            raise InputError("This model's z never varies, so it cannot serve as an action.")
        if count is None:
            high = np.maximum(np.ceil(np.abs(latents).max(0)), 1).tolist()
            names = tuple(f"Z{number}" for number in range(model.latent_size))
            self.recipe = replace(recipe, actions=names, bounds=tuple((-x, x) for x in high))
            return
        require_range("moves", count, 2, min(distinct, MOST_ACTIONS))
        centres, _ = kmeans(latents, count, rng=0)
        sizes = np.bincount(vq(latents, centres)[0], minlength=len(centres))
        # Real latents, since a mean of them may mean nothing. The commonest move comes first.
        self.latents = latents[vq(centres[np.argsort(-sizes, kind="stable")], latents)[0]]
        names = tuple(f"MOVE{number}" for number in range(len(centres)))
        self.recipe = replace(recipe, actions=names, bounds=None)

    def inputs(self, actions: np.ndarray) -> tuple[torch.Tensor, Given]:
        """What the model steps with. If it takes actions of its own, it gets the blank one."""
        z = actions if self.recipe.continuous else self.latents[actions]
        blank = self.model.recipe.blank_actions(len(actions))
        return on_device(self.model, blank), Given(on_device(self.model, z))
