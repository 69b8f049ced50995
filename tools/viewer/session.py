"""What the viewer shows: a dream, who drives it, and the real thing where there is one."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from eendream.agents.agent import Agent
from eendream.een.whole_game import knows_lives
from eendream.envs.dream import DreamEnv
from eendream.envs.make import make_twin
from eendream.envs.sources import source_of
from eendream.errors import InputError, require_range
from eendream.evaluation.pictures import to_rgb
from eendream.models.rollouts import draw_latent
from eendream.models.stored import ModelLike, open_model
from eendream.recipe import ATARI, Recipe
from eendream.tools.viewer.futures import Futures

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
        model = open_model(model)
        if not dream.get("data") and dream.get("latent") != "action":
            dream["whole_game"] = model.recipe.preprocessing == ATARI and knows_lives(model)
        self.env, self.settings = (
            DreamEnv(model=model, flat=True, **dream),
            dream | {"model": model},
        )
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
        self.real: Any = None
        self.futures: Futures | None = None
        self.notice = ""
        self.agent: Agent | None = None
        self.agent_plays = False
        self.rng = np.random.default_rng(seed)
        self.reset(seed)
        if source_of(self.recipe).name == "crane" and self.data is None:
            self.toggle_real()  # it has no chance, so the two stay together

    def reset(self, seed: int | None = None) -> None:
        options: Any = None if self.data is None else {"start": self.episode}
        if self.real is not None:
            first, _ = self.real.reset(seed=int(self.rng.integers(2**31)))
            options = {"observations": [first]}
        self.observation, self.info = self.env.reset(seed=seed, options=options)
        self.agent_step, self.steps, self.futures = -1, 0, None
        self.score = self.real_score = 0.0
        self.over = self.real_over = False
        self.path = deque([self.info["state"]] if "state" in self.info else [], PATH_LENGTH)

    def toggle_real(self) -> None:
        """Begin anew with the real twin beside the dream, or put the twin away."""
        if self.real is not None:
            self.real = self.real.close()
        elif self.data is None:
            lives = {"whole_game": True} if self.settings.get("whole_game") else {}
            try:
                self.real = make_twin(self.recipe, **lives).unwrapped
                self.reset()
            except InputError as error:
                self.notice = str(error)

    def toggle_futures(self) -> None:
        if self.futures is None and self.data is None:
            self.futures = Futures(self.settings, self.env.snapshot(), self.agent, self.rng)
        else:
            self.futures = None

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
        self.observation, reward, terminated, _, self.info = self.env.step(action)
        self.steps, self.score = self.steps + 1, self.score + reward
        if self.real is not None and not self.real_over:
            _, reward, self.real_over, _, _ = self.real.step(action)
            self.real_score += reward
        if "state" in self.info:
            self.path.append(self.info["state"])
        if terminated and self.driver != "script":
            self.script, self.over = [], True
        return True

    def state_axes(self) -> np.ndarray:
        """From a learned state to (right, up), as the actions of those names move it."""
        assert self.known_states is not None
        names, size = self.recipe.actions, self.known_states.shape[1]
        if not {"LEFT", "RIGHT", "UP", "DOWN"} <= set(names):
            return np.eye(size, 2)
        state = self.model.stored_start(torch.arange(1).repeat(len(names)))
        latent = draw_latent(self.model, "zero", len(names), self.rng)
        moved = self.model.step(state, torch.arange(len(names)), latent).state["state"].detach()
        after = dict(zip(names, moved.numpy(), strict=True))
        return np.linalg.pinv([after["RIGHT"] - after["LEFT"], after["UP"] - after["DOWN"]])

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
