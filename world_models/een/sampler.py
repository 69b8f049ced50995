"""Training batches that follow episodes, dwell on hard frames and feed on the model's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eendream.een.base import EEN
from eendream.een.presets import Preset
from eendream.episodes import Episodes, Windows, favouring_newest
from eendream.models import State
from eendream.models.rollouts import UNKNOWN_TIME, Batch, on_device, real_batch, real_state

CANDIDATES = 64  # positions looked at for each one that is picked by priority
REPLAY_LENGTH = 1.5
UNIFORM_ROLLOUTS, UNIFORM_REPLAYS = 0.4, 0.2  # the shares of streams that land just anywhere
NOISE_PIXELS = 3
PATCH_RADIUS, PATCH_SHIFT = 5, 4  # pixels, at most
LARGE_MOVE = 36  # changed pixels in and around a patch
DROPOUT_RADIUS, DROPOUT_SHARES = 3, (0.2, 0.9)  # of a patch, and of its pixels
UNTIMED = 0.1  # the share of streams with unknown timers, as a dream has that starts in mid-game


class Sampler(nn.Module):
    """Each row of a batch is a stream: it starts at a real state, follows its episode, and jumps.

    Half of them are rollouts of about `stream_length` steps, with scheduled sampling: they go on
    from the model's reconstructions, which encoded z keeps close to the recording, so the model
    meets its own faults with valid targets. The others are prioritised replay of real frames.
    With a length of 1, every sample is simply a uniform draw, as in the paper.
    A module, so that a checkpoint holds the streams too.
    """

    positions: Tensor
    oversampling: Tensor  # how much likelier each stream's landing was than by a uniform draw
    priority: Tensor  # the last loss at each position, over the mean of its batch

    def __init__(self, model: EEN, data: Episodes, preset: Preset) -> None:
        super().__init__()
        self.data, self.preset, self.predicted, batch = data, preset, model.predicted, preset.batch
        self.plain = preset.stream_length == 1
        self.rollouts = batch if self.plain else batch // 2
        rolls = np.arange(batch) < self.rollouts
        self.lengths = np.where(rolls, preset.stream_length, REPLAY_LENGTH)
        self.uniform = np.where(rolls, UNIFORM_ROLLOUTS, UNIFORM_REPLAYS)
        self.choices = data.positions("train", model.predicted)
        # These two go by the state alone, so they skew no odds and need no importance weights.
        if preset.openings:
            length = len(self.choices) / len(np.unique(data.episode_of(self.choices)))
            extra = preset.openings * length // (1 + data.timers(self.choices)[:, 0])
            self.choices = self.choices.repeat(1 + extra.astype(int))
        if preset.newest_first:
            self.choices = favouring_newest(self.choices)
        self.register_buffer("positions", torch.full((batch,), -1))
        self.register_buffer("oversampling", torch.ones(batch))
        self.register_buffer("priority", torch.ones(len(data.rows), dtype=torch.float16))
        example = real_state(model, data, self.choices[:1].repeat(batch))
        self.names = list(example)
        for name, value in example.items():
            self.register_buffer(name, value)

    def draw(self, model: EEN, rng: np.random.Generator) -> tuple[State, Batch]:
        positions, data = self.positions.numpy(), self.data
        episodes = data.episode_of(positions)
        jumps = (positions < 0) | (rng.random(len(positions)) < 1 / self.lengths)
        # A stream that runs out wraps round to its episode's start, or starts would be rare.
        wraps = ~jumps & (positions + model.predicted >= data.stops[episodes])
        # After a short one it goes on to the next, so as not to repeat one outcome over and over.
        following = self.choices[self.choices.searchsorted(positions) % len(self.choices)]
        short = data.stops[episodes] - data.starts[episodes] < self.preset.stream_length
        positions[wraps] = np.where(short, following, data.starts[episodes])[wraps]
        self._land(np.flatnonzero(jumps), rng)
        fresh = np.flatnonzero(jumps | wraps)
        if len(fresh):
            state = real_state(model, data, positions[fresh])
            if share := self.preset.action_augmentation:
                _vary_past_actions(model, state, data.future(positions[fresh], 1), share, rng)
            if share := self.preset.noise_augmentation:
                noisy = (fresh < self.rollouts) & (rng.random(len(fresh)) < share)
                # At an episode's start all things stand still, so noise would pass for one of them.
                noisy &= ~data.rows["first"][positions[fresh]]
                _add_noise(model, state["frames"], np.flatnonzero(noisy), rng)
            if "timers" in state:
                state["timers"][np.flatnonzero(rng.random(len(fresh)) < UNTIMED)] = UNKNOWN_TIME
            for name, value in state.items():
                getattr(self, name)[fresh] = value
        oversampling = on_device(model, self.oversampling.numpy().copy())
        return self._state(), replace(real_batch(model, data, positions), oversampling=oversampling)

    def advance(
        self,
        model: EEN,
        truth: Batch,
        own: Tensor,
        losses: Tensor,
        self_fed: float,
        rng: np.random.Generator,
    ) -> None:
        """Step on. The share `self_fed` of rollouts takes its `own` frame for the real."""
        losses = losses.detach().cpu().view(len(losses), -1)
        self.priority[self.positions] = (losses / losses.mean(0).clamp(min=1e-12)).mean(1).half()
        count = int(self_fed * self.rollouts)
        frames = torch.cat([own[:count], truth.frames[count:, 0]])
        for row in np.flatnonzero(rng.random(count) < self.preset.shift_augmentation):
            _shift_patch(frames[row], truth.last[row] != truth.frames[row, 0], rng)
        if share := self.preset.dropout_augmentation:
            for row in np.flatnonzero(rng.random(count) < share):
                _drop_pixels(frames[row], truth.last[row], truth.frames[row, 0], rng)
        state = model.advance(self._state(), truth.actions, frames, truth.rewards)
        for name, value in state.items():
            setattr(self, name, value)
        self.positions += 1

    def _state(self) -> State:
        return {name: getattr(self, name) for name in self.names}

    def _land(self, streams: np.ndarray, rng: np.random.Generator) -> None:
        """Each picks among uniform candidates, so its odds against a uniform draw are exact."""
        candidates, rows = rng.choice(self.choices, (len(streams), CANDIDATES)), range(len(streams))
        if self.plain:
            self.positions.numpy()[streams] = candidates[:, 0]
            return
        weights = np.square(self.priority.numpy()[candidates].astype(np.float32).clip(0.01, 8))
        uniform = self.uniform[streams, None]
        odds = uniform + (1 - uniform) * weights / weights.mean(1, keepdims=True)
        picks = (odds / rng.exponential(size=odds.shape)).argmax(1)
        self.oversampling.numpy()[streams] = odds[rows, picks]
        # Rollouts land a little early, and so reach the hard frame on their own frames.
        early = rng.integers(4, size=len(streams)) * (streams < self.rollouts)
        episodes = self.data.episode_of(hard := candidates[rows, picks])
        starts, stops = self.data.starts[episodes], self.data.stops[episodes] - self.predicted
        self.positions.numpy()[streams] = starts + (hard - early - starts) % (stops - starts)


def _vary_past_actions(
    model: EEN, state: State, coming: Windows, share: float, rng: np.random.Generator
) -> None:
    """Give a share of the still contexts that wake up other past actions, mostly the coming one.

    A dream that has lost an object stands still under actions that never leave the real world
    still. The model must go by what it sees then, or such a dream never wakes up. One that stays
    still keeps its actions, or an action that works after a delay would seem never to work.
    """
    frames, shape = state["frames"], state["actions"].shape[:2]
    still = (frames == frames[:, -1:]).flatten(1).all(1).cpu().numpy()
    wakes = (on_device(model, coming.frames) != frames[:, -1:]).flatten(1).any(1).cpu().numpy()
    which = np.flatnonzero(still & wakes & (rng.random(len(still)) < share))
    actions = model.recipe.random_actions(rng, *shape)
    rows, ages = np.nonzero(rng.random(shape) < 0.75)
    actions[rows, ages] = coming.actions[rows, 0]
    state["actions"][which] = on_device(model, actions[which])


def _add_noise(model: EEN, frames: Tensor, which: np.ndarray, rng: np.random.Generator) -> None:
    """Spoil a few pixels of whole contexts. A long dream must wipe away such leftovers."""
    height, width = frames.shape[-2:]
    shape = (len(which), NOISE_PIXELS)
    rows = rng.integers(height, size=(len(which), 1)) + rng.integers(2, size=shape)
    columns = rng.integers(width, size=(len(which), 1)) + rng.integers(2, size=shape)
    spots = which[:, None], slice(None), slice(None), rows % height, columns % width
    shifts = on_device(model, rng.choice([-1, 1], shape) * (16 + rng.exponential(24, shape)))
    frames[spots] = (frames[spots] + shifts[..., None, None]).abs().clamp(max=255).byte()


def _some_move(moved: Tensor, rng: np.random.Generator) -> tuple[np.ndarray, int]:
    """One of the pixels that `moved`, and how many did around it."""
    places = moved.any(0).nonzero().cpu().numpy()
    centre = rng.choice(places) if len(places) else np.zeros(2, int)
    return centre, int((abs(places - centre) <= PATCH_RADIUS + 1).all(1).sum())


def _shift_patch(frame: Tensor, moved: Tensor, rng: np.random.Generator) -> None:
    """Tear or stretch a large thing that `moved`, as a wrong draw of z does."""
    centre, size = _some_move(moved, rng)
    if size >= LARGE_MOVE:
        radii = rng.integers(1, PATCH_RADIUS + 1, 2)
        patch: Any = ..., *map(slice, np.maximum(centre - radii, 0), centre + radii)
        shifts = rng.integers(-PATCH_SHIFT, PATCH_SHIFT + 1, 2).tolist()
        frame[patch] = frame.roll(shifts, (1, 2))[patch]


def _drop_pixels(frame: Tensor, last: Tensor, truth: Tensor, rng: np.random.Generator) -> None:
    """Leave part of a small thing's move undone.

    In a dream a ball frays for a few steps before it is lost. In training, encoded z mends it at
    once, so the model would never learn to.
    """
    centre, size = _some_move(last != truth, rng)
    if 0 < size < LARGE_MOVE:
        corners = np.maximum(centre - DROPOUT_RADIUS, 0), centre + DROPOUT_RADIUS + 1
        patch: Any = ..., *map(slice, *corners)
        kept = rng.random(frame[patch].shape[1:]) > rng.uniform(*DROPOUT_SHARES)
        frame[patch] = frame[patch].where(torch.from_numpy(kept).to(frame.device), last[patch])
