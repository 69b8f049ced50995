"""What the viewer shows: a dream, who drives it, and the real thing where there is one."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from eendream.agents.agent import Agent
from eendream.envs.dream import DreamEnv
from eendream.envs.real.crane import CraneEnv
from eendream.envs.sources import source_of
from eendream.errors import InputError, require_range
from eendream.evaluation.pictures import to_rgb
from eendream.models.stored import ModelLike
from eendream.recipe import Recipe

PATH_LENGTH = 2000
DETAIL = 1.5  # times its training resolution; more would cost one core its 30 frames a second


def parse_actions(text: str, recipe: Recipe) -> list[int]:
    """Letters from a, digits from 0, or the actions' names between commas or spaces."""
    if text and recipe.continuous:
        raise InputError("--actions takes discrete actions, and this model's are continuous.")
    names = [name.lower() for name in recipe.actions]
    symbols = {chr(ord("a") + number): number for number in range(len(names))}
    symbols |= {str(number): number for number in range(len(names))}
    actions = []
    for word in text.lower().replace(",", " ").split():
        if word in names:
            actions.append(names.index(word))
        elif set(word) <= set(symbols):
            actions += [symbols[symbol] for symbol in word]
        else:
            legend = ", ".join(f"{chr(ord('a') + n)} or {n} for {x}" for n, x in enumerate(names))
            raise InputError(f"Unknown action in '{word}'. Use names, or {legend}.")
    return actions


class Session:
    def __init__(
        self, model: ModelLike, *, script: str = "", episode: int = 0, seed: int = 0, **dream: Any
    ) -> None:
        self.env = DreamEnv(flat=True, model=model, **dream)
        self.model, self.recipe = self.env.dreams.model, self.env.recipe
        self.known_states = self.model.known_states()
        self.data, self.episode = self.env.dreams.data, episode
        self.script: Sequence[Any] = parse_actions(script, self.recipe)
        self.first_frame = 0
        if self.data is not None:
            if script or self.env.dreams.latent == "action":
                raise InputError("--data brings its own actions, so it takes no others.")
            starts = self.env.dreams.data_starts
            require_range("episode", episode, 0, len(starts) - 1)
            self.first_frame = starts[episode]
            stop = self.data.stops[self.data.episode_of(starts)[episode]]
            self.script = list(self.data.actions(np.arange(self.first_frame + 1, stop)))
        # A game's twin would part from its dream at the first chance event. The crane has none.
        self.real = CraneEnv() if source_of(self.recipe).name == "crane" and not self.data else None
        self.agent: Agent | None = None
        self.agent_plays = False
        self.rng = np.random.default_rng(seed)
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        options = None if self.data is None else {"start": self.episode}
        self.observation, info = self.env.reset(seed=seed, options=options)
        if self.real is not None:
            self.real.reset()
        self.agent_step = -1
        self.steps, self.score, self.z = 0, 0.0, np.zeros(self.model.latent_size)
        self.path = deque([info["state"]] if "state" in info else [], PATH_LENGTH)

    @property
    def driver(self) -> str:
        if self.steps < len(self.script) or self.data is not None:
            return "script"
        return "agent" if self.agent_plays else "keyboard"

    def step(self, pressed: Any) -> bool:
        """Take the driver's action, if it has one. Returns whether it did."""
        if self.driver == "script":
            action = self.script[self.steps] if self.steps < len(self.script) else None
        elif self.agent is not None and self.agent_plays:
            # It has not seen the steps that another driver took, so it begins anew after them.
            first = self.steps != self.agent_step
            action = self.agent.act(self.observation[None], self.rng, first)[0]
            self.agent_step = self.steps + 1
        else:
            action = pressed
        if action is None:
            return False
        self.observation, reward, terminated, _, info = self.env.step(action)
        if self.real is not None:
            self.real.step(action)
        self.steps, self.score, self.z = self.steps + 1, self.score + reward, info["z"]
        if "state" in info:
            self.path.append(info["state"])
        if terminated and self.driver != "script":
            self.script = []
            self.reset()
        return True

    def dream_picture(self, progress: float) -> np.ndarray:
        """A continuous model glides: `progress` goes from 0 at its last state to 1 at its new."""
        if self.known_states is None:
            return self.env.picture()
        before, after = self.path[max(len(self.path) - 2, 0)], self.path[-1]
        state = torch.from_numpy(before + min(progress, 1.0) * (after - before))
        return self.model.pictures({"state": state[None]}, self.recipe.scaled_size(DETAIL))[0]

    def real_picture(self) -> np.ndarray | None:
        if self.data is not None:
            return to_rgb(self.data.frames(np.array([self.first_frame + self.steps])))[0]
        return None if self.real is None else self.real.picture()
