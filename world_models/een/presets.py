"""Named choices of a model and of how to train it."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from eendream.een.conv import ConvConfig
from eendream.een.tiled import TiledConfig
from eendream.errors import InputError, require_range


@dataclass(frozen=True)
class Preset:
    model: TiledConfig | ConvConfig
    optimizer: Literal["muon", "adam"]
    rate: float
    batch: int
    stage_one: float  # the share of the budget that trains the deterministic model alone
    stream_length: int  # mean steps that a sample goes on from the model's own frames
    decay: float  # the share of the budget, at its end, over which the rate falls to zero

    def __post_init__(self) -> None:
        require_range("batch", self.batch, 2, 8192)


PRESETS = {
    "dream": Preset(
        TiledConfig(), "muon", rate=7e-3, batch=160, stage_one=0.08, stream_length=10, decay=0.75
    ),
    "paper": Preset(
        ConvConfig(), "adam", rate=5e-4, batch=64, stage_one=0.5, stream_length=1, decay=0.0
    ),
}


def find_preset(name: str, batch: int | None = None, **model_changes: Any) -> Preset:
    """A preset, with those of its model's settings changed that are not None."""
    if name not in PRESETS:
        raise InputError(f"There is no preset '{name}'. Choose from {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    changes = {key: value for key, value in model_changes.items() if value is not None}
    for key in changes:
        if not hasattr(preset.model, key):
            raise InputError(f"The '{name}' preset has no setting '{key}'. Try --preset paper.")
    model = replace(preset.model, **changes)
    return replace(preset, model=model, batch=preset.batch if batch is None else batch)
