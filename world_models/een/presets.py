"""Named choices of a model and of how to train it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch

from eendream.een.conv import ConvConfig
from eendream.een.grid import Grid
from eendream.een.sketch import TOLERANCE
from eendream.een.tiled import TiledConfig
from eendream.een.vector import VectorConfig
from eendream.episodes import Episodes, spread
from eendream.errors import InputError, require_range
from eendream.recipe import NO_ACTIONS, Recipe

BATCH_VALUES, SMALLEST_BATCH = 100_000, 32  # values in the moving tiles of one batch
COLOUR_RADIUS = 6  # so that a colour patch has about as many values as a grey one

Optimizer = Literal["muon", "adam"]


@dataclass(frozen=True)
class Preset:
    model: TiledConfig | ConvConfig | VectorConfig
    optimizer: Optimizer
    rate: float
    batch: int
    stage_one: float  # the share of the budget that trains the deterministic model alone
    stream_length: int  # mean steps that a sample goes on from the model's own frames
    decay: float  # the share of the budget, at its end, over which the rate falls to zero
    minutes: float = 30  # the usual budget

    def __post_init__(self) -> None:
        require_range("batch", self.batch, 2, 8192)
        require_range("rate", self.rate, 1e-8, 1)
        for name in "stage_one", "decay":
            require_range(name, getattr(self, name), 0.001, 1)


def _paper(**sizes: Any) -> Preset:
    model = ConvConfig(**sizes)
    return Preset(model, "adam", 5e-4, batch=64, stage_one=0.3, stream_length=1, decay=0.2)


PRESETS = {
    "dream": Preset(
        TiledConfig(threshold=32, gate_odds=0.005, focus=0.07, arrival=3e-4),
        "muon",
        rate=7e-3,
        batch=160,
        stage_one=0.08,
        stream_length=10,
        decay=0.75,
    ),
    "vector": Preset(
        VectorConfig(), "muon", 5e-3, 256, stage_one=0.3, stream_length=1, decay=0.9, minutes=2
    ),
    "moves": Preset(
        ConvConfig(predicted=1, latent_size=4, features=32, hidden=128, relative=True),
        "muon",
        rate=5e-3,
        batch=32,
        stage_one=0.3,
        stream_length=1,
        decay=0.5,
        minutes=10,
    ),
    # The paper's five domains. Their frame sizes and contexts are in their sources' recipes.
    "paper": _paper(),
    "paper-seaquest": _paper(latent_size=8),
    "paper-flappybird": _paper(latent_size=8, scenery=True),
    "paper-poke": _paper(latent_size=8, predicted=1, loss="l1"),
    "paper-driving": _paper(latent_size=32),
}


def preset_for(
    data: Episodes,
    name: str | None = None,
    batch: int | None = None,
    rate: float | None = None,
    **model_changes: Any,
) -> Preset:
    """`find_preset`, with a smaller batch and rate where much moves and makes a frame dear."""
    preset = find_preset(name, data.recipe, batch, rate, **model_changes)
    if not isinstance(preset.model, TiledConfig):
        return preset
    usual = PRESETS["dream"].batch
    batch = batch or min(max(_affordable_batch(data, preset.model.tile), SMALLEST_BATCH), usual)
    return replace(preset, batch=batch, rate=rate or preset.rate * min(batch / usual, 1) ** 0.5)


def _affordable_batch(data: Episodes, tile: int) -> int:
    grid, positions = Grid(data.recipe.frame_shape, tile), spread(data.positions("train"), 64)
    changes = np.abs(data.frames(positions + 1).astype(np.int16) - data.frames(positions))
    moving = (grid.cut(torch.from_numpy(changes)).amax(2) > TOLERANCE).sum() / len(positions)
    return 8 * round(BATCH_VALUES / max(grid.values * float(moving), 1) / 8)


def find_preset(
    name: str | None,
    recipe: Recipe,
    batch: int | None = None,
    rate: float | None = None,
    optimizer: Optimizer | None = None,
    **model_changes: Any,
) -> Preset:
    """A preset, or with no name the one that suits the data, with the changes that are not None."""
    if name is None:
        name = "vector" if recipe.vector else "moves" if recipe.actions == NO_ACTIONS else "dream"
    if name not in PRESETS:
        raise InputError(f"There is no preset '{name}'. Choose from {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    if isinstance(preset.model, VectorConfig) != recipe.vector:
        raise InputError(f"The '{name}' preset does not take frames of shape {recipe.frame_shape}.")
    changes = {key: value for key, value in model_changes.items() if value is not None}
    for key in changes:
        if not hasattr(preset.model, key):
            raise InputError(f"The '{name}' preset has no setting '{key}'. Try --preset paper.")
    if isinstance(preset.model, TiledConfig) and recipe.frame_shape[0] == 3:
        changes.setdefault("radius", COLOUR_RADIUS)
    model = replace(preset.model, **changes)
    if isinstance(model, ConvConfig) and model.method in ("deterministic", "gan"):
        model = replace(model, features=2 * model.features)  # as the paper has them
    batch, rate = preset.batch if batch is None else batch, preset.rate if rate is None else rate
    optimizer = optimizer or preset.optimizer
    return replace(preset, model=model, batch=batch, rate=rate, optimizer=optimizer)
