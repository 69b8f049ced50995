"""How unlike its training data a step is."""

import math

import torch
from torch import Tensor, nn

from eendream.een.heads import action_code, action_knots
from eendream.recipe import Recipe

CELLS = 12  # a side, to which pictures are pooled
COMPONENTS = 32
# The least spread of a feature: in grey levels or a vector's standard deviations; and of an action.
PIXEL_FLOOR, VECTOR_FLOOR, ACTION_FLOOR = 2.0, 0.01, 0.01
RESIDUAL_FLOOR = 0.05


class Novelty(nn.Module):
    """The Mahalanobis distance of a step's inputs from the data's, under probabilistic PCA.

    It sees the last frame, how it differs from the one before, and the action. It never sees the
    outcome, so chance does not raise it.
    """

    rows: Tensor
    columns: Tensor
    knots: Tensor

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.vector = recipe.vector
        self.register_buffer("knots", torch.from_numpy(action_knots(recipe)), persistent=False)
        for name, side in zip(("rows", "columns"), recipe.picture_size, strict=True):
            cells = torch.arange(side) * min(CELLS, side) // side
            members = (cells[:, None] == cells.unique()).float()
            self.register_buffer(name, members / members.sum(0), persistent=False)
        # Rows of the features' mean, their scale, and the components that the data explains.
        self.register_buffer("statistics", torch.empty(0), persistent=False)

    def inputs(self, frames: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The last two frames, or the only one twice, and the actions' code."""
        pair = frames[:, -2:].expand(-1, 2, *frames.shape[2:])
        return pair, action_code(actions[:, None], self.knots)

    def features(self, frames: Tensor, action: Tensor) -> Tensor:
        frames = frames.float()
        if not self.vector:
            frames = (frames @ self.columns).permute(0, 1, 2, 4, 3) @ self.rows
        before, last = (x.flatten(1) for x in frames.chunk(2, dim=1))
        return torch.cat([last, last - before, action], dim=1)

    def forward(self, frames: Tensor, action: Tensor) -> Tensor:
        mean, scale, components = self.statistics[0], self.statistics[1], self.statistics[2:]
        standard = (self.features(frames, action) - mean) * scale
        explained = standard @ components.T
        return ((standard * standard).sum(1) - (explained * explained).sum(1)).relu().sqrt()

    def fit(self, features: Tensor) -> None:
        action_size = self.knots.numel()
        mean, spread, size = features.mean(0), features.std(0, correction=0), features.shape[1]
        half = (size - action_size) // 2
        floor = VECTOR_FLOOR * spread[:half].repeat(2) + 1e-6 if self.vector else PIXEL_FLOOR
        spread[:-action_size] += floor
        spread[-action_size:] += ACTION_FLOOR
        _, values, directions = torch.linalg.svd((features - mean) / spread, full_matrices=False)
        variances = values.square() / len(features)
        rest = max(float(variances[COMPONENTS:].sum()) / size, RESIDUAL_FLOOR)
        shares = (1 - rest / variances[:COMPONENTS].clamp(min=rest)).sqrt()
        scale = 1 / (spread * math.sqrt(rest * size))
        components = shares[:, None] * directions[: len(shares)]
        self.statistics = torch.cat([mean[None], scale[None], components])
