"""Stable-Baselines3's A2C and PPO, set up for our environments."""

from collections import deque
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from eendream.agents.network import MotionPolicy
from eendream.budget import Budget
from eendream.devices import pick_device
from eendream.envs.make import find_spec, is_dream, make_env
from eendream.envs.sb3 import DreamVecEnv
from eendream.envs.sources import Source, source_of
from eendream.muon import Muon

Algorithm = Literal["a2c", "ppo"]

REAL_ENVIRONMENTS, DREAMS = 16, 32
LEARNING_RATE = 7e-4
SETTINGS: dict[str, tuple[type[A2C | PPO], dict[str, Any]]] = {
    "a2c": (A2C, {"n_steps": 8, "vf_coef": 0.25}),
    "ppo": (PPO, {"n_steps": 64, "batch_size": 256, "n_epochs": 2}),
}


class ClippedRewards(VecEnvWrapper):
    """Notes each episode's true return, and hands the learner rewards from -1 to 1."""

    def __init__(self, envs: VecEnv) -> None:
        super().__init__(envs)
        self.returns: deque[float] = deque(maxlen=200)
        self.running = np.zeros(envs.num_envs)

    def reset(self) -> Any:
        self.running[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.running += rewards
        self.returns.extend(self.running[dones].tolist())
        self.running[dones] = 0
        return observations, rewards.clip(-1, 1), dones, infos


def make_batch(env_id: str, model: str | Path | None, device: str) -> ClippedRewards:
    if is_dream(find_spec(env_id)):
        options: dict[str, Any] = {} if model is None else {"model": model}
        return ClippedRewards(DreamVecEnv(env_id, DREAMS, device=device, **options))
    return ClippedRewards(DummyVecEnv([lambda: make_env(env_id, model)] * REAL_ENVIRONMENTS))


def make_learner(
    algorithm: Algorithm, envs: VecEnv, budget: Budget, rate: float, seed: int, device: str
) -> OnPolicyAlgorithm:
    (recipe,) = envs.get_attr("recipe", 0)
    kind, settings = SETTINGS[algorithm]
    source = source_of(recipe)
    learner = kind(
        MotionPolicy,
        envs,
        # Constant for the first half of the budget, then falling to zero.
        learning_rate=lambda _: rate * min(1.0, 2 * (1 - budget.fraction)),
        gamma=source.discount if source else Source.discount,
        gae_lambda=0.95,
        ent_coef=0.01,
        policy_kwargs={"frame_channels": recipe.frame_shape[0]},
        seed=seed,
        device=pick_device(device),
        **settings,
    )
    assert learner.env is not None
    policy: Any = learner.policy
    policy.optimizer = Muon(policy, rate)
    policy.features_extractor.usual[:] = torch.as_tensor(np.asarray(learner.env.reset()).mean(0))
    return learner
