"""The tile model's sizes and settings."""

from dataclasses import dataclass
from typing import Literal

from eendream.een.base import Loss
from eendream.een.tiled.matching import LONGEST_REACH
from eendream.errors import require_range


@dataclass(frozen=True)
class TiledConfig:
    backbone: Literal["tiled"] = "tiled"
    loss: Loss = "l1"
    tile: int = 6  # pixels a side
    reach: int = 2  # a tile sees this many tiles in each direction
    embedding: int = 24
    width: int = 128
    depth: int = 3
    motion: int = 6  # pixels that a motion vector reaches each way; with 0 there are none
    marks: int = 4  # the most in one z
    radius: int = 10  # of the patch that a mark redraws
    threshold: int = 32  # in grey levels; a smaller error never gets a mark
    gate_odds: float = 0.01  # a tile with lower odds of changing is copied
    motion_cutoff: float = 0.05  # a vector with lower odds against the likeliest is seldom drawn
    outcome_cutoff: float = 0.05  # see `OutcomeHead.read`
    mark_cutoff: float = 0.25  # these three shape only the sampling; see `TilePrediction.sample`
    place_cutoff: float = 0
    rare_cutoff: float = 5e-4
    clock: bool = True  # whether a `Clock` helps to foresee the end
    timers: bool = True  # whether it knows the steps since the start, and since the last reward
    relative: bool = True  # whether far tiles know where a mark lies from them
    absolute: bool = True  # whether the corrector knows a mark's row and column

    def __post_init__(self) -> None:
        limits = {"tile": 32, "reach": 8, "embedding": 1024, "width": 4096, "depth": 64}
        for name, most in (limits | {"marks": 64, "radius": 32, "threshold": 255}).items():
            require_range(name, getattr(self, name), 1, most)
        require_range("motion", self.motion, 0, LONGEST_REACH)
        require_range("gate_odds", self.gate_odds, 1e-6, 1)
        require_range("motion_cutoff", self.motion_cutoff, 1e-6, 1)
        require_range("outcome_cutoff", self.outcome_cutoff, 0, 1)

    @property
    def cutoffs(self) -> tuple[float, float, float]:
        return float(self.mark_cutoff), float(self.place_cutoff), float(self.rare_cutoff)
