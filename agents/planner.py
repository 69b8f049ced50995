"""A model-predictive planner: it needs no training, only a world model."""

from collections import deque
from typing import Any

import numpy as np
import torch
from numpy import ndarray

from eendream.agents.defaults import Defaults
from eendream.errors import require_range
from eendream.models.protocol import State, take_rows
from eendream.models.rollouts import draw_latent, observed_state, on_device
from eendream.models.stored import ModelLike, open_model
from eendream.models.wrappers import Pessimistic, StepFunction, with_task

REPLANS = 10  # in one horizon
MEAN_HOLD = 3  # steps for which a random plan keeps an action


class Planner:
    """Tries `plans` action sequences in the model, each in several `futures`, and follows the best.

    Half of them are new and half vary the plan that it is following. It keeps the recent
    observations of each environment, back to the one that it was told is `first`.
    """

    def __init__(
        self,
        model: ModelLike,
        horizon: int = Defaults.horizon,
        discount: float = Defaults.discount,
        plans: int = 16,
        futures: int = 2,
        reward_fn: StepFunction = None,
        terminated_fn: StepFunction = None,
        pessimistic: bool = True,
    ) -> None:
        for name, value in {"horizon": horizon, "plans": plans, "futures": futures}.items():
            require_range(name, value, 1, 1000)
        self.model = with_task(open_model(model), reward_fn, terminated_fn)
        self.judge = Pessimistic(self.model, discount) if pessimistic else self.model
        self.horizon, self.discount = horizon, discount
        self.beyond: deque[bool] = deque(maxlen=100_000)  # whether each plan began beyond the data
        self.recipe, self.plans = self.model.recipe, plans
        self.futures = futures if self.model.noise_size else 1
        self._histories: dict[int, History] = {}

    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        observations = np.array([self.recipe.flat(x) for x in observations])
        for number in np.flatnonzero(np.broadcast_to(first, len(observations))):
            self._histories.pop(int(number), None)
        return np.array([self._act(*pair, rng) for pair in enumerate(observations)])

    @torch.no_grad()
    def values(self, state: State, plans: ndarray, rng: np.random.Generator) -> ndarray:
        """Each plan's discounted return from a state (a batch of one), over its futures."""
        model, totals = self.judge, np.zeros(len(plans) * self.futures)
        alive, kept = np.arange(len(totals)), np.zeros(len(totals), np.int64)
        for step, actions in enumerate(plans.repeat(self.futures, axis=0).swapaxes(0, 1)):
            if len(kept) < len(totals) or step == 0:
                state = take_rows(state, kept)
            latent = draw_latent(model, "sampled", len(alive), rng)
            prediction = model.step(state, on_device(model, actions[alive]), latent)
            totals[alive] += self.discount**step * prediction.rewards.cpu().numpy()
            kept = np.flatnonzero(~prediction.terminated.bool().cpu().numpy())
            state, alive = prediction.state, alive[kept]
            if len(alive) == 0:
                break
        return totals.reshape(len(plans), -1).mean(1)

    @torch.no_grad()
    def _act(self, number: int, observation: ndarray, rng: np.random.Generator) -> ndarray:
        history = self._histories.get(number)
        if history is None or not self._follows(observation, history.observations[-1]):
            history = self._histories[number] = History(self.model.history)
        history.observations.append(observation.copy())
        if len(history.plan) <= self.horizon - max(self.horizon // REPLANS, 1):
            state = observed_state(self.model, list(history.observations), list(history.actions))
            plans = self._candidates(history.plan, rng)
            history.plan = plans[self.values(state, plans, rng).argmax()]
            uncertainty = self.model.uncertainty(state, on_device(self.model, history.plan[:1]))
            self.beyond += [] if uncertainty is None else [bool(uncertainty > 1)]
        action, history.plan = history.plan[0], history.plan[1:]
        history.actions.append(action)
        return action

    def _follows(self, observation: ndarray, previous: ndarray) -> bool:
        now, before = self.model.recipe.frames(np.stack([observation, previous]))
        return np.array_equal(now[:-1], before[1:])

    def _candidates(self, old: ndarray, rng: np.random.Generator) -> ndarray:
        recipe, numbers = self.model.recipe, np.arange(self.plans)
        holds = (rng.random((self.plans, self.horizon)) < 1 / MEAN_HOLD).cumsum(1)
        plans = recipe.random_actions(rng, self.plans, self.horizon + 1)[numbers[:, None], holds]
        if not recipe.continuous and len(recipe.actions) <= self.plans:
            plans[:, 0] = numbers % len(recipe.actions)  # so that each next move is tried
        for number in range(self.plans // 2 if len(old) else 0):
            start = rng.integers(len(old))
            changed = np.arange(start, start + (rng.geometric(1 / MEAN_HOLD) if number else 0))
            keep = np.setdiff1d(np.arange(len(old)), changed)
            plans[number, keep] = old[keep]
        # The old plan stays first, and so wins a tie.
        return plans[np.sort(np.unique(plans, axis=0, return_index=True)[1])]


class History:
    """What the planner knows of one episode."""

    def __init__(self, history: int) -> None:
        self.observations: deque[ndarray] = deque(maxlen=history)
        self.actions: deque[ndarray] = deque(maxlen=history - 1)
        self.plan = np.empty(0, np.int64)
