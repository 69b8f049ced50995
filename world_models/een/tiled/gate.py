"""The tile model's first look at a frame."""

import math

import torch
from torch import Tensor, nn

from eendream.een.heads import ActionEmbedding
from eendream.een.layers import GatedBlock, zero_linear
from eendream.een.tiled.clock import Clock, Timers
from eendream.een.tiled.config import TiledConfig
from eendream.een.tiled.grid import Grid
from eendream.recipe import Recipe

GATE_WIDTH = 16
SUMMARY_WIDTH = 96
PROFILE_UNIT = 64
GATE_BIAS = math.log(0.02) - 1  # most tiles do not change


class Gate(nn.Module):
    """A thin network over all tiles: which of them may change?"""

    def __init__(self, recipe: Recipe, grid: Grid, config: TiledConfig) -> None:
        super().__init__()
        self.grid, embedding = grid, config.embedding
        self.narrow = nn.Linear(embedding, GATE_WIDTH)
        self.first = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.second = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.actions = ActionEmbedding(recipe, GATE_WIDTH + SUMMARY_WIDTH)
        self.layout = nn.Linear(grid.tiles * GATE_WIDTH, SUMMARY_WIDTH)
        self.presence = nn.Linear(embedding + GATE_WIDTH, SUMMARY_WIDTH)
        lines = grid.channels * (grid.height + grid.width)
        self.profile = nn.Linear(lines, SUMMARY_WIDTH)
        self.clock = Clock(lines) if config.clock else None
        self.timers = Timers(SUMMARY_WIDTH) if config.timers else None
        self.end_embedding = nn.Parameter(torch.randn(SUMMARY_WIDTH))
        self.mix = GatedBlock(SUMMARY_WIDTH)
        self.norm = nn.LayerNorm(SUMMARY_WIDTH)
        self.near = zero_linear(GATE_WIDTH, 1)
        self.far = zero_linear(SUMMARY_WIDTH, grid.tiles)

    def forward(
        self, embedded: Tensor, profile: Tensor, taken: Tensor, timers: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Each tile's log-odds of changing, a summary of frame and actions, and the clock's say.

        `profile` is the motion history's maximum in each column and each row, and `taken` the
        actions' code.
        """
        local, overall = self.actions.linear(taken).split([GATE_WIDTH, SUMMARY_WIDTH], dim=1)
        image = self.narrow(embedded).unflatten(1, (self.grid.rows, -1)).permute(0, 3, 1, 2)
        image = image + (self.first(image) + local.unflatten(1, (-1, 1, 1))).relu()
        features = self.second(image).relu().permute(0, 2, 3, 1).flatten(1, 2)
        strongest = torch.cat([embedded.amax(1), features.amax(1)], dim=1)
        summary = overall + self.layout(features.flatten(1)) + self.presence(strongest)
        if self.timers:
            summary = summary + self.timers(timers)
        summary = self.norm(self.mix(summary + self.profile(profile.flatten(1) / PROFILE_UNIT)))
        ending = None
        if self.clock:
            ending = self.clock(profile)
            summary = summary + ending.detach().sigmoid().unsqueeze(1) * self.end_embedding
        return self.near(features).squeeze(2) + self.far(summary) + GATE_BIAS, summary, ending
