"""Building, storing and opening world models."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from eendream import storage
from eendream.crane.model import CraneConfig, CraneModel
from eendream.devices import pick_device, seeded
from eendream.een.base import EEN
from eendream.een.conv import ConvConfig, ConvEEN
from eendream.een.fast.model import FastTiledEEN
from eendream.een.tiled import TiledConfig, TiledEEN
from eendream.errors import InputError
from eendream.pictures import resized, to_rgb
from eendream.protocol import State, WorldModel
from eendream.recipe import Recipe


def build_model(config: dict[str, Any], seed: int = 0, tiled: type = TiledEEN) -> Any:
    """An untrained model, from what its `config.json` holds."""
    recipe, sizes = Recipe.from_json(config["recipe"]), config["model"]
    with seeded(seed):
        match sizes["backbone"]:
            case "tiled":
                return tiled(recipe, TiledConfig(**sizes), tuple(config["rewards"]))
            case "conv":
                return ConvEEN(recipe, ConvConfig(**sizes), tuple(config["rewards"]))
            case "crane":
                return CraneModel(recipe, CraneConfig(**sizes))
    raise InputError(f"The backbone {sizes['backbone']!r} is unknown. Upgrade eendream to open it.")


def save_weights(model: EEN | CraneModel, folder: Path, notes: dict[str, Any]) -> None:
    tensors = model.state_dict()
    if isinstance(model, TiledEEN):  # it is large, and has no tiny statistics that would be lost
        tensors = {name: tensor.half() for name, tensor in tensors.items()}
    tensors |= {name: getattr(model, name) for name in model.STORED}
    storage.write_tensors(folder / storage.WEIGHTS, tensors, notes)


def load_model(
    name: str | Path, device: str | torch.device = "cpu", fast: bool = True
) -> EEN | CraneModel:
    """Open a shipped model by its name, or any model by its folder.

    With `fast`, a tile model on a CPU steps through compiled loops.
    """
    device = pick_device(device)
    fast = fast and device.type == "cpu"
    folder = storage.find(name, "model")
    config = storage.read_config(folder, "model")
    with storage.reading(folder / storage.CONFIG):
        model = build_model(config, tiled=FastTiledEEN if fast else TiledEEN)
    path = folder / storage.WEIGHTS
    tensors, _ = storage.read_tensors(path)
    try:
        for stored in model.STORED:
            setattr(model, stored, tensors.pop(stored))
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} holds a model of another shape than {storage.CONFIG} beside it describes."
        ) from error
    model.requires_grad_(False).eval().to(device)
    if isinstance(model, FastTiledEEN):
        model.freeze()
    return model


def pictures_of(model: WorldModel, state: State, size: tuple[int, int] | None) -> list[np.ndarray]:
    """Each newest frame as RGB. A continuous model draws it anew at (height, width)."""
    if isinstance(model, CraneModel):
        return list(to_rgb(model.draw(state["state"], size).cpu().numpy()))
    return [resized(picture, size) for picture in to_rgb(state["frames"][:, -1].cpu().numpy())]
