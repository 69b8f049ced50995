"""What a world model is. Dreams, evaluation and the viewer rely on nothing else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eendream.errors import InputError
from eendream.evaluation.pictures import resized, to_rgb
from eendream.recipe import Recipe

# Tensors with the batch first. "frames" is the observation, oldest first: uint8
# (B, context, C, H, W), or float32 (B, 1, length). The others are the model's own memory.
State = dict[str, Tensor]


# On a CPU these two use numpy. After an indexing, torch's threads spin on for some milliseconds,
# and would take a core from the compiled step.
def take_rows(state: State, rows: np.ndarray) -> State:
    return {
        name: torch.from_numpy(value.numpy()[rows]) if value.is_cpu else value[rows]
        for name, value in state.items()
    }


def put_rows(state: State, rows: np.ndarray, fresh: State) -> None:
    for name, value in fresh.items():
        if not state[name].is_contiguous():  # its rows may be one and the same memory
            state[name] = state[name].contiguous()
        if value.is_cpu:
            state[name].numpy()[rows] = value.numpy()
        else:
            state[name][rows] = value


@dataclass(frozen=True)
class Given:
    """Use this z, (B, latent_size). Zeros give the deterministic prediction."""

    z: Tensor


@dataclass(frozen=True)
class Sampled:
    """Draw z with the model's best sampler from uniform noise, (B, noise_size)."""

    noise: Tensor


@dataclass(frozen=True)
class Encoded:
    """Encode z from the true next frames, uint8 (B, predicted, C, H, W)."""

    truth: Tensor


Latent = Given | Sampled | Encoded


@dataclass
class Prediction:
    """What is left out is no reward, no end, no z, and the state's newest frame."""

    state: State  # one step on
    rewards: Any = None  # (B,)
    terminated: Any = None  # (B,)
    z: Any = None  # (B, latent_size)
    frames: Any = None  # (B, predicted, C, H, W), where a model predicts more than the state takes

    def __post_init__(self) -> None:
        seen = self.state["frames"]
        if self.frames is None:
            self.frames = seen[:, -1:]
        blanks = {
            "rewards": ((), torch.float32),
            "terminated": ((), torch.bool),
            "z": ((0,), torch.float32),
        }
        for name, (shape, dtype) in blanks.items():
            if getattr(self, name) is None:
                setattr(self, name, seen.new_zeros(len(seen), *shape, dtype=dtype))


class WorldModel(nn.Module):
    """A model needs only `stored_start` and `step`. All else has a default."""

    predicted = 1  # frames in one prediction
    latent_size = noise_size = 0  # of z, and of the noise that it is drawn from
    uses_actions = True
    horizon = 0  # steps that training rolls out
    latents: Tensor  # z of training samples, (N, latent_size)
    training_spans: Tensor  # see `Episodes.training_spans`. A row of zeros means unknown ones.
    STORED: tuple[str, ...] = ()  # buffers to store whose shapes follow from the training data

    def __init__(self, recipe: Recipe, **sizes: Any) -> None:
        """`sizes` are the other arguments of the subclass, which `load_model` will pass again."""
        super().__init__()
        self.recipe, self.sizes = recipe, sizes
        self.history = recipe.context  # real frames that `start` takes
        for name in self.STORED:
            self.register_buffer(name, torch.empty(0), persistent=False)
        self.register_buffer("latents", torch.zeros(1, self.latent_size), persistent=False)
        self.register_buffer("training_spans", torch.zeros(1, 3).long(), persistent=False)

    @property
    def device(self) -> torch.device:
        return self.latents.device

    @property
    def start_count(self) -> int:
        return 1

    @property
    def rewarding(self) -> bool:
        """Whether it may ever give a reward."""
        return True

    def stored_start(self, indices: Tensor) -> State:
        """New states that episodes start in, for `indices` (B,) that are below `start_count`."""
        raise NotImplementedError

    def start(self, frames: Tensor, actions: Tensor) -> State:
        """The state after real frames (B, history, C, H, W) and the actions that led to them."""
        return {"frames": frames[:, -self.recipe.context :].clone()}

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        """`actions` is int64 (B,), or float32 (B, parts). It leaves `state` as it is."""
        raise NotImplementedError

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        """The z that goes with the true frames."""
        return self.step(state, actions, Encoded(truth)).z

    def uncertainty(self, state: State, actions: Tensor) -> Tensor | None:
        """How far each step lies beyond the data, (B,). 99% of real ones are under 1."""
        return None

    # For people to look at.

    def pictures(self, state: State, size: tuple[int, int] | None) -> list[np.ndarray]:
        """Each newest frame as RGB, at (height, width)."""
        return [resized(picture, size) for picture in to_rgb(state["frames"][:, -1].cpu().numpy())]

    def known_states(self) -> Tensor | None:
        """If `pictures` draws from a small `state["state"]` alone: those of the training frames."""
        return None

    def marks(self, z: np.ndarray) -> list[tuple[str, int, int]] | None:
        """If z tells of places in the frame: a word for each, its row and its column."""
        return None

    # For `save_model` and `load_model`.

    def to_config(self) -> dict[str, Any]:
        return {"model": self.sizes}

    @classmethod
    def from_config(cls, recipe: Recipe, config: dict[str, Any], fast: bool) -> "WorldModel":
        return cls(recipe, **{key: x for key, x in config["model"].items() if key != "backbone"})

    def to_tensors(self) -> dict[str, Tensor]:
        return self.state_dict() | {x: getattr(self, x) for x in ("training_spans", *self.STORED)}

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        for name in "training_spans", *self.STORED:
            setattr(self, name, tensors.pop(name))
        self.load_state_dict(tensors)


class Adapter(WorldModel):
    """Gives the defaults to an object that does not derive from `WorldModel`."""

    def __init__(self, model: Any) -> None:
        if lacking := [x for x in ("recipe", "stored_start", "step") if not hasattr(model, x)]:
            raise InputError(f"A {type(model).__name__} is no world model: it has no {lacking[0]}.")
        super().__init__(model.recipe)
        self.model = model
        sizes = "history", "predicted", "latent_size", "noise_size", "latents"
        for name in *sizes, "stored_start", "start", "step":
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    @property
    def start_count(self) -> int:
        return getattr(self.model, "start_count", 1)


def require_frames(model: WorldModel, state: State, count: int) -> None:
    """A user's model could otherwise give wrong observations without a word."""
    recipe, frames = model.recipe, state["frames"]
    shape, dtype = (count, recipe.context, *recipe.frame_shape), f"torch.{recipe.dtype}"
    if (frames.shape, str(frames.dtype)) != (shape, dtype):
        got = f"{frames.dtype} {tuple(frames.shape)}"
        raise InputError(f"The model's state['frames'] must be {dtype} {shape}, not {got}.")
