"""Several futures of one state, which differ in nothing but their z."""

from typing import Any

import numpy as np

from eendream.agents.agent import Agent
from eendream.envs.core import Dreams
from eendream.envs.snapshot import Snapshot

COUNT, STEPS = 6, 60


class Futures:
    """All take the actions that the agent chooses in the first. After `STEPS` they begin anew."""

    def __init__(
        self, dream: dict[str, Any], start: Snapshot, agent: Agent | None, rng: np.random.Generator
    ) -> None:
        self.dreams, self.start, self.agent, self.rng = Dreams(COUNT, **dream), start, agent, rng
        self._begin()

    def _begin(self) -> None:
        self.dreams.reset(self.rng, options={"state": self.start})
        self.pictures, self.steps = self.dreams.pictures(None), 0
        self.scores, self.ended = np.zeros(COUNT), np.zeros(COUNT, bool)

    def step(self) -> None:
        if self.steps == STEPS or self.ended.all():
            return self._begin()
        dreams, action = self.dreams, self.dreams.recipe.blank_actions(1)
        if self.agent is not None:
            action = self.agent.act(dreams.observations([0]), self.rng, self.steps == 0)
        outcome = dreams.step(action.repeat(COUNT, axis=0), self.rng)
        for number, picture in enumerate(dreams.pictures(None)):
            self.pictures[number] = self.pictures[number] if self.ended[number] else picture
        self.scores += outcome.rewards * ~self.ended
        self.ended, self.steps = self.ended | outcome.terminated, self.steps + 1
