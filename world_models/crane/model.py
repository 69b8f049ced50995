"""The crane model: a state that was learned from pictures, and two functions of it."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.errors import require_range
from eendream.evaluation.pictures import to_rgb
from eendream.models.protocol import Latent, Prediction, State, WorldModel
from eendream.recipe import Recipe
from eendream.runtime import TracedModule, in_parts

PIXELS_AT_ONCE = 1024  # few enough to stay in the cache
GPU_PIXELS = 2**20
PLACE_FREQUENCY, STATE_FREQUENCY = 12.0, 2.0
LANDMARKS, SEARCH_PIXELS, SEARCH_STEPS = 1024, 400, 4
NUDGE, MOST_NUDGES, DAMPING = 0.01, 10, 1e-4  # a nudge is this share of the states' spread


@dataclass(frozen=True)
class CraneConfig:
    backbone: Literal["crane"] = "crane"
    dimensions: int = 2  # of the state
    hidden: tuple[int, ...] = (96, 96, 96)  # of the observation function
    transition_hidden: int = 32
    plain: bool = False  # the assignment's networks: tanh throughout, and no gate

    def __post_init__(self) -> None:
        require_range("dimensions", self.dimensions, 1, 64)


class ObservationFunction(nn.Module):
    """From a pixel's place (x, y from 0 to 1) and a state to its colour (from 0 to 1)."""

    def __init__(self, config: CraneConfig, channels: int) -> None:
        super().__init__()
        self.plain = config.plain
        sizes = [2 + config.dimensions, *config.hidden, channels]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(sizes))

    def forward(self, places: Tensor, states: Tensor) -> Tensor:
        first, *middle, last = self.layers
        if self.plain:
            values = torch.cat([places, states], dim=-1)
            for layer in self.layers:
                values = layer(values).tanh()
            return values
        # Waves give sharp edges far sooner than a smooth first layer does.
        inputs = [(places * 2 - 1) * PLACE_FREQUENCY, states * STATE_FREQUENCY]
        values = first(torch.cat(inputs, dim=-1)).sin()
        for layer in middle:
            values = F.silu(layer(values))
        return last(values) + 0.5


