"""A prediction for the tiles that may change, and the marks that encode its error.

A mark is (sign, channel, row, column): here the true frame is much brighter (1) or darker (-1)
than predicted. The tile model's z begins with a short list of marks, filled up with zeros.
"""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from eendream.een.base import Loss, pixel_loss
from eendream.een.layers import draw
from eendream.een.tiled.grid import Grid

# What is predicted of every value: the log-odds that it is painted anew; its level if it is; if
# not, the log-odds that it is cleared to the background and not kept; and the log-odds of a
# darker or brighter mark on it against no further mark.
PAINT, LEVEL, CLEAR, DARKER, BRIGHTER = range(5)
MAPS = 5
MARK_SIZE = 4

LEVEL_UNIT = 128.0  # grey levels in one unit of the networks' inputs and outputs
MOTION_GAIN = 4.0  # differences between frames are small, so the networks see them enlarged
LOSS_UNIT = 16.0  # an error of this many grey levels costs as much as one nat
TOLERANCE = 4  # a smaller difference is no change
FAINT = 16  # a smaller difference leaves no motion history, and is not worth mending
HISTORY_FADE = 16  # so a motion history is gone after 16 steps
RAREST_PLACE = 0.05  # that is sampled, as a share of the likeliest place's odds


@dataclass(frozen=True)
class TilePrediction:
    """N tiles from a batch of frames."""

    grid: Grid
    batch: int
    frames: Tensor  # (N,), which frame of the batch
    tiles: Tensor  # (N,), which tile of that frame
    before: Tensor  # (N, values), the tile in the last frame
    background: Tensor  # (N, values), the tile as it usually looks
    maps: Tensor  # (N, MAPS, values)
    keys: Tensor  # (N, K), what marks anywhere in the frame can act on

    def of_frames(self, wanted: Tensor) -> "TilePrediction":
        rows = wanted[self.frames].nonzero()[:, 0]
        names = ("frames", "tiles", "before", "background", "maps", "keys")
        kept = {name: getattr(self, name).index_select(0, rows) for name in names}
        return replace(self, **kept)

    def pick(self, tiled: Tensor) -> Tensor:
        """Our N tiles out of all of them, (batch, tiles, ...)."""
        return tiled[self.frames, self.tiles]

    def row_numbers(self) -> Tensor:
        """Where each tile is among our N, or N if it is not: (batch, tiles)."""
        count = len(self.tiles)
        numbers = self.tiles.new_full((self.batch, self.grid.tiles), count)
        numbers[self.frames, self.tiles] = torch.arange(count, device=numbers.device)
        return numbers

    def picture(self) -> Tensor:
        """The predicted tiles, (N, values). What is not painted is copied exactly."""
        maps = self.maps.detach()
        level = (LEVEL_UNIT * maps[:, LEVEL]).round().clamp(0, 255)
        return self.unpainted().lerp(level, _positive(maps[:, PAINT]))

    def unpainted(self) -> Tensor:
        return self.before.lerp(self.background, _positive(self.maps[:, CLEAR]))

    def picture_loss(self, truth: Tensor, loss: Loss) -> Tensor:
        """One loss a frame, (batch,)."""
        changes = _positive((truth - self.before).abs() - TOLERANCE)
        foreground = _positive((truth - self.background).abs() - TOLERANCE)
        paints = changes * foreground
        paint, level, clear = self.maps[:, :DARKER].unbind(1)
        level = LEVEL_UNIT * level
        # Beyond black or white is as good as black or white.
        beyond = _positive((level - 127.5) * (truth - 127.5) - 127.5**2) * _positive(
            (truth - 127.5).abs() - 127
        )
        losses = (
            F.softplus(paint * (1 - 2 * paints))
            # Where either will do there is no loss, so empty space learns to clear any speck.
            + F.softplus(clear * (foreground - changes)) * (foreground - changes).abs()
            + pixel_loss((level - truth) / LOSS_UNIT, loss) * (paints * (1 - beyond))
        ).sum(1)
        return self.frame_sums(losses)

    def frame_sums(self, values: Tensor) -> Tensor:
        """From one value a tile to one a frame."""
        return self._by_frame(values).sum(1)

    def encode(self, truth: Tensor, thresholds: Tensor) -> Tensor:
        """Mark the error that most exceeds its threshold (the paper's phi): (batch, MARK_SIZE)."""
        paint, level, _ = self.maps[:, :DARKER].detach().unbind(1)
        mean = self.unpainted().lerp((LEVEL_UNIT * level).clamp(0, 255), (2 * paint).sigmoid())
        # On a toss-up the picture is right by luck at best. Its mean is wrong for either outcome,
        # so the prior learns that a mark must come.
        picture = self.picture()
        errors = torch.stack([picture.maximum(mean) - truth, truth - picture.minimum(mean)], dim=1)
        errors -= thresholds[:, None]
        if self.grid.padded:
            places = torch.arange(self.grid.values, device=truth.device)
            errors *= self.grid.holds(*self.grid.pixel(self.tiles[:, None], places)[1:])[:, None]
        largest, tiles = self._by_frame(errors.amax((1, 2))).max(1)
        rows = self.row_numbers().gather(1, tiles[:, None])[:, 0]
        choices = F.pad(errors.flatten(1), (0, 0, 0, 1))[rows].argmax(1)
        return self._marks(largest > 0, tiles, choices)

    def sample(
        self,
        noise: Tensor,
        still: Tensor,
        mark_cutoff: float,
        place_cutoff: float,
        rare_cutoff: float,
    ) -> Tensor:
        """Draw each frame's next mark from the prior, with uniform noise (batch, 3).

        It cuts off the prior's tails, where its own mistakes lie. A mark that is less likely than
        `mark_cutoff` never comes, and one that is likelier than 1 - `mark_cutoff` always does,
        unless no place has the share `place_cutoff` of its odds: that would be a speck anywhere.

        In `still` tiles, (N, 1), it has little to be wrong about, and rare things do arrive.
        So there, any mark with a chance of `rare_cutoff` or more comes at its own odds.
        """
        odds = self._odds()
        total = self.frame_sums(odds.sum(1))
        marked = total / (1 + total) > mark_cutoff + (1 - 2 * mark_cutoff) * noise[:, 0]
        likeliest = self._by_frame(odds.amax(1)).amax(1)
        marked &= likeliest >= place_cutoff * total
        entrances = still & (odds >= rare_cutoff * (1 + total[self.frames, None]))
        arriving = self.frame_sums((odds * entrances).sum(1))
        likely = odds >= RAREST_PLACE * likeliest[self.frames, None]
        odds = odds * torch.where(marked[self.frames, None], likely, entrances)
        marked |= noise[:, 0] > 1 / (1 + arriving)
        tiles = draw(self._by_frame(odds.sum(1)), noise[:, 1])
        choices = self._by_frame(draw(odds, noise[self.frames, 2]))
        return self._marks(marked, tiles, choices.gather(1, tiles[:, None])[:, 0])

    def prior_loss(self, marks: Tensor) -> Tensor:
        """The negative log-likelihood of the marks, and of their absence: (batch,)."""
        frames = marks[:, 0].nonzero()[:, 0]
        sign, *pixel = marks[frames].unbind(1)
        tiles, places = self.grid.locate(*pixel)
        rows = self.row_numbers()[frames, tiles]
        chosen = self._log_odds()[rows, (sign > 0) * self.grid.values + places]
        total = self.frame_sums(self._odds().sum(1))
        return total.log1p().index_add(0, frames, -chosen)

    def _log_odds(self) -> Tensor:
        return self.maps[:, DARKER:].flatten(1).clamp(-30, 30)

    def _odds(self) -> Tensor:
        return self._log_odds().exp()

    def _by_frame(self, values: Tensor) -> Tensor:
        empty = values.new_zeros(self.batch, self.grid.tiles)
        return empty.index_put((self.frames, self.tiles), values)

    def _marks(self, marked: Tensor, tiles: Tensor, choices: Tensor) -> Tensor:
        sign = 2 * (choices // self.grid.values) - 1
        pixel = self.grid.pixel(tiles, choices % self.grid.values)
        return torch.stack([sign, *pixel], dim=1) * (marked & self.grid.holds(*pixel[1:]))[:, None]


def _positive(values: Tensor) -> Tensor:
    """1 or 0. On a CPU, sums with such masks are many times as fast as `torch.where`."""
    return values.detach().sign().clamp(min=0)
