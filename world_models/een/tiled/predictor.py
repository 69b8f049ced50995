"""The tile model's deterministic prediction, f(x, 0). It works only where change is likely."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import recent_actions
from eendream.een.heads import ActionEmbedding
from eendream.een.layers import GatedBlock, frame_max, zero_linear
from eendream.een.tiled.gate import SUMMARY_WIDTH, Gate
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.prediction import (
    DARKER,
    LEVEL_UNIT,
    MAPS,
    MOTION_GAIN,
    PAINT,
    TilePrediction,
)
from eendream.models.protocol import State
from eendream.recipe import Recipe

KEY_WIDTH = 64
PRIOR_BIAS_GAIN = 10.0  # a pixel gets few marks, so each must teach much


@dataclass(frozen=True)
class PredictorOutput:
    prediction: TilePrediction
    last_tiles: Tensor  # uint8 (B, tiles, values)
    gate_logits: Tensor  # (B, tiles)
    summary: Tensor  # (B, SUMMARY_WIDTH), of the whole frame and the actions
    ending: Tensor  # (B,), the clock's log-odds


class Predictor(nn.Module):
    neighbours: Tensor
    differencing: Tensor
    background: Tensor  # the median training frame, (tiles, values)

    def __init__(
        self,
        recipe: Recipe,
        grid: Grid,
        embedding: int,
        reach: int,
        width: int,
        depth: int,
        clock: bool,
    ) -> None:
        super().__init__()
        self.grid, self.context = grid, recipe.context
        self.register_buffer("neighbours", grid.neighbours(reach), persistent=False)
        self.register_buffer("differencing", _differencing(recipe.context), persistent=False)
        self.register_buffer("background", torch.zeros(grid.tiles, grid.values))
        self.embed = nn.Linear((recipe.context + 1) * grid.values, embedding)
        self.embed_place = nn.Parameter(torch.zeros(grid.tiles, embedding))
        self.gate = Gate(recipe, grid, embedding, clock)
        self.gather = nn.Linear(self.neighbours.shape[1] * embedding, width)
        self.row_place = nn.Embedding(grid.rows, width, _weight=torch.zeros(grid.rows, width))
        self.column_place = nn.Embedding(
            grid.columns, width, _weight=torch.zeros(grid.columns, width)
        )
        self.actions = ActionEmbedding(recipe, width)
        self.blocks = nn.ModuleList(GatedBlock(width) for _ in range(depth))
        self.pool = nn.Linear(width, KEY_WIDTH)
        self.broadcast = zero_linear(KEY_WIDTH + SUMMARY_WIDTH, width)
        self.norm = nn.LayerNorm(width)
        self.maps = zero_linear(width, MAPS * grid.values)
        self.keys = nn.Linear(width, KEY_WIDTH)
        # How much each pixel attracts marks. Things enter a scene at a few exact places, and so
        # rarely that the layers are slow to learn them.
        self.prior_bias = nn.Parameter(torch.zeros(grid.tiles, MAPS - DARKER, grid.values))
        with torch.no_grad():
            self.maps.bias.view(MAPS, -1)[PAINT] = -2
            self.maps.bias.view(MAPS, -1)[DARKER:] = -10

    def forward(
        self, state: State, actions: Tensor, gate_level: float, most_tiles: int | None = None
    ) -> PredictorOutput:
        grid, recent = self.grid, recent_actions(state, actions)
        inputs = grid.cut(
            torch.cat([state["frames"].flatten(1, 2), state["motion_history"]], dim=1)
        )
        # Differencing the weights is the same as differencing the frames, and far cheaper.
        weight = self.differencing @ self.embed.weight.unflatten(1, (self.context + 1, -1))
        embedded = F.linear(inputs.float(), weight.flatten(1))
        embedded = F.relu(embedded + (self.embed.bias + self.embed_place))
        profile = torch.cat(
            [state["motion_history"].amax(2), state["motion_history"].amax(3)], dim=2
        )
        gate_logits, summary, ending = self.gate(embedded, profile, recent)
        chosen = gate_logits > gate_level
        if most_tiles is not None and chosen.sum() > most_tiles:
            chosen = gate_logits > gate_logits.flatten().topk(most_tiles).values[-1]
        frames, tiles = chosen.nonzero().unbind(1)

        around = self.neighbours[tiles]
        numbers = frames[:, None] * (1 + grid.tiles) + 1 + around  # outside is a row of zeros
        window = F.pad(embedded, (0, 0, 1, 0)).flatten(0, 1).index_select(0, numbers.flatten())
        maps, keys = self.trunk(window, frames, tiles, recent, summary)
        last_tiles = inputs.unflatten(2, (self.context + 1, -1))[:, :, self.context - 1]
        before, background = last_tiles[frames, tiles].float(), self.background[tiles]
        prediction = TilePrediction(
            grid, len(actions), frames, tiles, before, background, maps, keys
        )
        return PredictorOutput(prediction, last_tiles, gate_logits, summary, ending)

    def places(self) -> Tensor:
        return (self.row_place.weight[:, None] + self.column_place.weight).flatten(0, 1)

    def trunk(
        self, window: Tensor, frames: Tensor, tiles: Tensor, recent: Tensor, summary: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The maps and keys of N chosen tiles, from the embeddings of the tiles around them."""
        features = self.gather(window.view(len(tiles), self.gather.in_features))
        features += self.actions(recent).index_select(0, frames)
        features += self.places().index_select(0, tiles)
        first, *rest = self.blocks
        features = first(features)
        # Tiles hear of each other, as a score must of a hit that is far away.
        pooled = torch.cat([frame_max(self.pool(features), frames, len(summary)), summary], dim=1)
        features = features + self.broadcast(pooled).index_select(0, frames)
        for block in rest:
            features = block(features)
        features = self.norm(features)
        prior_bias = F.pad(
            PRIOR_BIAS_GAIN * self.prior_bias.index_select(0, tiles), (0, 0, DARKER, 0)
        )
        return self.maps(features).unflatten(1, (MAPS, -1)) + prior_bias, self.keys(features)


def _differencing(context: int) -> Tensor:
    """Maps weights on (frame differences, last frame, history) to ones on (frames, history)."""
    matrix = torch.eye(context + 1)
    for older in range(context - 1):
        matrix[older, older], matrix[older + 1, older] = -MOTION_GAIN, MOTION_GAIN
    return matrix / LEVEL_UNIT
