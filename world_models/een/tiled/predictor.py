"""The tile model's deterministic prediction, f(x, 0). It works only where change is likely."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import recent_actions
from eendream.een.heads import ActionEmbedding, action_code
from eendream.een.layers import GatedBlock, frame_max, zero_embedding, zero_linear
from eendream.een.tiled.config import TiledConfig
from eendream.een.tiled.gate import SUMMARY_WIDTH, Gate
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.motion import Motion, Vectors
from eendream.een.tiled.prediction import (
    DARKER,
    FAINT,
    LEVEL_UNIT,
    MAPS,
    MOTION_GAIN,
    PAINT,
    TilePrediction,
)
from eendream.models.protocol import Latent, State
from eendream.recipe import Recipe
from eendream.training.devices import bfloat16_pays

KEY_WIDTH = 64
GATE_MARGIN = 1.0  # in log-odds; a tile that only just gets through must have been trained on
PRIOR_BIAS_GAIN = 10.0  # a pixel gets few marks, so each must teach much


@dataclass(frozen=True)
class PredictorOutput:
    prediction: TilePrediction
    last_tiles: Tensor  # uint8 (B, tiles, values)
    gate_logits: Tensor  # (B, tiles)
    summary: Tensor  # (B, SUMMARY_WIDTH), of the whole frame and the actions
    ending: Tensor | None  # (B,), the clock's log-odds
    vectors: Vectors | None

    def drawn(self, tiles: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """What the outcome is read from, once the frames' `tiles` are drawn."""
        ours = self.prediction
        return ours.keys, ours.pick(tiles) - ours.before, ours.frames, self.summary


