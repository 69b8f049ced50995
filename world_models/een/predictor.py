"""The tile model's deterministic prediction, f(x, 0). It works only where change is likely."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import ActionEmbedding
from eendream.een.grid import Grid
from eendream.een.layers import GatedBlock, frame_max, zero_linear
from eendream.een.sketch import DARKER, LEVEL_UNIT, MAPS, PAINT, Sketch
from eendream.protocol import State
from eendream.recipe import Recipe

GATE_WIDTH = 16
SUMMARY_WIDTH = 96
KEY_WIDTH = 64
PROFILE_UNIT = 64
GATE_THRESHOLD = math.log(0.02)  # tiles with lower odds of changing are copied


@dataclass(frozen=True)
class Forecast:
    sketch: Sketch
    last_tiles: Tensor  # uint8 (B, tiles, values)
    gate_logits: Tensor  # (B, tiles)
    summary: Tensor  # (B, SUMMARY_WIDTH), of the whole frame and the actions


class Gate(nn.Module):
    """A thin network over all tiles: which of them may change?"""

    def __init__(self, recipe: Recipe, grid: Grid, embedding: int) -> None:
        super().__init__()
        self.grid = grid
        self.narrow = nn.Linear(embedding, GATE_WIDTH)
        self.first = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.second = nn.Conv2d(GATE_WIDTH, GATE_WIDTH, 3, padding=1)
        self.actions = ActionEmbedding(recipe, GATE_WIDTH + SUMMARY_WIDTH)
        self.layout = nn.Linear(grid.tiles * GATE_WIDTH, SUMMARY_WIDTH)
        self.presence = nn.Linear(embedding + GATE_WIDTH, SUMMARY_WIDTH)
        self.profile = nn.Linear(grid.channels * (grid.height + grid.width), SUMMARY_WIDTH)
        self.mix = nn.Sequential(GatedBlock(SUMMARY_WIDTH), GatedBlock(SUMMARY_WIDTH))
        self.norm = nn.LayerNorm(SUMMARY_WIDTH)
        self.near = zero_linear(GATE_WIDTH, 1)
        self.far = zero_linear(SUMMARY_WIDTH, grid.tiles)

    def forward(self, embedded: Tensor, state: State, actions: Tensor) -> tuple[Tensor, Tensor]:
        local, overall = self.actions(state, actions).split([GATE_WIDTH, SUMMARY_WIDTH], dim=1)
        image = self.narrow(embedded).unflatten(1, (self.grid.rows, -1)).permute(0, 3, 1, 2)
        image = image + F.relu(self.first(image) + local[:, :, None, None])
        features = F.relu(self.second(image)).permute(0, 2, 3, 1).flatten(1, 2)
        strongest = torch.cat([embedded.max(1).values, features.max(1).values], dim=1)
        summary = overall + self.layout(features.flatten(1)) + self.presence(strongest)
        # When did each row and each column last change? That times what has left the picture.
        profile = torch.cat([state["trail"].amax(2), state["trail"].amax(3)], dim=2).flatten(1)
        summary = self.norm(self.mix(summary + self.profile(profile / PROFILE_UNIT)))
        return self.near(features)[..., 0] + self.far(summary) + GATE_THRESHOLD - 1, summary


class Predictor(nn.Module):
    neighbours: Tensor
    differencing: Tensor
    background: Tensor  # the median training frame, (tiles, values)

    def __init__(
        self, recipe: Recipe, grid: Grid, embedding: int, reach: int, width: int, depth: int
    ) -> None:
        super().__init__()
        self.grid, self.context = grid, recipe.context
        self.register_buffer("neighbours", grid.neighbours(reach), persistent=False)
        self.register_buffer("differencing", _differencing(recipe.context), persistent=False)
        self.register_buffer("background", torch.zeros(grid.tiles, grid.values))
        self.embed = nn.Linear((recipe.context + 1) * grid.values, embedding)
        self.embed_place = nn.Parameter(torch.zeros(grid.tiles, embedding))
        self.gate = Gate(recipe, grid, embedding)
        self.gather = nn.Linear(self.neighbours.shape[1] * embedding, width)
        self.row_place = nn.Embedding(grid.rows, width, _weight=torch.zeros(grid.rows, width))
        self.column_place = nn.Embedding(
            grid.columns, width, _weight=torch.zeros(grid.columns, width)
        )
        self.actions = ActionEmbedding(recipe, width)
        self.blocks = nn.ModuleList(GatedBlock(width) for _ in range(depth))
        self.tell = nn.Linear(width, KEY_WIDTH)
        self.hear = zero_linear(KEY_WIDTH + SUMMARY_WIDTH, width)
        self.norm = nn.LayerNorm(width)
        self.maps = zero_linear(width, MAPS * grid.values)
        self.keys = nn.Linear(width, KEY_WIDTH)
        with torch.no_grad():
            self.maps.bias.view(MAPS, -1)[PAINT] = -2
            self.maps.bias.view(MAPS, -1)[DARKER:] = -7

    def forward(self, state: State, actions: Tensor, most_tiles: int | None = None) -> Forecast:
        grid, batch = self.grid, len(actions)
        inputs = grid.cut(torch.cat([state["frames"].flatten(1, 2), state["trail"]], dim=1))
        # Differencing the weights is the same as differencing the frames, and far cheaper.
        weight = self.differencing @ self.embed.weight.unflatten(1, (self.context + 1, -1))
        embedded = F.linear(inputs.float(), weight.flatten(1))
        embedded = F.relu(embedded + (self.embed.bias + self.embed_place))
        gate_logits, summary = self.gate(embedded, state, actions)
        chosen = gate_logits > GATE_THRESHOLD
        if most_tiles is not None and chosen.sum() > most_tiles:
            chosen = gate_logits > gate_logits.flatten().topk(most_tiles).values[-1]
        frames, tiles = chosen.nonzero().unbind(1)

        around = self.neighbours[tiles]
        numbers = frames[:, None] * grid.tiles + around.clamp(min=0)
        window = embedded.flatten(0, 1).index_select(0, numbers.flatten())
        window = window * (around >= 0).view(-1, 1)
        features = self.gather(window.view(len(tiles), self.gather.in_features))
        features = features + self.actions(state, actions).index_select(0, frames)
        features = features + self.row_place(tiles // grid.columns)
        features = features + self.column_place(tiles % grid.columns)
        features = self.blocks[0](features)
        # Tiles hear of each other, as a score must of a hit that is far away.
        news = torch.cat([frame_max(self.tell(features), frames, batch), summary], dim=1)
        features = features + self.hear(news).index_select(0, frames)
        for block in self.blocks[1:]:
            features = block(features)
        features = self.norm(features)

        last_tiles = inputs.unflatten(2, (self.context + 1, -1))[:, :, self.context - 1]
        before = last_tiles[frames, tiles].float()
        maps = self.maps(features).unflatten(1, (MAPS, -1))
        background, keys = self.background[tiles], self.keys(features)
        sketch = Sketch(grid, batch, frames, tiles, before, background, maps, keys)
        return Forecast(sketch, last_tiles, gate_logits, summary)


def _differencing(context: int) -> Tensor:
    """Maps weights on (differences of frames, last frame, trail) to weights on (frames, trail)."""
    matrix = torch.eye(context + 1)
    for older in range(context - 1):
        matrix[older, older], matrix[older + 1, older] = -4, 4
    return matrix / LEVEL_UNIT
