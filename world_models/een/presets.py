"""Named choices of a model and of how to train it. Each backbone brings its own."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from eendream.episodes import Data, open_data
from eendream.errors import InputError, require_range
from eendream.models.registry import BACKBONES, model_class
from eendream.recipe import Recipe

Optimizer = Literal["muon", "adam"]


@dataclass(frozen=True)
class Preset:
    model: Any  # its backbone's config, a frozen dataclass with a `backbone`
    optimizer: Optimizer = "muon"
    rate: float = 5e-3
    batch: int = 64
    stage_one: float = 0.3  # the share of the budget that trains the deterministic model alone
    stream_length: int = 1  # mean steps that a sample goes on from the model's own frames
    decay: float = 0.5  # the share of the budget, at its end, over which the rate falls to zero
    minutes: float = 30  # the usual budget
    action_augmentation: float = 0  # the share of still contexts that get other past actions
    noise_augmentation: float = 0  # the share of rollouts that start with a few noisy pixels
    shift_augmentation: float = 0  # the share of its own frames in which a moving patch is shifted
    dropout_augmentation: float = 0  # likewise, in which a small moving thing loses pixels
    openings: float = 0  # the extra draws of an episode's first step, as a share of its length
    newest_first: bool = False  # whether the newest data is drawn more often
    keep_best: bool = True  # the weights with the lowest validation errors, and not the last

    def __post_init__(self) -> None:
        require_range("batch", self.batch, 2, 8192)
        require_range("rate", self.rate, 1e-8, 1)
        require_range("stream_length", self.stream_length, 1, 10_000)
        for name in "stage_one", "decay":
            require_range(name, getattr(self, name), 0.001, 1)
        for name in "openings", *(x for x in vars(self) if x.endswith("_augmentation")):
            require_range(name, getattr(self, name), 0, 1)


def preset_for(
    data: Data,
    name: str | None = None,
    batch: int | None = None,
    rate: float | None = None,
    **changes: Any,
) -> Preset:
    """`find_preset`, with the batch and the rate that its backbone wants for this data."""
    data = open_data(data)
    preset = find_preset(name, data.recipe, batch=batch, rate=rate, **changes)
    return model_class(preset.model.backbone).fit_preset(preset, data, batch, rate)


def find_preset(name: str | None, recipe: Recipe, **changes: Any) -> Preset:
    """A preset, or with no name the first that suits the recipe.

    Changes that are not None may be to any field of the preset or of its model's config.
    """
    kinds = [model_class(backbone) for backbone in BACKBONES]
    known: dict[str, Preset] = {}
    for backbone, kind in zip(BACKBONES, kinds, strict=True):
        for key, x in getattr(kind, "PRESETS", {}).items():
            if known.setdefault(key, x) is not x or x.model.backbone != backbone:
                raise InputError(
                    f"The preset '{key}' of {kind.__name__} needs a name of its own, and a Config "
                    f"whose backbone is '{backbone}'."
                )
    defaults = (kind.default_preset(recipe) for kind in kinds if hasattr(kind, "PRESETS"))
    name = name or next(filter(None, defaults))
    if name not in known:
        raise InputError(f"There is no preset '{name}'. Choose from {', '.join(known)}.")
    preset = known[name]
    kind = model_class(preset.model.backbone)
    if not kind.supports(recipe):
        raise InputError(f"The '{name}' preset does not take frames of shape {recipe.frame_shape}.")
    changes = {key: value for key, value in changes.items() if value is not None}
    usual = {x.name: getattr(each, x.name) for each in (preset, preset.model) for x in fields(each)}
    del usual["model"], usual["backbone"]
    for key, value in changes.items():
        if key not in usual:
            raise InputError(f"The '{name}' preset has no setting '{key}', but {', '.join(usual)}.")
        if isinstance(value, str) != isinstance(usual[key], str):
            raise InputError(f"{key} must be a value such as {usual[key]!r}, not {value!r}.")
    own = {key: changes.pop(key) for key in list(changes) if hasattr(preset, key)}
    return replace(preset, model=kind.configure(preset.model, recipe, changes), **own)
