"""The tile model's first look at a frame."""

import math

import torch
from torch import Tensor, nn

from eendream.een.heads import ActionEmbedding
from eendream.een.layers import GatedBlock, zero_linear
from eendream.een.tiled.clock import Clock
from eendream.een.tiled.grid import Grid
from eendream.recipe import Recipe

GATE_WIDTH = 16
SUMMARY_WIDTH = 96
PROFILE_UNIT = 64
GATE_BIAS = math.log(0.02) - 1  # most tiles do not change


class Gate(nn.Module):
    """A thin network over all tiles: which of them may change?"""

    def __init__(self, recipe: Recipe, grid: Grid, embedding: int, clock: bool) -> None:
        super().__init__()
        self.grid = grid
        self.narrow = nn.Linear(embedding, GATE_WIDTH)
        self.first = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.second = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.actions = ActionEmbedding(recipe, GATE_WIDTH + SUMMARY_WIDTH)
        self.layout = nn.Linear(grid.tiles * GATE_WIDTH, SUMMARY_WIDTH)
        self.presence = nn.Linear(embedding + GATE_WIDTH, SUMMARY_WIDTH)
        lines = grid.channels * (grid.height + grid.width)
        self.profile = nn.Linear(lines, SUMMARY_WIDTH)
        self.clock = Clock(lines) if clock else None
        self.end_embedding = nn.Parameter(torch.randn(SUMMARY_WIDTH))
        self.mix = GatedBlock(SUMMARY_WIDTH)
        self.norm = nn.LayerNorm(SUMMARY_WIDTH)
        self.near = zero_linear(GATE_WIDTH, 1)
        self.far = zero_linear(SUMMARY_WIDTH, grid.tiles)

    def forward(
        self, embedded: Tensor, profile: Tensor, recent: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each tile's log-odds of changing, a summary of frame and actions, and the clock's say.

        `profile` is the motion history's maximum in each column and each row.
        """
        local, overall = self.actions(recent).split([GATE_WIDTH, SUMMARY_WIDTH], dim=1)
        image = self.narrow(embedded).unflatten(1, (self.grid.rows, -1)).permute(0, 3, 1, 2)
        image = image + self.first(image).add_(local[:, :, None, None]).relu_()
        features = self.second(image).relu_().permute(0, 2, 3, 1).flatten(1, 2)
        strongest = torch.cat([embedded.amax(1), features.amax(1)], dim=1)
        summary = overall + self.layout(features.flatten(1)) + self.presence(strongest)
        summary = self.norm(self.mix(summary + self.profile(profile.flatten(1) / PROFILE_UNIT)))
        ending = self.clock(profile) if self.clock else summary.new_full((len(summary),), -30)
        summary = summary + ending.detach().sigmoid()[:, None] * self.end_embedding
        logits = self.near(features)[..., 0] + self.far(summary) + GATE_BIAS
        return logits, summary, ending
