"""Building, storing and opening world models."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.models.protocol import Adapter, WorldModel
from eendream.models.registry import backbone_of, model_class
from eendream.recipe import Recipe
from eendream.training.devices import pick_device, seeded

MOST_WEIGHTS = 250_000_000

ModelLike = str | Path | WorldModel  # a shipped name, a folder, or the model itself


def build_model(config: dict[str, Any], seed: int = 0, fast: bool = False) -> Any:
    """An untrained model, from what its `config.json` holds."""
    kind = model_class(config["model"]["backbone"])
    with seeded(seed), limited_weights():
        return kind.from_config(Recipe(**config["recipe"]), config, fast)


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


def save_model(model: WorldModel, out: str | Path) -> None:
    """Into a new folder, or over a model that this function saved."""
    out, settings, config = Path(out).expanduser(), {"saved": True}, model.to_config()
    config["model"] = config["model"] | {"backbone": backbone_of(model)}
    with storage.claim(out, "model", settings):
        storage.write_config(
            out, "model", config | {"recipe": asdict(model.recipe), "settings": settings}
        )
        storage.write_tensors(out / storage.WEIGHTS, model.to_tensors())


def load_model(name: str | Path, device: str | torch.device = "cpu", fast: bool = True) -> Any:
    """Open a shipped model by its name, or any model by its folder.

    With `fast`, a model on a CPU steps through compiled loops, if it has such a form.
    """
    device, folder = pick_device(device), storage.find(name, "model")
    config = storage.read_config(folder, "model")
    with storage.reading(folder / storage.CONFIG):
        model = build_model(config, fast=fast and device.type == "cpu")
    tensors, _ = storage.read_tensors(path := folder / storage.WEIGHTS)
    try:
        model.requires_grad_(False).eval().load_tensors(tensors)
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{path} holds a model of another shape than {storage.CONFIG} beside it describes."
        ) from error
    return model.to(device)


def open_model(model: ModelLike, device: str | None = None) -> WorldModel:
    """What every call that takes a model does with it. An object stays on its own device."""
    if isinstance(model, str | Path):
        return load_model(model, device or "cpu")
    opened = model if isinstance(model, WorldModel) else Adapter(model)
    if device not in (None, "auto") and pick_device(str(device)) != opened.device:
        raise InputError(f"The model is on {opened.device}. Load it with device='{device}'.")
    return opened.eval()


def model_name(model: ModelLike) -> str:
    """For messages."""
    return f"Model {model if isinstance(model, str | Path) else type(model).__name__}"


def model_recipe(model: ModelLike) -> Recipe:
    return storage.read_recipe(model, "model") if isinstance(model, str | Path) else model.recipe


def model_digest(model: ModelLike | None) -> str | None:
    """Tells the weights of models apart, so that a run resumes only with the same."""
    if model is None or isinstance(model, str | Path):
        return storage.digest(model, "model")
    values = (x.cpu().numpy().tobytes() for x in open_model(model).state_dict().values())
    return hashlib.sha256(type(model).__name__.encode() + b"".join(values)).hexdigest()[:16]
