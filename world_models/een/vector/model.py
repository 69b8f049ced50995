"""An EEN for vector observations."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import EEN, LossOutput, pixel_loss, recent_actions
from eendream.een.heads import ActionEmbedding, OutcomeHead
from eendream.een.layers import GatedBlock, zero_linear
from eendream.een.presets import Preset
from eendream.een.vector.config import HORIZONS, VectorConfig, pooling
from eendream.een.vector.ensemble import Ensemble
from eendream.episodes import Episodes, evenly_spaced
from eendream.models.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.models.rollouts import Batch, on_device, real_batch, real_state
from eendream.recipe import Recipe

KEY_WIDTH, CANDIDATES = 16, 1024  # the prior picks among this many stored latents
ROLLOUT_SHARE = 0.25  # of a batch, that is rolled out
RIDGE, SMALLEST_ERROR = 1e-6, 0.01  # of the linear model; its error as a share of a usual change
TRIAL_STEPS, USELESS = 100, 0.7  # f drops it, if it is then off by so many standard deviations
DECAY_RAMP = 0.3, 0.6  # shares of the budget
MUCH_DATA = 8192  # steps, that double the batch and the rate
SATURATED = 0.01  # the share of a value's samples at its extreme, that makes that a limit
FARTHEST = 1000.0  # standard deviations, so that a dream that runs away stays finite


def _network(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), GatedBlock(width), nn.Linear(width, outputs))


class VectorEEN(EEN):
    """f predicts the change of the vector. Its prior weighs the stored latents by the state.

    With a history, f is a least-squares linear model, plus a network that learns its error.
    """

    Config = VectorConfig
    PRESETS = {"vector": Preset(VectorConfig(), batch=256, decay=0.9, minutes=2)}  # noqa: RUF012
    STORED = *EEN.STORED, "saturation"

    weight_decay = decay_share = 0.0
    mean: Tensor
    std: Tensor
    delta_scale: Tensor  # the size of a usual change
    error_scale: Tensor  # and of the linear model's error. The networks work in this unit.
    linear: Tensor  # (inputs, size)
    saturation: Tensor  # (2, size), where a sensor's range ends
    limits: Tensor  # likewise, of the observation space
    change_lags: Tensor  # see `pooling`
    control_lags: Tensor

    def __init__(self, recipe: Recipe, config: VectorConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        size, width, head = recipe.frame_shape[0], config.features, config.head_features
        self.latent_size, self.noise_size = config.latent_size, 1
        self.history, self.horizon = config.history, config.horizon
        for name in ("mean", "std", "delta_scale", "error_scale"):
            self.register_buffer(name, torch.ones(size))
        space = recipe.observation_space()
        limits = torch.stack([torch.tensor(space.low), torch.tensor(space.high)])
        self.register_buffer("limits", limits.clamp(-1e30, 1e30), persistent=False)
        self.embed, self.actions = nn.Linear(size, width), ActionEmbedding(recipe, width)
        self.blocks = nn.Sequential(GatedBlock(width), GatedBlock(width))
        self.change = zero_linear(width, size)
        self.phi = nn.Sequential(_network(size, head, config.latent_size), nn.Tanh())
        self.correct = _network(width + config.latent_size, head, size)
        self.query = _network(width, head, KEY_WIDTH)
        self.key = _network(config.latent_size, KEY_WIDTH, KEY_WIDTH)
        self.outcome_features = _network(2 * size + width, head, head)
        self.outcome = OutcomeHead(head, rewards)
        self.saturation, self.lags = self.limits.clone(), min(config.lags, config.history)
        for name, fewer in ("change_lags", 1), ("control_lags", 0):
            groups = torch.from_numpy(pooling(self.history - fewer, self.lags - fewer))
            self.register_buffer(name, groups, persistent=False)
        inputs = self.lags * (size + len(recipe.actions))
        self.memory = nn.Linear(inputs, width) if self.history > 1 else None
        if self.memory:  # from small weights, a product of past values takes long to emerge
            self.memory.weight.data *= self.lags**0.5
        self.register_buffer("linear", torch.zeros(inputs + 1, size), persistent=self.history > 1)
        self.ensemble = Ensemble(config.members, inputs, size) if config.members else None

    @classmethod
    def supports(cls, recipe: Recipe) -> bool:
        return recipe.vector

    @classmethod
    def default_preset(cls, recipe: Recipe) -> str | None:
        return "vector" if recipe.vector else None

    @classmethod
    def fit_preset(
        cls, preset: Preset, data: Episodes, batch: int | None, rate: float | None
    ) -> Preset:
        more = 2 if data.step_count > MUCH_DATA else 1
        batch, rate = batch or more * preset.batch, rate or more * preset.rate
        return replace(preset, model=preset.model.fitted(data), batch=batch, rate=rate)

    def init_statistics(self, data: Episodes, positions: np.ndarray) -> None:
        state, sample = real_state(self, data, positions), real_batch(self, data, positions)
        frames, changes = sample.last, sample.frames[:, 0] - sample.last
        self.mean[:] = frames.mean(0)
        self.weight_decay = self.config.weight_prior / frames.numel()
        self.std[:], self.delta_scale[:] = _size(frames - self.mean), _size(changes)
        extremes = torch.stack([frames.amin(0), frames.amax(0)])
        saturated = (frames == extremes[:, None]).sum(1) > SATURATED * len(frames) + 2
        self.saturation = extremes.where(saturated, self.limits)
        if self.history > 1:
            inputs = F.pad(self._inputs(state, sample.actions), (1, 0), value=1).double()
            ridge = (RIDGE * len(inputs) + 1 / self.lags) * torch.eye(inputs.shape[1]).to(inputs)
            self.linear[:] = torch.linalg.solve(
                inputs.T @ inputs + ridge, inputs.T @ changes.double()
            )
            if not self._linear_error(data, evenly_spaced(positions, 256)) < USELESS:
                self.linear.zero_()  # the network could not hold an unstable one in check
            changes = changes - inputs.float() @ self.linear
        self.error_scale[:] = _size(changes, 0).maximum(SMALLEST_ERROR * self.delta_scale)

    def set_progress(self, fraction: float) -> None:
        """Decay from the start would wipe out the weights before a curve can emerge."""
        self.decay_share = min(max((fraction - DECAY_RAMP[0]) / np.ptp(DECAY_RAMP), 0), 1)

    def _linear_error(self, data: Episodes, positions: np.ndarray) -> float:
        """Past an episode's end its last step counts, so an unstable model always shows."""
        lasts = data.stops[data.episode_of(positions), None] - 1
        numbers = np.minimum(positions[:, None] + np.arange(1, TRIAL_STEPS + 1), lasts)
        actions, true = (on_device(self, x(numbers)) for x in (data.actions, data.frames))
        state = real_state(self, data, positions)
        frames = self._rollout(state, actions, lambda last, inputs, _: self._linear(last, inputs))
        return float(((frames - true) / self.std).square().mean((0, 1)).sqrt().mean())

    def start(self, frames: Tensor, actions: Tensor) -> State:
        steps, state = self.history, super().start(frames, actions)
        past = {"past_frames": frames[:, -steps:], "past_actions": actions[:, -steps:]}
        return state | {name: x.clone() for name, x in past.items() if steps > 1}

    def advance(self, state: State, actions: Tensor, frame: Tensor, rewards: Any = None) -> State:
        frames = torch.cat([self.seen(state), frame[:, None]], dim=1)
        return self.start(frames, _taken(state, actions[:, None]))

    def seen(self, state: State) -> Tensor:
        return state.get("past_frames", state["frames"])

    def surprises(self, state: State, actions: Tensor) -> Tensor:
        novelty = super().surprises(state, actions)
        if self.ensemble is None:
            return novelty
        disagreement = self.ensemble.disagreement(self._inputs(state, actions))
        return torch.cat([novelty, disagreement[:, None]], dim=1)

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        inputs, taken = self._inputs(state, actions), self.actions(recent_actions(state, actions))
        features, frame = self._predict(state["frames"][:, -1], inputs, taken)
        match latent:
            case Given(z):
                pass
            case Sampled(noise):
                choices = self.latents[:: -(-len(self.latents) // CANDIDATES)]
                sums = self._fit(features, choices).softmax(1).cumsum(1)
                sums[:, -1] = 1
                z = choices[torch.searchsorted(sums, noise.contiguous())[:, 0]]
            case Encoded(truth):
                z = self.phi((truth[:, 0] - frame) / self.error_scale)
        correction = self._correction(features, z) * z.any(1, keepdim=True)
        frame = self._bounded(frame + self.error_scale * correction)
        rewards, terminated = self.outcome(self._outcome_input(state, taken, frame))
        return Prediction(self.advance(state, actions, frame), rewards, terminated, z)

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        true, last = truth.frames[:, 0], state["frames"][:, -1]
        inputs = self._inputs(state, truth.actions)
        taken = self.actions(recent_actions(state, truth.actions))
        features, frame = self._predict(last, inputs, taken)
        low, high = self.saturation
        frame = frame.where((low < true) & (true < high), frame.clamp(low, high))
        errors = {"deterministic": (residual := (true - frame) / self.error_scale)}
        outcome_input = self._outcome_input(state, taken.detach(), true)
        losses = {"outcome": self.outcome.loss(outcome_input, truth.rewards, truth.terminated)}
        if self.horizon:
            losses["rollout"] = self._rollout_loss(state, truth)
        if self.ensemble:
            wanted = (true - self._linear(last, inputs)) / self.error_scale
            losses["ensemble"] = (self.ensemble(inputs) - wanted).square()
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
        # In a slow world one step is mostly a sensor's noise, and only rollouts tell the dynamics.
        means["deterministic"] *= HORIZONS[0] / max(self.horizon, HORIZONS[0])
        means["weights"] = self.decay_share * self.weight_decay * self._squared_weights()
        return LossOutput(means, {}, true, losses["deterministic"].detach()[:, None])

    def _squared_weights(self) -> Tensor:
        layers = filter(None, (self.embed, self.actions, self.memory, self.blocks, self.change))
        weights = [x.flatten() for layer in layers for x in layer.parameters() if x.dim() > 1]
        return torch.cat(weights).square().sum()

    def _rollout_loss(self, state: State, truth: Batch) -> Tensor:
        """The error of f(x, 0) on its own outputs, with gradients through all its steps."""
        count = int(ROLLOUT_SHARE * len(truth.actions)) + 1 if self.training else None
        # Most are short, which saves most of the time.
        steps = int(self.horizon * torch.rand(()) ** 2) + 1 if self.training else None
        state = {name: x[:count] for name, x in state.items()}
        actions, true = truth.future_actions[:count, :steps], truth.future_frames[:count, :steps]
        frames = self._rollout(state, actions, lambda *inputs: self._predict(*inputs)[1])
        errors = (frames - true.nan_to_num()).abs() / self.error_scale
        # The logarithm keeps a rollout that chaos has led astray from drowning out the others.
        return errors.log1p()[true.isfinite()]

    def _rollout(self, state: State, actions: Tensor, f: Callable[..., Tensor]) -> Tensor:
        """(B, T, size). `f` takes the arguments of `_predict`, and returns the next vector."""
        frames, controls = self.seen(state), self._controls(_taken(state, actions))
        taken = self.actions(actions.flatten(0, 1)[:, None]).unflatten(0, actions.shape[:2])
        for step, embedded in enumerate(taken.unbind(1)):
            inputs = self._joined(frames[:, step:], controls[:, step + 1 : step + 1 + self.history])
            frame = f(frames[:, -1], inputs, embedded).clamp(*self.saturation)
            frames = torch.cat([frames, frame[:, None]], dim=1)
        return frames[:, self.history :]

    def _inputs(self, state: State, actions: Tensor) -> Tensor:
        controls = self._controls(_taken(state, actions[:, None])[:, 1:])
        return self._joined(self.seen(state), controls)

    def _controls(self, actions: Tensor) -> Tensor:
        """(B, T, parts) from -1 to 1, or one-hot."""
        knots = self.actions.knots
        if self.recipe.continuous:
            return 2 * (actions - knots.mean(1)) / (knots[:, -1] - knots[:, 0])
        return (actions[..., None] == knots[0]).float()

    def _joined(self, frames: Tensor, controls: Tensor) -> Tensor:
        """The newest vector, its changes before, and the actions up to the one to take."""
        changes = frames.diff(dim=1) / self.delta_scale
        if self.lags < self.history:
            changes, controls = self.change_lags @ changes, self.control_lags @ controls
        parts = self._standard(frames[:, -1]), changes.flatten(1), controls.flatten(1)
        return torch.cat(parts, dim=1)

    def _linear(self, last: Tensor, inputs: Tensor) -> Tensor:
        return torch.addmm(last + self.linear[0], inputs, self.linear[1:])

    def _predict(self, last: Tensor, inputs: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        """f(x, 0), after its features."""
        features = self.embed(inputs[:, : last.shape[1]]) + taken
        if self.memory:  # each step of a long memory weighs little at first
            features = features + self.memory(inputs) / self.lags**0.5
        features = self.blocks(features)
        return features, self._linear(last, inputs).addcmul(self.change(features), self.error_scale)

    def _bounded(self, vectors: Tensor) -> Tensor:
        reach = FARTHEST * self.std
        return (
            vectors.clamp(self.mean - reach, self.mean + reach)
            .clamp(*self.saturation)
            .clamp(*self.limits)
        )

    def _standard(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std

    def _correction(self, features: Tensor, z: Tensor) -> Tensor:
        return self.correct(torch.cat([F.layer_norm(features, features.shape[1:]), z], dim=1))

    def _fit(self, features: Tensor, latents: Tensor) -> Tensor:
        return self.query(F.layer_norm(features, features.shape[1:])) @ self.key(latents).T

    def _outcome_input(self, state: State, taken: Tensor, frame: Tensor) -> Tensor:
        """Reward and end are read from the vector as drawn, so that they agree with it."""
        seen = self._standard(state["frames"][:, -1]), self._standard(frame), taken
        return self.outcome_features(torch.cat(seen, dim=1))


def _taken(state: State, coming: Tensor) -> Tensor:
    return torch.cat([state.get("past_actions", state["actions"]), coming], dim=1)


def _size(values: Tensor, otherwise: float = 1) -> Tensor:
    size = values.square().mean(0).sqrt()
    return torch.where(size > 1e-6, size, otherwise)
