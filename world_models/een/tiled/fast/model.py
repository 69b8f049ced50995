"""The tile model with a compiled step."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, from_numpy

from eendream.een.heads import action_code
from eendream.een.tiled.fast import pixels
from eendream.een.tiled.fast.layers import Chain, Linear, frame_max
from eendream.een.tiled.fast.networks import FastCorrector, FastGate, FastPredictor
from eendream.een.tiled.model import TiledEEN
from eendream.een.tiled.prediction import LEVEL_UNIT, MARK_SIZE, MOTION_GAIN
from eendream.models.protocol import Encoded, Latent, Prediction, Sampled, State, take_rows

SMALLEST_PART, LARGEST_PART = 8, 64  # of a batch: worth a thread, and small enough for the cache


class FastTiledEEN(TiledEEN):
    """Gives the results of `TiledEEN`, up to rounding. Call `freeze` once its weights are set."""

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        super().load_tensors(tensors)
        self.freeze()

    def freeze(self) -> None:
        grid, predictor, context = self.grid, self.predictor, self.recipe.context
        flat = torch.arange(1, 1 + math.prod(self.recipe.frame_shape))
        self._pixels = grid.cut(flat.view(1, *self.recipe.frame_shape))[0].numpy() - 1
        spots = torch.arange(grid.tiles * grid.values).view(1, grid.tiles, -1)
        self._spots = grid.join(spots)[0].contiguous().numpy()
        self._neighbours = predictor.neighbours.contiguous().numpy()
        self._background = grid.join(predictor.background[None])[0].byte().contiguous().numpy()
        weights = predictor.embed.weight.T.reshape(context + 1, grid.values, -1) / LEVEL_UNIT
        weights[: context - 1] *= MOTION_GAIN
        self._weights = weights.contiguous().numpy()
        still = predictor.background @ weights[context - 1]
        self._base = (still + predictor.embed.bias + predictor.embed_place).numpy()
        self._knots = predictor.actions.knots.numpy()
        self._gate, self._predictor = FastGate(predictor.gate), FastPredictor(predictor)
        self._corrector = FastCorrector(self.corrector)
        self._outcome_features_layer, self._outcome = (
            Linear(self.outcome_features),
            Chain(*self.outcome.layers),
        )

    @cached_property
    def _starts(self) -> State:
        return super().stored_start(torch.arange(self.start_count))

    def stored_start(self, indices: Tensor) -> State:
        return take_rows(self._starts, indices.numpy())

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        if isinstance(latent, Encoded) or not actions.is_cpu:
            return super().step(state, actions, latent)
        batch, sampling = len(actions), isinstance(latent, Sampled)
        given = latent.noise if isinstance(latent, Sampled) else self.given_marks(latent.z)
        recent = np.concatenate([state["actions"].numpy()[:, 1:], actions.numpy()[:, None]], 1)
        old = np.ascontiguousarray(state["frames"].numpy())
        frames, motion_history = np.empty_like(old), state["motion_history"].numpy().copy()
        choices = given.numpy().reshape(batch, self.config.marks, -1)
        z = np.zeros((batch, self.config.marks, MARK_SIZE), np.float32)
        threads = torch.get_num_threads()
        size = min(max(math.ceil(batch / threads), SMALLEST_PART), LARGEST_PART)

        def step_part(start: int) -> ndarray:
            arrays = old, recent, choices, frames, motion_history, z
            return self._step_part(sampling, *(array[start : start + size] for array in arrays))

        if batch <= size or threads == 1:
            logits = np.concatenate(list(map(step_part, range(0, batch, size))))
        else:
            # A pool for each step costs little, and leaves no threads to break a fork.
            with ThreadPoolExecutor(threads) as pool:
                logits = np.concatenate(list(pool.map(step_part, range(0, batch, size))))
        state = {"frames": from_numpy(frames), "actions": from_numpy(recent)}
        state["motion_history"], outcome = (
            from_numpy(motion_history),
            self.outcome.read(from_numpy(logits)),
        )
        return Prediction(state, *outcome, from_numpy(z).flatten(1))

    def _step_part(
        self,
        sampling: bool,
        old: ndarray,
        recent: ndarray,
        choices: ndarray,
        frames: ndarray,
        motion_history: ndarray,
        z: ndarray,
    ) -> ndarray:
        """Fills in the last three arrays, and returns the outcome's logits."""
        batch, background = len(old), self._background
        embedded, profile = pixels.embed(
            old, motion_history, background, self._spots, self._weights, self._base
        )
        taken = action_code(recent.astype(np.float32), self._knots)
        logits, summary = self._gate(embedded, profile, taken)
        owners, tiles = np.divmod(np.flatnonzero(logits > self.gate_level), self.grid.tiles)
        first = owners.searchsorted(np.arange(batch + 1))
        window = pixels.windows(embedded, self._neighbours, owners, tiles)
        maps, keys = self._predictor(window, first, tiles, taken, summary)

        rows = np.full(logits.shape, -1)
        rows[owners, tiles] = np.arange(len(tiles))
        marked, cutoffs = np.arange(batch), self.config.cutoffs
        for number in range(self.config.marks):
            if sampling:
                noise = choices[:, number].copy()
                marks = pixels.sample(
                    maps, first, tiles, self._pixels, motion_history, marked, noise, *cutoffs
                )
            else:
                marks = choices[marked, number].astype(np.int64)
            if not marks[:, 0].any():
                break
            marked, marks = marked[marks[:, 0] != 0], marks[marks[:, 0] != 0]
            z[marked, number] = marks
            self._correct(maps, keys, rows, old, marked, marks)

        frames[:, :-1], frames[:, -1] = old[:, 1:], old[:, -1]
        flat = frames.reshape(batch, old.shape[1], -1), motion_history.reshape(batch, -1)
        changes = pixels.paint(maps, owners, tiles, self._pixels, background.ravel(), *flat)
        features = self._outcome_features_layer(
            keys, changes * np.float32(MOTION_GAIN / LEVEL_UNIT)
        )
        return self._outcome(np.concatenate([frame_max(features, first), summary], axis=1))

    def _correct(
        self,
        maps: ndarray,
        keys: ndarray,
        rows: ndarray,
        old: ndarray,
        marked: ndarray,
        marks: ndarray,
    ) -> None:
        scene = old, self._background, self._spots
        seen, targets = pixels.patches(maps, keys, rows, *scene, marked, marks, self.config.radius)
        near, queries = self._corrector(seen, marks)
        pixels.shift_patches(maps, targets, near)
        which, tiles = np.nonzero(rows[marked] >= 0)
        reached = rows[marked[which], tiles]
        maps[reached] += self._corrector.far_shift(queries[which] * keys[reached])