class TransitionFunction(nn.Module):
    """From a normalised state and a one-hot action to the change of state.

    Unless plain, the change is each action's usual move plus a correction, and a learned gate
    says whether it happens. So stopping at an edge does not bend the moves near that edge.
    """

    mean: Tensor
    deviation: Tensor

    def __init__(self, config: CraneConfig, action_count: int) -> None:
        super().__init__()
        self.plain, self.action_count = config.plain, action_count
        self.register_buffer("mean", torch.zeros(config.dimensions))
        self.register_buffer("deviation", torch.ones(config.dimensions))
        inputs, hidden = config.dimensions + action_count, config.transition_hidden
        self.change = nn.Sequential(
            nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, config.dimensions)
        )
        if not self.plain:
            self.mean_moves = nn.Parameter(torch.zeros(action_count, config.dimensions))
            self.gate = nn.Sequential(
                nn.Linear(config.dimensions, hidden), nn.ReLU(), nn.Linear(hidden, action_count)
            )

    def parts(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised change, and the log-odds that it happens."""
        normalised = (states - self.mean) / self.deviation
        one_hot = F.one_hot(actions, self.action_count).float()
        change = self.change(torch.cat([normalised, one_hot], dim=1))
        if self.plain:
            return change, change.new_ones(len(change))
        return change + one_hot @ self.mean_moves, (self.gate(normalised) * one_hot).sum(1)

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        change, moves = self.parts(states, actions)
        return states + self.deviation * change * (moves > 0)[:, None]


class CraneModel(WorldModel):
    """A `WorldModel` without chance: its z is empty, and it gives no reward and no end."""

    rewarding, STORED = False, ("path",)
    path: Tensor  # V: the state of each training frame, (frames, dimensions)

    def __init__(self, recipe: Recipe, **sizes: Any) -> None:
        """`sizes` are the fields of `CraneConfig`."""
        super().__init__(recipe, **sizes)
        self.config = config = CraneConfig(**sizes)
        self.observation = ObservationFunction(config, recipe.frame_shape[0])
        self.transition = TransitionFunction(config, len(recipe.actions))
        self._traced = TracedModule()

    def places(self, size: tuple[int, int] | None = None) -> Tensor:
        """Each pixel's (x, y), row by row. In a frame of our own size, x is column / width."""
        own = self.recipe.frame_shape[1:]
        ys, xs = (
            (torch.arange(count, device=self.path.device) + 0.5) / count - 0.5 / own_count
            for count, own_count in zip(size or own, own, strict=True)
        )
        return torch.cartesian_prod(ys, xs).flip(1)

    def colours(self, states: Tensor, places: Tensor) -> Tensor:
        """(B, C, places)."""
        count = 4 * PIXELS_AT_ONCE if states.is_cpu else GPU_PIXELS
        pairs = places.repeat(len(states), 1), states.repeat_interleave(len(places), dim=0)
        colours = torch.cat(list(map(self.observation, *(x.split(count) for x in pairs))))
        return colours.view(len(states), len(places), -1).transpose(1, 2)

    @torch.no_grad()
    def draw(self, states: Tensor, size: tuple[int, int] | None = None) -> Tensor:
        """Pictures of any (height, width), uint8 (B, C, height, width)."""
        places, channels = self.places(size), self.recipe.frame_shape[0]
        # Made at once, as many small pictures between large temporaries would fragment the heap.
        pictures = states.new_empty(len(states), channels, len(places), dtype=torch.uint8)
        if states.is_cpu:
            arrays = states.detach().numpy(), places.numpy(), pictures.numpy()
            in_parts(partial(self._draw_traced, *arrays), len(states), 1, 16)
        else:
            count = max(GPU_PIXELS // len(places), 1)
            for group, drawn in zip(states.split(count), pictures.split(count), strict=True):
                drawn[:] = (255 * self.colours(group, places)).round().clamp(0, 255)
        return pictures.unflatten(2, size or self.recipe.frame_shape[1:])

    def stored_start(self, indices: Tensor) -> State:
        return self._showing(self.path[indices])

    @torch.no_grad()
    def start(self, frames: Tensor, actions: Tensor) -> State:
        """Find the states that draw these frames: Gauss-Newton, from the likest known state."""
        spots, landmarks, looks = self._landmarks
        wanted = (frames[:, -1].flatten(2)[..., spots] / 255).flatten(1)
        states, places = landmarks[torch.cdist(wanted, looks).argmin(1)], self.places()[spots]
        nudges = torch.diag(NUDGE * self.transition.deviation)
        damping = DAMPING * torch.eye(len(nudges), device=nudges.device)
        for _ in range(SEARCH_STEPS):
            tried = (states[:, None] + F.pad(nudges, (0, 0, 1, 0))).flatten(0, 1)
            seen = self.colours(tried, places).clamp(0, 1).reshape(len(states), len(nudges) + 1, -1)
            slopes, errors = seen[:, 1:] - seen[:, :1], wanted - seen[:, 0]
            amounts = torch.linalg.solve(slopes @ slopes.mT + damping, slopes @ errors[..., None])
            states = states + amounts[..., 0].clamp(-MOST_NUDGES, MOST_NUDGES) @ nudges
        return self._showing(states)

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        state = self._showing(self.transition(state["state"], actions))
        return Prediction(state)

    def pictures(self, state: State, size: tuple[int, int] | None) -> list[np.ndarray]:
        return list(to_rgb(self.draw(state["state"], size).cpu().numpy()))

    def known_states(self) -> Tensor:
        return self.path

    def _draw_traced(self, states: Any, places: Any, pictures: Any, part: slice) -> None:
        for state, picture in zip(states[part], pictures[part], strict=True):
            for at in range(0, len(places), PIXELS_AT_ONCE):
                some = places[at : at + PIXELS_AT_ONCE]
                colours = self._traced(self.observation, some, state[None].repeat(len(some), 0))
                picture[:, at : at + len(some)] = np.rint(255 * colours.T).clip(0, 255)

    def _showing(self, states: Tensor) -> State:
        return {"state": states, "frames": self.draw(states)[:, None]}

    @cached_property
    def _landmarks(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels that tell most about the state, some known states, and their colours there."""
        known = self.path.unique(dim=0)
        known = known[:: -(-len(known) // LANDMARKS)]
        looks = self.draw(known).flatten(2) / 255
        spots = looks.var(0, correction=0).sum(0).argsort(descending=True)[: 3 * SEARCH_PIXELS : 3]
        return spots, known, looks[..., spots].flatten(1)
