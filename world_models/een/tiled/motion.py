"""Motion compensation, as in video codecs: a tile is drawn from a shifted copy of the last frame.

So a thing keeps its shape as it moves. Where the likeliest motion vector is wrong, z holds the
right one.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.layers import zero_embedding, zero_linear
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.matching import matching_costs
from eendream.een.tiled.prediction import FAINT, LEVEL_UNIT, MOTION_GAIN
from eendream.models.protocol import Encoded, Given, Latent

MARGIN = 1  # pixels of the copy around its tile, for moves by a part of a pixel
COST_UNIT = 64.0  # grey levels of matching error that weigh one nat
SMALL_THINGS_SAY = 0.25  # their vectors are only a guess, which should not outweigh the picture
LARGE_THING = 48  # moving pixels in a tile and its voters
NEIGHBOURS_SAY = 0.3  # in a tile's match, so that the tiles of one thing agree
VOTERS_REACH, VOTING_ROUNDS = 2, 2
RARE_PENALTY = 2.0  # on each nat that a vector lies under the cutoff
GAIN = 4.0  # log-odds


@dataclass(frozen=True)
class Vectors:
    """The motion vectors of N tiles, by their numbers."""

    chosen: Tensor
    z: Tensor
    loss: Tensor | None = None  # the prior's, if the truth is known


class Motion(nn.Module):
    around: Tensor
    voters: Tensor
    inner: Tensor

    def __init__(self, grid: Grid, reach: int, width: int) -> None:
        super().__init__()
        self.grid, self.reach, self.span = grid, reach, 2 * reach + 1
        self.count = self.span**2
        self.register_buffer("around", grid.neighbours(1), persistent=False)
        voters = grid.neighbours(VOTERS_REACH)
        voters = voters[voters != torch.arange(grid.tiles)[:, None]].view(grid.tiles, -1)
        self.register_buffer("voters", voters, persistent=False)
        size = grid.side + 2 * MARGIN
        numbers = torch.arange(grid.channels * size**2).view(-1, size, size)
        inner = numbers[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
        self.register_buffer("inner", inner.flatten(), persistent=False)
        outputs = self.count + voters.shape[1]
        self.prior = nn.Sequential(nn.LayerNorm(width), zero_linear(width, outputs))
        self.look = nn.Linear(grid.channels * size**2 + grid.values, width)
        self.vector = zero_embedding(self.count, width)
        self.trust = zero_linear(width, grid.values + 2)
        steps = torch.arange(-reach, reach + 1.0).abs()
        self.nearness = nn.Parameter(-(steps[:, None] + steps).flatten() / 2)

    def choose(
        self,
        features: Tensor,
        frames: Tensor,
        tiles: Tensor,
        last: Tensor,
        background: Tensor,
        moving: Tensor,
        latent: Latent,
        cutoff: float,
    ) -> Vectors:
        """A `Given` z and `Sampled` noise have this module's part at their end."""
        rows = tiles.new_full((len(last), self.grid.tiles + 1), -1)
        free = is_free(F.pad(moving, (0, 1)), self.voters, frames, tiles)
        rows[frames, tiles] = torch.arange(len(tiles), device=tiles.device).where(free, -1)
        voters, loss = rows[frames[:, None], self.voters[tiles]], None
        if isinstance(latent, Encoded):
            logits, bonds = self._prior(features, voters)
            costs = self._costs(frames, tiles, last, latent.truth[:, 0], background)
            costs = costs * torch.where(free, 1, SMALL_THINGS_SAY)[:, None]
            chosen = (logits.detach() - costs).argmax(1)
            heard = logits.detach().scatter_add(1, chosen[voters], bonds)
            alone, together = ((x.log_softmax(1) - costs).logsumexp(1) for x in (logits, heard))
            chosen, likeliest = (heard.detach() - costs).argmax(1), logits.argmax(1)
            loss = -(alone + together.where(free, alone))
        elif isinstance(latent, Given):
            likeliest = self.odds(features)[0].argmax(1)
            given = latent.z[frames, tiles - self.grid.tiles]
            chosen = given_vectors(given, likeliest, self.count).long()
        else:
            noise = latent.noise[:, -self.count :]
            chosen, likeliest = self._sample(features, noise, frames, voters, cutoff)
        chosen = chosen.where(free, likeliest)
        return Vectors(chosen, latent_vectors(chosen, likeliest), loss)

    def _sample(
        self, features: Tensor, noise: Tensor, frames: Tensor, voters: Tensor, cutoff: float
    ) -> tuple[Tensor, Tensor]:
        """A draw from the prior, and the likeliest vectors.

        A frame's tiles share their Gumbel noise, so that like odds give like draws.
        """
        logits, bonds = self._prior(features, voters)
        gumbel = -(-noise.clamp(min=1e-9, max=1 - 1e-6).log()).log()
        rare = (logits.amax(1, keepdim=True) + math.log(cutoff) - logits).relu()
        scores = logits + gumbel[frames] - rare * RARE_PENALTY
        chosen = scores.argmax(1)
        for _ in range(VOTING_ROUNDS):
            chosen = scores.scatter_add(1, chosen[voters], bonds).argmax(1)
        return chosen, logits.argmax(1)

    def _prior(self, features: Tensor, voters: Tensor) -> tuple[Tensor, Tensor]:
        """Each vector's log-odds, and what a neighbour's choice of it adds to them.

        That is a Markov random field, so that the tiles of one thing move as one. Its bonds are
        learned by pseudo-likelihood. `voters` has the neighbours' rows among the N, or -1.
        """
        logits, bonds = self.odds(features)
        return logits, F.softplus(bonds - 1) * (voters >= 0)

    def odds(self, features: Tensor) -> tuple[Tensor, Tensor]:
        sizes = [self.count, self.voters.shape[1]]
        logits, bonds = self.prior(features).float().split(sizes, dim=1)
        return logits + self.nearness, bonds

    def copies(self, last: Tensor, frames: Tensor, tiles: Tensor, chosen: Tensor) -> Tensor:
        """The shifted tiles with their margins, (N, C * (side + 2 * MARGIN) ** 2)."""
        grid, edge = self.grid, self.reach + MARGIN
        padded, size = F.pad(last, (edge, edge + grid.side) * 2), grid.side + 2 * MARGIN
        rows = tiles // grid.columns * grid.side + chosen // self.span
        columns = tiles % grid.columns * grid.side + chosen % self.span
        crops = padded.unfold(2, size, 1).unfold(3, size, 1)
        return crops[frames, :, rows, columns].flatten(1).float()

    def embed(self, before: Tensor, copies: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """What the features learn of the copies, and the copies without their margins."""
        copy = copies.index_select(1, self.inner)
        seen = torch.cat([copies - before.mean(1, keepdim=True), copy - before], dim=1)
        return self.look(seen * (MOTION_GAIN / LEVEL_UNIT)) + self.vector(chosen), copy

    def maps(self, features: Tensor, copy: Tensor, before: Tensor, background: Tensor) -> Tensor:
        """What the copy adds to the picture's three maps. Untrained, that draws just the copy."""
        trust = self.trust(features).float() + 1
        paint, clear, level = trust.split([1, 1, self.grid.values], dim=1)
        changed, foreground = ((copy - x).abs().clamp(max=FAINT) for x in (before, background))
        painted = paint * (GAIN / FAINT**2) * changed * foreground
        cleared = clear * (GAIN / FAINT) * (changed - foreground)
        return torch.cat([painted, level * copy / LEVEL_UNIT, cleared], dim=1)

    @torch.no_grad()
    def _costs(
        self, frames: Tensor, tiles: Tensor, last: Tensor, truth: Tensor, background: Tensor
    ) -> Tensor:
        grid, around = self.grid, self.around[tiles]
        says = torch.where(around == tiles[:, None], 1, NEIGHBOURS_SAY * (around >= 0))
        rows = frames[:, None] * grid.tiles + around.clamp(min=0)
        wanted = rows.new_zeros(len(last), grid.tiles, dtype=torch.bool)
        wanted.view(-1)[rows] = True
        background = grid.join(background[None])[0].byte()
        costs = matching_costs(grid, last, truth, background, wanted, self.reach)
        costs = F.embedding_bag(rows, costs.flatten(0, 1), mode="sum", per_sample_weights=says)
        return (costs - costs.amin(1, keepdim=True)) / (COST_UNIT * grid.channels)


def is_free(moving: Any, voters: Any, frames: Any, tiles: Any) -> Any:
    """Whether z may choose a tile's vector. For tensors or arrays.

    Only at a large thing. Tiles that each drew for themselves would lose a small one or double
    it, so marks tell its way. `moving` counts each tile's foreground pixels that changed lately,
    and has a last column of zeros.
    """
    return moving[frames, tiles] + moving[frames[:, None], voters[tiles]].sum(1) >= LARGE_THING


def latent_vectors(chosen: Any, likeliest: Any) -> Any:
    """As z holds them: 0 for the likeliest, or else 1 + their number. Tensors or arrays."""
    return (chosen + 1) * (chosen != likeliest)


def given_vectors(z: Any, likeliest: Any, count: int) -> Any:
    """The inverse of `latent_vectors`, for any z."""
    z = z.clip(0, count) // 1
    return z - 1 + (z == 0) * (likeliest + 1)
