"""What every EEN has, whatever its backbone."""

import math
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from eendream import storage
from eendream.een.heads import OutcomeHead
from eendream.een.novelty import Novelty
from eendream.een.presets import Preset
from eendream.episodes import Episodes
from eendream.errors import require_range
from eendream.models import State, WorldModel
from eendream.models.rollouts import Batch, with_timers
from eendream.recipe import Recipe, as_tuples
from eendream.runtime import TracedModule

MOST_START_BYTES = 2**31

Loss = Literal["l1", "l2"]


@dataclass(frozen=True)
class LossOutput:
    """What a model makes of one training batch."""

    losses: dict[str, Tensor]  # scalars, whose sum is minimised
    metrics: dict[str, float]  # to log
    frame: Tensor  # the model's own next frame, uint8 (B, C, H, W)
    priority: Tensor  # for replay: each sample's loss (B,), or several to weigh equally (B, k)


def pixel_loss(error: Tensor, loss: Loss) -> Tensor:
    return error.abs() if loss == "l1" else error.square()


class EEN(WorldModel):
    """A `WorldModel` that `train_een` can train. It carries its latents and its start states.

    A backbone sets `Config`, `PRESETS` and an `outcome` head, and defines `step` and `loss`.
    """

    Config: ClassVar[type]
    PRESETS: ClassVar[dict[str, Preset]]
    STORED: tuple[str, ...] = (
        "latents",
        "uncertainty_scales",
        "start_frames",
        "start_indices",
        "start_actions",
    )
    STORED += "start_timers", "start_lives"
    MUON_CONVOLUTIONS = False  # whether Muon takes kernels as matrices too
    NOISY_FROM = math.inf  # the step from which the rate also falls with the root of the steps

    freezes = False  # whether stage two keeps a frozen copy of what stage one has learned

    config: Any
    outcome: OutcomeHead
    start_frames: Tensor  # the distinct frames of all start states, (F, C, H, W)
    start_indices: Tensor  # which of them make up each state, (N, history)
    start_actions: Tensor  # (N, history)
    start_timers: Tensor  # (N, 2)
    start_lives: Tensor  # (N,), how many are left, or 0 if that is not known
    uncertainty_scales: Tensor  # of the `surprises`; empty if the model was not calibrated

    def __init__(self, recipe: Recipe, config: Any, reward_values: tuple[float, ...]) -> None:
        """`reward_values` are for its `OutcomeHead`."""
        super().__init__(recipe)
        self.config, self.novelty, self._traced = config, Novelty(recipe), TracedModule()

    @property
    def rewarding(self) -> bool:
        return bool(self.outcome.values.any())

    @property
    def start_count(self) -> int:
        return len(self.start_indices)

    def stored_start(self, indices: Tensor) -> State:
        frames = self.start_frames[self.start_indices[indices]]
        state = self.start(frames, self.start_actions[indices])
        return with_timers(state, self.start_timers[indices])

    def start(self, frames: Tensor, actions: Tensor) -> State:
        recent = actions[:, -self.recipe.context :].clone()
        return super().start(frames, actions) | {"actions": recent}

    def advance(self, state: State, actions: Tensor, frame: Tensor, rewards: Any = None) -> State:
        """The state after these actions have led to this frame. Only timers need the rewards."""
        return advanced_timers(state, rewards) | {
            "frames": torch.cat([state["frames"][:, 1:], frame[:, None]], dim=1),
            "actions": recent_actions(state, actions),
        }

    def uncertainty(self, state: State, actions: Tensor) -> Tensor | None:
        if len(self.uncertainty_scales) == 0:
            return None
        return (self.surprises(state, actions) / self.uncertainty_scales).amax(1)

    def surprises(self, state: State, actions: Tensor) -> Tensor:
        """Measures of how far each step lies beyond the data, (B, measures), in any units."""
        inputs = self.novelty.inputs(self.seen(state), actions)
        if not actions.is_cpu:
            return self.novelty(*inputs)[:, None]
        return torch.from_numpy(self._traced(self.novelty, *(x.numpy() for x in inputs)))[:, None]

    def seen(self, state: State) -> Tensor:
        """The frames that the model remembers, oldest first."""
        return state["frames"]

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        """Stage one has z = 0. Stage two, with `conditional`, encodes z from the true frames."""
        raise NotImplementedError

    def init_statistics(self, data: Episodes, positions: np.ndarray) -> None:
        """Called before a new model's training, with a sample of its training frames."""

    def set_progress(self, fraction: float) -> None:
        """Called before each step of training, with the share of the budget that is spent."""

    def after_step(self, metrics: dict[str, float]) -> None:
        """Called after each step of training, with its output's metrics."""

    def begin_stage_two(self) -> None:
        """Called once, between the stages."""

    # For `find_preset` and `preset_for`.

    @classmethod
    def supports(cls, recipe: Recipe) -> bool:
        return not recipe.vector

    @classmethod
    def default_preset(cls, recipe: Recipe) -> str | None:
        """The name of one of its `PRESETS`, if that should be the default for such data."""
        return None

    @classmethod
    def configure(cls, config: Any, recipe: Recipe, changes: dict[str, Any]) -> Any:
        return replace(config, **changes)

    @classmethod
    def fit_preset(
        cls, preset: Preset, data: Episodes, batch: int | None, rate: float | None
    ) -> Preset:
        """It may suit the batch and the rate to the data, where the user has given none."""
        return preset

    # For `save_model` and `load_model`.

    def to_config(self) -> dict[str, Any]:
        return {"model": asdict(self.config), "rewards": self.outcome.values.tolist()}

    @classmethod
    def from_config(cls, recipe: Recipe, config: dict[str, Any], fast: bool) -> "EEN":
        sizes = cls.Config(**{x: as_tuples(value) for x, value in config["model"].items()})
        return cls.variant(sizes, fast)(recipe, sizes, tuple(map(float, config["rewards"])))

    @classmethod
    def variant(cls, config: Any, fast: bool) -> type["EEN"]:
        """The subclass to build, where a backbone has several."""
        return cls

    def to_tensors(self) -> dict[str, Tensor]:
        tensors = super().to_tensors() | {"novelty": self.novelty.statistics}
        if not self.recipe.vector:  # the others are small, and exact
            tensors |= storage.halved(dict(self.named_parameters()))
        packed = zlib.compress(tensors.pop("start_frames").cpu().numpy().tobytes(), 9)
        tensors["packed_start_frames"] = torch.frombuffer(bytearray(packed), dtype=torch.uint8)
        return tensors

    def load_tensors(self, tensors: dict[str, Tensor]) -> None:
        recipe, packed = self.recipe, tensors.pop("packed_start_frames").numpy().tobytes()
        try:
            plain = zlib.decompressobj().decompress(packed, MOST_START_BYTES)
        except zlib.error as error:
            raise ValueError("wrong start frames") from error
        frames = np.frombuffer(plain, recipe.dtype).reshape(-1, *recipe.frame_shape)
        self.novelty.statistics = tensors.pop("novelty")
        super().load_tensors(tensors | {"start_frames": torch.tensor(frames)})
        # A compiled step checks no index, so it must get only what it expects.
        indices = self.start_indices
        recipe.checked_actions(self.start_actions, (len(indices), self.history))
        require_range(
            "start states", indices.numel() * math.prod(recipe.frame_shape), 1, MOST_START_BYTES
        )
        if (
            (indices.shape[1:], indices.dtype) != ((self.history,), torch.int64)
            or not 0 <= indices.min() <= indices.max() < len(frames)
            or (self.start_timers.shape, self.start_lives.shape)
            != ((len(indices), 2), (len(indices),))
            or self.latents.shape[1:] != (self.latent_size,)
            or len(self.latents) == 0
        ):
            raise ValueError("wrong start states or latents")


def recent_actions(state: State, actions: Tensor) -> Tensor:
    """(B, context), ending with the action to take."""
    return torch.cat([state["actions"][:, 1:], actions[:, None]], dim=1)


def advanced_timers(state: State, rewards: Tensor) -> State:
    if "timers" not in state:
        return {}
    timers = state["timers"] + 1
    timers[:, 1] *= rewards == 0
    return {"timers": timers}
