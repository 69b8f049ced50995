"""The crane's reaching task, from the learned model alone."""

from dataclasses import replace

import torch
from torch import Tensor

from eendream.crane.model import CraneModel
from eendream.models.protocol import Latent, Prediction, State, WorldModel
from eendream.recipe import Recipe

REACHED = 0.5  # moves from the goal


def reaching_recipe(crane: Recipe) -> Recipe:
    """An observation is the goal's picture, then the crane's."""
    return replace(crane, source="crane reach", context=2)


def reaching(model: WorldModel) -> WorldModel:
    """Any other model must have learned the task itself."""
    return Reaching(model) if isinstance(model, CraneModel) else model


class Reaching(WorldModel):
    """A `WorldModel` that pays for each move towards a goal state, and ends there."""

    def __init__(self, crane: CraneModel) -> None:
        super().__init__(reaching_recipe(crane.recipe))
        self.crane, self.latents = crane, crane.latents
        self.known = crane.path.unique(dim=0)
        everywhere = self.known.new_ones(len(self.known), dtype=torch.int64)
        changes = [
            crane.transition(self.known, action * everywhere) - self.known
            for action in range(len(crane.recipe.actions))
        ]
        # Turns a change of state into the amounts of each action's usual move that make it up.
        self.to_moves = torch.linalg.pinv(torch.stack(changes).median(1).values, rtol=0.05)

    @property
    def start_count(self) -> int:
        return len(self.known) * (len(self.known) - 1)

    def stored_start(self, indices: Tensor) -> State:
        """Each pair of different states from the model's training, as goal and start."""
        count = len(self.known)
        goals, offsets = indices % count, 1 + indices // count
        states = self.known[torch.stack([goals, (goals + offsets) % count], dim=1).flatten()]
        return _paired({"state": states, "frames": self.crane.draw(states)})

    def start(self, frames: Tensor, actions: Tensor) -> State:
        return _paired(self.crane.start(frames.flatten(0, 1)[:, None], actions.view(-1, 1)))

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        moved = self.crane.step(state, actions, latent)
        goal, now = state["goal"], moved.state["state"]
        before, after = (((goal - x) @ self.to_moves).abs().sum(1) for x in (state["state"], now))
        frames = torch.cat([state["frames"][:, :1], moved.frames], dim=1)
        state = {"goal": goal, "state": now, "frames": frames}
        return Prediction(state, before - after, after < REACHED)


def _paired(cranes: State) -> State:
    states, frames = cranes["state"], cranes["frames"]
    pictures = frames.view(-1, 2, *frames.shape[-3:])
    return {"goal": states[0::2].clone(), "state": states[1::2].clone(), "frames": pictures}
