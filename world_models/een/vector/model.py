"""An EEN for vector observations."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import EEN, Loss, LossOutput, pixel_loss, recent_actions
from eendream.een.heads import ActionEmbedding, OutcomeHead
from eendream.een.layers import GatedBlock, zero_linear
from eendream.een.presets import Preset
from eendream.errors import require_range
from eendream.models.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.models.rollouts import Batch
from eendream.recipe import Recipe

KEY_WIDTH, CANDIDATES = 16, 1024  # the prior picks among this many stored latents
END_HORIZON = 100  # steps of ordinary reward against which an end is weighed
OOD_DISTANCE = 0.1, 1.0  # how far past the data a made-up state lies, in widths of the data


@dataclass(frozen=True)
class VectorConfig:
    backbone: Literal["vector"] = "vector"
    loss: Loss = "l1"
    latent_size: int = 4
    features: int = 128
    ood_penalty: bool = True  # teach that states far from the data are ends, where ends are losses

    def __post_init__(self) -> None:
        require_range("latent_size", self.latent_size, 1, 1024)
        require_range("features", self.features, 1, 4096)


def _network(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), GatedBlock(width), nn.Linear(width, outputs))


class VectorEEN(EEN):
    """f predicts the change of the vector. Its prior weighs the stored latents by the state."""

    Config = VectorConfig
    PRESETS = {"vector": Preset(VectorConfig(), batch=256, decay=0.9, minutes=2)}  # noqa: RUF012

    mean: Tensor
    std: Tensor
    delta_scale: Tensor  # the size of a usual change
    limits: Tensor
    data_range: Tensor  # the lowest and highest values in the data
    worst_end: Tensor  # its reward
    ends_are_losses: Tensor  # whether that end is worse than going on

    def __init__(self, recipe: Recipe, config: VectorConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        size, width = recipe.frame_shape[0], config.features
        self.latent_size, self.noise_size = config.latent_size, 1
        for name in ("mean", "std", "delta_scale"):
            self.register_buffer(name, torch.ones(size))
        self.register_buffer("data_range", torch.zeros(2, size))
        self.register_buffer("worst_end", torch.zeros(()))
        self.register_buffer("ends_are_losses", torch.tensor(False))
        space = recipe.observation_space()
        limits = torch.stack([torch.tensor(space.low), torch.tensor(space.high)])
        self.register_buffer("limits", limits.clamp(-1e30, 1e30), persistent=False)
        self.embed, self.actions = nn.Linear(size, width), ActionEmbedding(recipe, width)
        self.blocks = nn.Sequential(GatedBlock(width), GatedBlock(width))
        self.change = zero_linear(width, size)
        self.phi = nn.Sequential(_network(size, width, config.latent_size), nn.Tanh())
        self.correct = _network(width + config.latent_size, width, size)
        self.query = _network(width, width, KEY_WIDTH)
        self.key = _network(config.latent_size, KEY_WIDTH, KEY_WIDTH)
        self.outcome_features = _network(2 * size + width, width, width)
        self.outcome = OutcomeHead(width, rewards)

    @classmethod
    def supports(cls, recipe: Recipe) -> bool:
        return recipe.vector

    @classmethod
    def default_preset(cls, recipe: Recipe) -> str | None:
        return "vector" if recipe.vector else None

    def on_train_start(self, sample: Batch) -> None:
        seen = torch.cat([sample.last, sample.frames[:, 0], self.data_range])
        ends = sample.terminated
        self.data_range[:] = torch.stack(seen.aminmax(dim=0))
        self.ends_are_losses.fill_(False)
        if ends.any() and not ends.all():
            self.worst_end.copy_(sample.rewards[ends].min())
            self.ends_are_losses.copy_(self.worst_end < END_HORIZON * sample.rewards[~ends].mean())

    def init_statistics(self, sample: Batch) -> None:
        frames, following = sample.last, sample.frames[:, 0]
        self.mean[:] = self.data_range[:] = frames.mean(0)
        for scale, values in (self.std, frames - self.mean), (self.delta_scale, following - frames):
            size = values.square().mean(0).sqrt()
            scale[:] = torch.where(size > 1e-6, size, 1)

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        last, features = state["frames"][:, -1], self._features(state, actions)
        change = self.change(features)
        match latent:
            case Given(z):
                pass
            case Sampled(noise):
                choices = self.latents[:: -(-len(self.latents) // CANDIDATES)]
                sums = self._fit(features, choices).softmax(1).cumsum(1)
                z = choices[(sums[:, :-1] < noise).sum(1)]
            case Encoded(truth):
                z = self.phi((truth[:, 0] - last) / self.delta_scale - change)
        change = change + self._correction(features, z) * z.any(1, keepdim=True)
        frame = (last + self.delta_scale * change).clamp(*self.limits)
        rewards, terminated = self.outcome(self._outcome_input(state, actions, frame))
        return Prediction(self.advance(state, actions, frame), rewards, terminated, z)

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        true, features = truth.frames[:, 0], self._features(state, truth.actions)
        residual = (true - state["frames"][:, -1]) / self.delta_scale - self.change(features)
        errors = {"deterministic": residual}
        outcome_input = self._outcome_input(state, truth.actions, true)
        losses = {"outcome": self.outcome.loss(outcome_input, truth.rewards, truth.terminated)}
        if self.config.ood_penalty and self.ends_are_losses:
            losses["ood"] = self._ood_loss(state, truth)
        if conditional:
            z = self.phi(residual.detach())
            errors["conditional"] = residual.detach() - self._correction(features.detach(), z)
            # Telling a state's own z from the batch's others teaches p(z | x) / p(z).
            losses["prior"] = -self._fit(features.detach(), z.detach()).log_softmax(1).diagonal()
        losses |= {name: pixel_loss(x, self.config.loss).mean(1) for name, x in errors.items()}
        # Between two outcomes any value is a median, and z cannot follow one that wanders.
        if self.config.loss == "l1":
            losses["deterministic"] = losses["deterministic"] + residual.square().mean(1)
        means = {name: loss.mean() for name, loss in losses.items()}
        return LossOutput(means, {}, true, losses["deterministic"].detach()[:, None])

    def _ood_loss(self, state: State, truth: Batch) -> Tensor:
        """Teach that a state far from all data is the worst end that the data has.

        Else an agent would thrive out there, where the real world may well end.
        """
        true, (low, high) = truth.frames[:, 0], self.data_range
        count, size = true.shape
        widths = (high - low).maximum(self.std)
        gaps = torch.empty(count, 1).uniform_(*OOD_DISTANCE).to(true) * widths
        far = torch.where(torch.rand(count, 1).to(true) < 0.5, low - gaps, high + gaps)
        shift = (far - true) * F.one_hot(torch.randint(size, (count,)), size).to(true)
        moved = state | {"frames": state["frames"] + shift[:, None]}
        outcome_input = self._outcome_input(moved, truth.actions, true + shift)
        return self.outcome.loss(
            outcome_input, self.worst_end.expand(count), self.ends_are_losses.expand(count)
        )

    def _standard(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std

    def _features(self, state: State, actions: Tensor) -> Tensor:
        seen = self.embed(self._standard(state["frames"][:, -1]))
        return self.blocks(seen + self.actions(recent_actions(state, actions)))

    def _correction(self, features: Tensor, z: Tensor) -> Tensor:
        return self.correct(torch.cat([F.layer_norm(features, features.shape[1:]), z], dim=1))

    def _fit(self, features: Tensor, latents: Tensor) -> Tensor:
        return self.query(F.layer_norm(features, features.shape[1:])) @ self.key(latents).T

    def _outcome_input(self, state: State, actions: Tensor, frame: Tensor) -> Tensor:
        """Reward and end are read from the vector as drawn, so that they agree with it."""
        taken = self.actions(recent_actions(state, actions)).detach()
        seen = self._standard(state["frames"][:, -1]), self._standard(frame), taken
        return self.outcome_features(torch.cat(seen, dim=1))
