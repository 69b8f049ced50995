"""Building, storing and opening world models."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from eendream import storage
from eendream.crane.model import CraneConfig, CraneModel
from eendream.devices import pick_device, seeded
from eendream.een.base import EEN
from eendream.een.baselines import METHODS
from eendream.een.conv import ConvConfig
from eendream.een.fast.model import FastTiledEEN
from eendream.een.tiled import TiledConfig, TiledEEN
from eendream.een.vector import VectorConfig, VectorEEN
from eendream.errors import InputError, require_range
from eendream.pictures import resized, to_rgb
from eendream.protocol import State, WorldModel
from eendream.recipe import Recipe

MOST_WEIGHTS = 250_000_000
MOST_START_BYTES = 2**31


def build_model(config: dict[str, Any], seed: int = 0, tiled: type = TiledEEN) -> Any:
    """An untrained model, from what its `config.json` holds."""
    recipe, sizes = Recipe.from_json(config["recipe"]), config["model"]
    rewards = tuple(map(float, config.get("rewards", ())))
    with seeded(seed), limited_weights():
        match sizes["backbone"]:
            case "tiled":
                return tiled(recipe, TiledConfig(**sizes), rewards)
            case "conv":
                conv = ConvConfig(**sizes)
                return METHODS[conv.method](recipe, conv, rewards)
            case "vector":
                return VectorEEN(recipe, VectorConfig(**sizes), rewards)
            case "crane":
                return CraneModel(recipe, CraneConfig(**sizes))
    raise InputError(f"The backbone {sizes['backbone']!r} is unknown. Upgrade eendream to open it.")


@contextmanager
def limited_weights() -> Iterator[None]:
    """Refuse too large a network while it is built. A layer takes memory only after this hook."""
    total = 0

    def count(module: Any, name: str, parameter: Tensor) -> None:
        nonlocal total
        total += parameter.numel()
        require_range("The number of weights", total, 0, MOST_WEIGHTS)

    with register_module_parameter_registration_hook(count):
        yield


def save_weights(model: EEN | CraneModel, folder: Path, notes: dict[str, Any]) -> None:
    tensors = model.state_dict()
    if isinstance(model, EEN) and not model.recipe.vector:  # the others are small, and exact
        tensors = storage.halved(tensors)
    tensors |= {name: getattr(model, name) for name in model.STORED}
    if isinstance(model, EEN):
        packed = zlib.compress(tensors.pop("start_frames").cpu().numpy().tobytes(), 9)
        tensors["packed_start_frames"] = torch.frombuffer(bytearray(packed), dtype=torch.uint8)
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
        tensors.setdefault("training_spans", torch.zeros(1, 3, dtype=torch.int64))
        if "packed_start_frames" in tensors:  # format 1 has them unpacked
            tensors["start_frames"] = _unpacked(tensors.pop("packed_start_frames"), model.recipe)
        if isinstance(model, TiledEEN):  # older files lack these, which start as zeros
            tensors = {"leeway": model.leeway, "predictor.haunts": model.predictor.haunts} | tensors
        for stored in model.STORED:
            setattr(model, stored, tensors.pop(stored))
        model.load_state_dict(tensors)
        if isinstance(model, EEN):
            _check_keepsakes(model)
    except (KeyError, RuntimeError, ValueError, zlib.error) as error:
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


def _unpacked(packed: Tensor, recipe: Recipe) -> Tensor:
    plain = zlib.decompressobj().decompress(packed.numpy().tobytes(), MOST_START_BYTES)
    return torch.tensor(np.frombuffer(plain, recipe.dtype).reshape(-1, *recipe.frame_shape))


def _check_keepsakes(model: EEN) -> None:
    """The compiled step checks no index, so it must get only what it expects."""
    recipe, frames, indices = model.recipe, model.start_frames.numpy(), model.start_indices
    recipe.checked_actions(model.start_actions, (len(indices), model.history))
    size = indices.numel() * math.prod(recipe.frame_shape)
    require_range("start states", size, 1, MOST_START_BYTES)
    if (
        (frames.shape[1:], frames.dtype) != (recipe.frame_shape, recipe.dtype)
        or (indices.shape[1:], indices.dtype) != ((model.history,), torch.int64)
        or not 0 <= indices.min() <= indices.max() < len(frames)
        or model.latents.shape[1:] != (model.latent_size,)
        or len(model.latents) == 0
    ):
        raise ValueError("wrong start states or latents")
