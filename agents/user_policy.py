"""A user's function or Stable-Baselines3 model as an agent."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from eendream.errors import InputError
from eendream.training.devices import seeded


class UserPolicy:
    """It plays one environment. A function that has a `reset()` hears of each episode's start."""

    def __init__(self, policy: Any) -> None:
        self.policy, self.memory, self.sb3 = policy, None, hasattr(policy, "predict")
        self.normaliser = getattr(policy, "get_vec_normalize_env", lambda: None)()
        if isinstance(policy, BaseAlgorithm) and self.normaliser is None:
            raw: Any = policy._last_original_obs
            if raw is not None and np.ndim(raw) == 2 and not np.array_equal(raw, policy._last_obs):  # type: ignore[arg-type]
                raise InputError(
                    "This model was trained under VecNormalize. Load it with that env."
                )

    def act(self, observations: Any, rng: np.random.Generator, first: Any = False) -> np.ndarray:
        pairs = zip(observations, np.broadcast_to(first, len(observations)), strict=True)
        return np.array([self._act(observation, bool(x), rng) for observation, x in pairs])

    def sees(self, space: gym.Space) -> bool:
        """Whether it may take observations of this space. SB3 reorders the axes of pictures."""
        own = getattr(self.policy, "observation_space", space)
        return sorted(own.shape or ()) == sorted(space.shape or ())

    def _act(self, observation: Any, first: bool, rng: np.random.Generator) -> Any:
        if not self.sb3:
            if first and hasattr(self.policy, "reset"):
                self.policy.reset()
            return self.policy(observation)
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        greedy = not isinstance(self.policy, OnPolicyAlgorithm)  # the others sample, as ours do
        with seeded(int(rng.integers(2**31))):
            action, self.memory = self.policy.predict(
                observation, self.memory, np.array([first]), deterministic=greedy
            )
        return action
