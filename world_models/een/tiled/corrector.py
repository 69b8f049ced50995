"""The tile model's conditional step: how one mark of z changes a prediction."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.layers import GatedBlock, zero_embedding, zero_linear
from eendream.een.tiled.config import TiledConfig
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.prediction import (
    DARKER,
    LEVEL,
    LEVEL_UNIT,
    MAPS,
    MARK_SIZE,
    MOTION_GAIN,
    PAINT,
    TilePrediction,
)
from eendream.een.tiled.predictor import KEY_WIDTH

DISTANCE_GAIN = 4.0  # each distance is met seldom, so each meeting must teach much


class Corrector(nn.Module):
    """Looks at a patch that is centred on the mark, and adds to the maps there.

    Centred, most corrections are alike wherever they happen: draw the thing here, and make its
    other places unlikely. So they are learned from few events, and they stay sharp even where
    the prior puts a mark a little wrong.
    """

    offsets: Tensor
    gains: Tensor

    def __init__(self, grid: Grid, config: TiledConfig) -> None:
        super().__init__()
        self.grid, radius, width = grid, config.radius, config.width
        self.register_buffer("offsets", torch.arange(-radius, radius + 1), persistent=False)
        gains = torch.full((MAPS, 1), 2.0)  # log-odds have further to move than levels
        gains[LEVEL] = 0.25
        self.register_buffer("gains", gains, persistent=False)
        patch = grid.channels * len(self.offsets) ** 2
        self.look = nn.Linear(3 * patch + KEY_WIDTH, width)
        self.kind = nn.Embedding(2 * grid.channels, width)
        self.place = zero_embedding(grid.values, width)
        self.blocks = nn.Sequential(GatedBlock(width), GatedBlock(width), nn.LayerNorm(width))
        self.near = zero_linear(width, MAPS * patch)
        self.query = nn.Linear(width, KEY_WIDTH)
        self.far = zero_linear(KEY_WIDTH, MAPS * grid.values)
        nn.init.normal_(self.kind.weight, std=0.3)
        # A row for each row of the frame, and then for each column: a brick's edges do not show.
        self.lines = zero_embedding(grid.height + grid.width, width) if config.absolute else None
        self.distances = None
        if config.relative:  # a row for each distance down, and then for each across
            count = 2 * (grid.height + grid.width)
            self.distances = zero_embedding(count, KEY_WIDTH)

    def forward(self, prediction: TilePrediction, marks: Tensor, recent: Tensor) -> TilePrediction:
        """`recent` is the last two frames, (B, 2, C, H, W). Each predicted frame has a mark."""
        grid, count = self.grid, len(prediction.tiles)
        frames = marks[:, 0].nonzero()[:, 0]
        _, channel, row, column = marks[frames].unbind(1)
        row_numbers = prediction.row_numbers()

        # Index the patch's values, (M, C, side, side), in the frame and in the prediction.
        which = frames.view(-1, 1, 1, 1)
        channels = torch.arange(grid.channels, device=marks.device).view(-1, 1, 1)
        rows = row.view(-1, 1, 1, 1) + self.offsets[:, None]
        columns = column.view(-1, 1, 1, 1) + self.offsets
        ys, xs = rows.clamp(0, grid.height - 1), columns.clamp(0, grid.width - 1)
        tiles, places = grid.locate(channels, ys, xs)
        # Whatever is outside the frame or the prediction goes to a spare row.
        owners = torch.where((ys == rows) & (xs == columns), row_numbers[which, tiles], count)
        spots = (owners * grid.values + places).flatten(1)

        maps = prediction.maps.detach()
        expected = maps[:, PAINT].sigmoid() * (maps[:, LEVEL] - prediction.unpainted() / LEVEL_UNIT)
        previous, last = (recent[which, age, channels, ys, xs].flatten(1) for age in (0, 1))
        tile, _ = grid.locate(channel, row, column)
        seen = [
            MOTION_GAIN * F.pad(expected, (0, 0, 0, 1)).flatten()[spots],
            MOTION_GAIN * (last.float() - previous) / LEVEL_UNIT,
            last / (2 * LEVEL_UNIT),
            F.pad(prediction.keys, (0, 0, 0, 1)).index_select(0, row_numbers[frames, tile]),
        ]
        near, queries = self.trunk(torch.cat(seen, dim=1), marks[frames])
        shift = near.new_zeros(MAPS, (count + 1) * grid.values)
        shift = shift.index_add(1, spots.flatten(), near.transpose(0, 1).flatten(1))
        shift = shift.view(MAPS, count + 1, -1)[:, :count].transpose(0, 1)
        queries = queries.index_select(0, torch.searchsorted(frames, prediction.frames))
        far = self.far_shift(queries * prediction.keys, prediction.tiles, marks[prediction.frames])
        return replace(prediction, maps=prediction.maps + shift + far)

    def trunk(self, seen: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
        """What M marks add to the maps of their patches, (M, MAPS, patch), and their queries."""
        sign, channel, row, column = _columns(marks)
        _, place = self.grid.locate(channel, row, column)
        features = self.look(seen) + self.place(place) + self.kind(channel * 2 + (sign > 0))
        if self.lines:
            features = features + self.lines(row) + self.lines(column + self.grid.height)
        features = self.blocks(features)
        return self._shift(self.near, features), self.query(features)

    def far_shift(self, matches: Tensor, tiles: Tensor, marks: Tensor) -> Tensor:
        """A mark also speaks to far tiles: what appeared here will not appear there."""
        if self.distances:
            grid, (*_, row, column) = self.grid, _columns(marks)
            down = tiles // grid.columns * grid.side - row + grid.height
            across = tiles % grid.columns * grid.side - column + grid.width + 2 * grid.height
            distances = self.distances(down) + self.distances(across)
            matches = matches * (1 + DISTANCE_GAIN * distances)
        return self._shift(self.far, matches)

    def _shift(self, layer: nn.Linear, features: Tensor) -> Tensor:
        return self.gains * layer(features).unflatten(1, (MAPS, -1))


def _columns(marks: Tensor) -> list[Tensor]:
    return [x.squeeze(1) for x in marks.chunk(MARK_SIZE, dim=1)]  # `unbind` cannot be traced


def with_fixed_picture(prediction: TilePrediction) -> TilePrediction:
    """Stop gradients into the picture. Only failures get marks, which would skew f(x, 0)."""
    maps = torch.cat([prediction.maps[:, :DARKER].detach(), prediction.maps[:, DARKER:]], dim=1)
    return replace(prediction, maps=maps)
