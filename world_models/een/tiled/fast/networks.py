"""The tile model's networks on compiled layers. Each class mirrors the module that it is given."""

import numpy as np
from numpy import ndarray

from eendream.een.tiled.corrector import Corrector
from eendream.een.tiled.fast.layers import Chain, Linear, convolve, frame_max, pack_convolution
from eendream.een.tiled.gate import GATE_BIAS, GATE_WIDTH, PROFILE_UNIT, Gate
from eendream.een.tiled.prediction import DARKER, MAPS
from eendream.een.tiled.predictor import PRIOR_BIAS_GAIN, Predictor


class FastGate:
    def __init__(self, gate: Gate) -> None:
        self.columns = gate.grid.columns
        self.actions, self.narrow = Linear(gate.actions.linear), Linear(gate.narrow)
        self.first, self.second = pack_convolution(gate.first), pack_convolution(gate.second)
        self.overview = Linear(gate.layout, gate.presence, gate.profile)
        self.mix, self.clock = Chain(gate.mix, gate.norm), gate.clock and Chain(*gate.clock.layers)
        if gate.clock:
            self.time_encoding, self.end_embedding = (
                gate.clock.time_encoding.numpy(),
                gate.end_embedding.numpy(),
            )
        self.near, self.far = Linear(gate.near), Linear(gate.far)

    def __call__(
        self, embedded: ndarray, profile: ndarray, taken: ndarray
    ) -> tuple[ndarray, ndarray]:
        batch, tiles, size = embedded.shape
        embedded, first = embedded.reshape(-1, size), tiles * np.arange(batch + 1)
        actions = self.actions(taken)
        local = actions[:, :GATE_WIDTH].copy()
        image = self.narrow(embedded).reshape(batch, tiles, -1)
        image += convolve(image, self.columns, self.first, local)
        features = convolve(image, self.columns, self.second, 0 * local).reshape(-1, GATE_WIDTH)
        strongest = frame_max(embedded, first), frame_max(features, first)
        lines = profile.reshape(batch, -1)
        overview = self.overview(
            features.reshape(batch, -1), *strongest, lines / np.float32(PROFILE_UNIT)
        )
        summary = self.mix(overview + actions[:, GATE_WIDTH:])
        if self.clock:
            ending = self.clock(self.time_encoding.take(lines, axis=0).reshape(batch, -1))
            summary += (0.5 + 0.5 * np.tanh(ending / 2)) * self.end_embedding
        return self.near(features).reshape(batch, -1) + self.far(summary) + GATE_BIAS, summary


class FastPredictor:
    def __init__(self, predictor: Predictor) -> None:
        self.gather, self.actions = Linear(predictor.gather), Linear(predictor.actions.linear)
        self.places = predictor.places().numpy()
        first, *rest = predictor.blocks
        self.first, self.rest = Chain(first), Chain(*rest, predictor.norm)
        self.pool, self.broadcast = Linear(predictor.pool), Linear(predictor.broadcast)
        self.maps, self.keys = Linear(predictor.maps), Linear(predictor.keys)
        self.prior_bias = PRIOR_BIAS_GAIN * predictor.prior_bias.numpy()

    def __call__(
        self, window: ndarray, first: ndarray, tiles: ndarray, taken: ndarray, summary: ndarray
    ) -> tuple[ndarray, ndarray]:
        counts = first[1:] - first[:-1]
        features = self.gather(window)
        features += self.actions(taken).repeat(counts, axis=0)
        features += self.places[tiles]
        features = self.first(features)
        features += self.broadcast(frame_max(self.pool(features), first), summary).repeat(
            counts, axis=0
        )
        features = self.rest(features)
        maps = self.maps(features).reshape(len(tiles), MAPS, self.prior_bias.shape[2])
        maps[:, DARKER:] += self.prior_bias[tiles]
        return maps, self.keys(features)


class FastCorrector:
    def __init__(self, corrector: Corrector) -> None:
        self.grid, self.gains = corrector.grid, corrector.gains.numpy()
        self.place, self.kind = corrector.place.weight.numpy(), corrector.kind.weight.numpy()
        self.look, self.blocks = Linear(corrector.look), Chain(*corrector.blocks)
        self.near, self.query = Linear(corrector.near), Linear(corrector.query)
        self.far = Linear(corrector.far)

    def __call__(self, seen: ndarray, marks: ndarray) -> tuple[ndarray, ndarray]:
        sign, channel, row, column = marks.T
        _, place = self.grid.locate(channel, row, column)
        features = self.look(seen) + self.place[place] + self.kind[2 * channel + (sign > 0)]
        features = self.blocks(features)
        return self.gains * self.near(features).reshape(len(marks), MAPS, -1), self.query(features)

    def far_shift(self, matches: ndarray) -> ndarray:
        return self.gains * self.far(matches).reshape(-1, MAPS, self.grid.values)
