"""The kinds of model that can be stored. A file names only a key here, so it imports nothing."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any, TypeVar

from eendream.errors import InputError

# Without a name, `train een` takes the first preset here that suits the data.
BACKBONES: dict[str, Any] = {
    "vector": "eendream.een.vector.model:VectorEEN",
    "conv": "eendream.een.conv.model:ConvModel",
    "tiled": "eendream.een.tiled.model:TiledEEN",
    "crane": "eendream.crane.model:CraneModel",
}

Kind = TypeVar("Kind", bound=type)


def register_model(name: str) -> Callable[[Kind], Kind]:
    """A decorator. It lets your own `WorldModel` be saved, and loaded where it is imported."""

    def register(kind: Kind) -> Kind:
        if isinstance(BACKBONES.get(name), str):
            raise InputError(f"The name '{name}' belongs to one of eendream's models.")
        BACKBONES[name] = kind
        return kind

    return register


def model_class(name: str) -> Any:
    if name not in BACKBONES:
        raise InputError(
            f"The backbone {name!r} is unknown. Import the module that registers it, or upgrade "
            "eendream."
        )
    kind = BACKBONES[name]
    return resolve_name(kind) if isinstance(kind, str) else kind


def backbone_of(model: object) -> str:
    """The name of its class, or else of the nearest of ours that it derives from."""
    names = {model_class(name): name for name in BACKBONES}
    for kind in type(model).__mro__:
        if kind in names and (kind is type(model) or isinstance(BACKBONES[names[kind]], str)):
            return names[kind]
    raise InputError(f"To save a {type(model).__name__}, mark its class with @register_model.")
