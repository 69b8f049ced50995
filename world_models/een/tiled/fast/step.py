"""One step of a few dreams, on arrays."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from eendream.een.heads import action_code
from eendream.een.tiled.fast import draws, pixels
from eendream.een.tiled.model import TiledEEN
from eendream.een.tiled.motion import MARGIN, given_vectors, is_free, latent_vectors
from eendream.een.tiled.prediction import LEVEL_UNIT, MARK_SIZE, MOTION_GAIN
from eendream.runtime import Traced


class FastStep:
    """Derived from a model's weights and settings as they are now."""

    @torch.no_grad()
    def __init__(self, model: TiledEEN) -> None:
        grid, predictor, shape = model.grid, model.predictor, model.recipe.frame_shape
        self.model, self.config, self.motion = model, model.config, predictor.motion
        self.watched = [x for x in (*model.parameters(), *model.buffers()) if not x.is_inference()]
        self.versions = [x._version for x in self.watched]

        self.pixels = grid.cut(torch.arange(math.prod(shape)).view(1, *shape) + 1)[0].numpy() - 1
        spots = torch.arange(grid.tiles * grid.values).view(1, grid.tiles, -1)
        self.spots = grid.join(spots)[0].contiguous().numpy()
        self.background = grid.join(predictor.background[None])[0].byte().contiguous().numpy()
        context = model.recipe.context
        weights = predictor.embed.weight.T.reshape(context + 1, grid.values, -1) / LEVEL_UNIT
        weights[: context - 1] *= MOTION_GAIN
        still = predictor.background @ weights[context - 1]
        self.weights = weights.contiguous().numpy()
        self.base = (still + predictor.embed.bias + predictor.embed_place).numpy()
        self.knots = predictor.actions.knots.numpy()

        def encode(*inputs: Tensor) -> list[Tensor]:
            features = predictor.encode(*inputs)
            return [features, *(predictor.motion.odds(features) if predictor.motion else ())]

        def far_shift(*inputs: Tensor) -> list[Tensor]:
            return [model.corrector.far_shift(*inputs)]

        self.gate = Traced(lambda *inputs: predictor.gate(*inputs)[:2])
        self.encode = Traced(encode)
        self.decode, self.correct = Traced(predictor.decode), Traced(model.corrector.trunk)
        self.far_shift = Traced(far_shift)
        self.outcomes = {True: Traced(model.outcomes), False: Traced(model.outcomes)}

    def stale(self) -> bool:
        versions = [x._version for x in self.watched]
        return versions != self.versions or self.config is not self.model.config

    def __call__(
        self,
        sampling: bool,
        old: ndarray,
        recent: ndarray,
        timers: ndarray,
        given: ndarray,
        frames: ndarray,
        history: ndarray,
        z: ndarray,
    ) -> list[ndarray]:
        """`given` is noise or a z. Fills in the last three, and returns rewards and ends."""
        config, batch, background = self.config, len(old), self.background
        embedded, profile, moving = pixels.embed(
            old, history, background, self.spots, self.weights, self.base
        )
        taken = action_code(recent.astype(np.float32), self.knots)
        logits, summary = self.gate(embedded, profile, taken, timers)
        chosen = np.flatnonzero(logits > math.log(config.gate_odds))
        owners, tiles = np.divmod(chosen, logits.shape[1])
        rows = np.full(logits.shape, -1)
        rows[owners, tiles] = np.arange(len(tiles))
        features, *odds = self.encode(embedded, owners, tiles, taken, summary)
        moved = self._move(sampling, given, odds, old, moving, owners, tiles, z)
        maps, keys = self.decode(features, tiles, *moved)

        marked, first = np.arange(batch), owners.searchsorted(np.arange(batch + 1))
        for number in range(config.marks):
            if sampling:
                noise = given[:, 3 * number : 3 * number + 3].copy()
                scene = maps, first, tiles, self.pixels, history
                marks = draws.marks(*scene, marked, noise, *config.cutoffs)
            else:
                marks = self.model.given_marks(torch.from_numpy(given)).numpy()[marked, number]
            marked, marks = marked[marks[:, 0] != 0], marks[marks[:, 0] != 0]
            if not len(marked):
                break
            z[marked, MARK_SIZE * number : MARK_SIZE * (number + 1)] = marks
            self._correct(maps, keys, rows, old, marked, marks)

        frames[:, :-1], frames[:, -1] = old[:, 1:], old[:, -1]
        flat = frames.reshape(batch, old.shape[1], -1), history.reshape(batch, -1)
        changes = pixels.paint(maps, owners, tiles, self.pixels, background.ravel(), *flat)
        chance = self.model.outcome_noise(given) if sampling else []
        return self.outcomes[sampling](keys, changes, owners, summary, *chance)

    def _move(
        self,
        sampling: bool,
        given: ndarray,
        odds: list[ndarray],
        old: ndarray,
        moving: ndarray,
        owners: ndarray,
        tiles: ndarray,
        z: ndarray,
    ) -> list[ndarray]:
        """Chooses the motion vectors, and returns what `Predictor.decode` needs of them."""
        if (motion := self.motion) is None:
            return []
        (logits, bonds), grid, around = odds, motion.grid, motion.voters.numpy()
        likeliest, free = logits.argmax(1), is_free(moving, around, owners, tiles)
        chosen, frames = likeliest.copy(), owners[free]
        if not sampling:
            wanted = given[frames, tiles[free] - grid.tiles]
            chosen[free] = given_vectors(wanted, likeliest[free], motion.count)
        elif len(frames):
            rows = np.full(moving.shape, -1)
            rows[frames, tiles[free]] = np.arange(len(frames))
            gumbel = -np.log(-np.log(given[:, -motion.count :].clip(1e-9, 1 - 1e-6)))
            field = logits[free], np.log1p(np.exp((bonds[free] - 1).clip(max=80))), gumbel[frames]
            voters = rows[frames[:, None], around[tiles[free]]]
            chosen[free] = draws.vectors(*field, voters, self.config.motion_cutoff)
        z[owners, tiles - grid.tiles] = latent_vectors(chosen, likeliest)
        sizes = grid.side, MARGIN, motion.reach
        return [*pixels.copies(old, owners, tiles, chosen, *sizes), chosen]

    def _correct(
        self,
        maps: ndarray,
        keys: ndarray,
        rows: ndarray,
        old: ndarray,
        marked: ndarray,
        marks: ndarray,
    ) -> None:
        scene = old, self.background, self.spots
        seen, targets = pixels.patches(maps, keys, rows, *scene, marked, marks, self.config.radius)
        near, queries = self.correct(seen, marks)
        pixels.shift_patches(maps, targets, near)
        which, tiles = np.nonzero(rows[marked] >= 0)
        reached = rows[marked[which], tiles]
        maps[reached] += self.far_shift(queries[which] * keys[reached], tiles, marks[which])[0]