class Predictor(nn.Module):
    neighbours: Tensor
    differencing: Tensor
    background: Tensor  # the median training frame, (tiles, values)

    def __init__(self, recipe: Recipe, grid: Grid, config: TiledConfig) -> None:
        super().__init__()
        self.grid, self.context = grid, recipe.context
        embedding, width = config.embedding, config.width
        self.before_motion = min(config.depth, 2)  # blocks
        self.register_buffer("neighbours", grid.neighbours(config.reach), persistent=False)
        self.register_buffer("differencing", _differencing(recipe.context), persistent=False)
        self.register_buffer("background", torch.zeros(grid.tiles, grid.values))
        self.embed = nn.Linear((recipe.context + 1) * grid.values, embedding)
        self.embed_place = nn.Parameter(torch.zeros(grid.tiles, embedding))
        self.gate = Gate(recipe, grid, config)
        self.gather = nn.Linear(self.neighbours.shape[1] * embedding, width)
        self.row_place = zero_embedding(grid.rows, width)
        self.column_place = zero_embedding(grid.columns, width)
        self.actions = ActionEmbedding(recipe, width)
        self.blocks = nn.ModuleList(GatedBlock(width) for _ in range(config.depth))
        self.pool = nn.Linear(width, KEY_WIDTH)
        self.broadcast = zero_linear(KEY_WIDTH + SUMMARY_WIDTH, width)
        self.norm = nn.LayerNorm(width)
        self.maps = zero_linear(width, MAPS * grid.values)
        self.keys = nn.Linear(width, KEY_WIDTH)
        # How much each pixel attracts marks. Things enter a scene at a few exact places, and so
        # rarely that the layers are slow to learn them.
        self.prior_bias = nn.Parameter(torch.zeros(grid.tiles, MAPS - DARKER, grid.values))
        self.motion = Motion(grid, config.motion, width) if config.motion else None
        with torch.no_grad():
            self.maps.bias.view(MAPS, -1)[PAINT] = -2
            self.maps.bias.view(MAPS, -1)[DARKER:] = -10

    def forward(
        self,
        state: State,
        actions: Tensor,
        latent: Latent,
        config: TiledConfig,
        most_tiles: int | None = None,
    ) -> PredictorOutput:
        """With `most_tiles`, for training, it picks about as many at most."""
        grid, history = self.grid, state["motion_history"]
        taken = action_code(recent_actions(state, actions), self.actions.knots)
        inputs = grid.cut(torch.cat([state["frames"].flatten(1, 2), history], dim=1))
        # Differencing the weights is the same as differencing the frames, and far cheaper.
        weight = self.differencing @ self.embed.weight.unflatten(1, (self.context + 1, -1))
        embedded = F.linear(inputs.float(), weight.flatten(1))
        embedded = F.relu(embedded + (self.embed.bias + self.embed_place))
        profile = torch.cat([history.amax(2), history.amax(3)], dim=2)
        gate_logits, summary, ending = self.gate(embedded, profile, taken, state.get("timers"))
        chosen = gate_logits > math.log(config.gate_odds) - GATE_MARGIN * (most_tiles is not None)
        reduced = most_tiles is not None and self.training
        reduced = reduced and bfloat16_pays(chosen.device, 2 * config.width**2)
        if most_tiles is not None and (reduced or chosen.sum() > most_tiles):
            chosen = _likeliest(gate_logits, min(int(chosen.sum()), most_tiles))
        frames, tiles = chosen.nonzero().unbind(1)

        last_tiles = inputs.unflatten(2, (self.context + 1, -1))[:, :, self.context - 1]
        before, last = last_tiles[frames, tiles].float(), state["frames"][:, -1]
        with torch.autocast(chosen.device.type, torch.bfloat16, enabled=reduced):
            features = self.encode(embedded, frames, tiles, taken, summary)
            vectors, moved = None, []
            if self.motion:
                foreground = (last_tiles - self.background).abs() > FAINT
                moving = (foreground & (inputs[..., -grid.values :] > 0)).sum(2) / grid.channels
                scene = frames, tiles, last, self.background, moving
                vectors = self.motion.choose(features, *scene, latent, config.motion_cutoff)
                copies = self.motion.copies(last, frames, tiles, vectors.chosen)
                moved = [before, copies, vectors.chosen]
            maps, keys = self.decode(features, tiles, *moved)
        prediction = TilePrediction(
            grid, len(actions), frames, tiles, before, self.background[tiles], maps, keys
        )
        return PredictorOutput(prediction, last_tiles, gate_logits, summary, ending, vectors)

    def encode(
        self, embedded: Tensor, frames: Tensor, tiles: Tensor, taken: Tensor, summary: Tensor
    ) -> Tensor:
        """The features of N chosen tiles, from the embeddings of the tiles around them."""
        table = F.pad(embedded, (0, 0, 1, 0)).flatten(0, 1)  # outside is a row of zeros
        numbers = frames.unsqueeze(1) * (1 + self.grid.tiles) + 1 + self.neighbours[tiles]
        window = table.index_select(0, numbers.flatten()).view(-1, self.gather.in_features)
        places = (self.row_place.weight[:, None] + self.column_place.weight).flatten(0, 1)
        features = self.gather(window) + places.index_select(0, tiles)
        first, *rest = self.blocks
        features = first(features + self.actions.linear(taken).index_select(0, frames))
        # Tiles hear of each other, as a score must of a hit that is far away.
        pooled = frame_max(self.pool(features).float(), frames, summary)
        pooled = self.broadcast(torch.cat([pooled, summary], dim=1))
        features = features + pooled.index_select(0, frames)
        for block in rest[: self.before_motion - 1]:
            features = block(features)
        return features

    def decode(self, features: Tensor, tiles: Tensor, *moved: Tensor) -> tuple[Tensor, Tensor]:
        """Their maps and keys. `moved` is for `Motion.embed`, if there are motion vectors."""
        if self.motion:
            embedded, copy = self.motion.embed(*moved)
            features = features + embedded
        for block in list(self.blocks)[self.before_motion :]:
            features = block(features)
        features = self.norm(features)
        copied = self.background.new_zeros(self.grid.tiles, DARKER * self.grid.values)[tiles]
        if self.motion:
            copied = self.motion.maps(features, copy, moved[0], self.background[tiles])
        prior_bias = (PRIOR_BIAS_GAIN * self.prior_bias).flatten(1).index_select(0, tiles)
        maps = self.maps(features) + torch.cat([copied, prior_bias], dim=1)
        return maps.unflatten(1, (MAPS, -1)), self.keys(features).float()


def _likeliest(logits: Tensor, count: int) -> Tensor:
    """A mask of a few more than `count`. Libraries plan a product anew for each new size."""
    step = 2 ** max(count.bit_length() - 3, 4)
    best = logits.flatten().topk(min(count + step - count % step, logits.numel())).indices
    return (
        logits.new_zeros(logits.numel(), dtype=torch.bool).index_fill(0, best, True).view_as(logits)
    )


def _differencing(context: int) -> Tensor:
    """Maps weights on (frame differences, last frame, history) to ones on (frames, history)."""
    matrix = torch.eye(context + 1)
    for older in range(context - 1):
        matrix[older, older], matrix[older + 1, older] = -MOTION_GAIN, MOTION_GAIN
    return matrix / LEVEL_UNIT
