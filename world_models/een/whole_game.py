"""A model of single lives as one of whole games."""

import numpy as np
import torch
from torch import Tensor

from eendream.een.base import EEN
from eendream.errors import InputError
from eendream.models.protocol import Latent, Prediction, State, WorldModel, put_rows
from eendream.models.wrappers import Wrapper


def knows_lives(model: WorldModel) -> bool:
    return isinstance(model, EEN) and bool(model.start_lives.any())


class WholeGame(Wrapper):
    """It starts as the recorded games did, and goes on after as many ends as they did.

    The model takes each life as an episode, as in its data. The observation runs on unbroken.
    """

    def __init__(self, model: WorldModel) -> None:
        if not (isinstance(model, EEN) and knows_lives(model)):
            raise InputError(
                "This model has no record of its games' lives, which whole_game needs. "
                "Train it on with `eendream train een DATA --start-from MODEL`."
            )
        super().__init__(model)
        self.lives = int(model.start_lives.max())
        # Starts from an episode's middle are left out, unless there are no others.
        ages = model.start_timers[:, 0].where(model.start_lives == self.lives, 2**62)
        self.starts = (ages == ages.min()).nonzero()[:, 0]

    @property
    def start_count(self) -> int:
        return len(self.starts)

    def stored_start(self, indices: Tensor) -> State:
        return self._begun(self.model.stored_start(self.starts[indices]))

    def start(self, frames: Tensor, actions: Tensor) -> State:
        return self._begun(self.model.start(frames, actions))

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        own = {name: x for name, x in state.items() if name not in ("lives", "life_frames")}
        life = self.model.step(own | {"frames": state["life_frames"]}, actions, latent)
        own, newest = life.state, life.state["frames"][:, -1:]
        frames = torch.cat([state["frames"][:, 1:], newest], dim=1)
        lives = (state["lives"] - life.terminated.long()).clamp(min=0)
        again = np.flatnonzero((life.terminated & (lives > 0)).cpu().numpy())
        if len(again):
            filled = newest[again].repeat_interleave(self.history, dim=1)
            blank = torch.as_tensor(self.recipe.blank_actions(len(again), self.history))
            put_rows(own, again, self.model.start(filled, blank.to(self.device)))
        state = own | {"life_frames": own["frames"], "frames": frames, "lives": lives}
        return Prediction(state, life.rewards, lives == 0, life.z)

    def _begun(self, state: State) -> State:
        frames = state["frames"]
        lives = frames.new_full((len(frames),), self.lives, dtype=torch.int64)
        return state | {"life_frames": frames.clone(), "lives": lives}
