"""A user's function or Stable-Baselines3 model as an agent."""

import hashlib
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy

from eendream.errors import InputError
from eendream.recipe import as_array
from eendream.training.devices import seeded


class UserPolicy:
    """It plays one environment. A function that has a `reset()` hears of each episode's start."""

    def __init__(self, policy: Any) -> None:
        if getattr(policy, "__name__", "") == "predict":  # it returns a state beside the action
            policy = getattr(policy, "__self__", policy)
        self.policy, self.memory, self.sb3 = policy, None, hasattr(policy, "predict")
        self.normaliser = getattr(policy, "get_vec_normalize_env", lambda: None)()
        # The other algorithms keep this for a purpose of their own, so it tells nothing there.
        if isinstance(policy, OnPolicyAlgorithm) and self.normaliser is None:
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
            return as_array(getattr(self.policy, "act", self.policy)(observation)) + 0  # True is 1
        if self.normaliser is not None:
            observation = self.normaliser.normalize_obs(observation)
        greedy = not isinstance(self.policy, OnPolicyAlgorithm | ActorCriticPolicy)
        with seeded(int(rng.integers(2**31))):
            action, self.memory = self.policy.predict(
                observation, self.memory, np.array([first]), deterministic=greedy
            )
        return action


def fingerprint(policy: Any) -> str:
    """Tells one lambda or model from another, so that a run resumes only with the same."""
    network, digest = getattr(policy, "policy", policy), hashlib.sha256()
    if isinstance(network, torch.nn.Module):
        for weights in network.parameters():
            digest.update(weights.detach().cpu().numpy().tobytes())
    elif code := getattr(policy, "__code__", None):
        constants = [x for x in code.co_consts if isinstance(x, int | float | str)]
        digest.update(code.co_code + repr((constants, code.co_names)).encode())
    return f"{getattr(policy, '__name__', type(policy).__name__)} {digest.hexdigest()[:6]}"
