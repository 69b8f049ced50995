"""Stable-Baselines3's A2C and PPO, set up for our environments."""

import math
from collections import deque
from inspect import signature
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common import vec_env
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from eendream.agents.defaults import defaults_for
from eendream.agents.network import (
    Network,
    inherit,
    policy_for,
    policy_input,
    policy_space,
    rescaled,
    stored_weights,
)
from eendream.budget import Budget
from eendream.envs.make import Arguments, EnvLike, env_factory, is_dream, short_horizon
from eendream.envs.sb3 import DreamVecEnv
from eendream.errors import InputError
from eendream.models.stored import model_recipe
from eendream.recipe import ATARI, Recipe
from eendream.training.devices import pick_device
from eendream.training.muon import Muon

Algorithm = Literal["a2c", "ppo"]

REAL_ENVIRONMENTS, DREAMS, VECTOR_DREAMS = 16, 64, 256
REAL_RATE, DREAM_RATE, VECTOR_DREAM_RATE = 7e-4, 3e-3, 2e-3
# In a dream, continuous actions run from -1 to 1. Their noise keeps a policy from leaning on the
# model's finest details, which are wrong. The stored policy keeps only a share of it.
LEAST_NOISE, KEPT_NOISE = 0.4, 0.05
OURS = "policy", "env", "learning_rate", "gamma", "policy_kwargs", "seed", "device", "use_sde"
# Each with the steps of all environments in one rollout, and its other settings.
SETTINGS: dict[str, tuple[type[A2C | PPO], int, dict[str, Any]]] = {
    # Unnormalised, the small advantages of a game with many actions lose to the entropy bonus.
    "a2c": (A2C, 256, {"vf_coef": 0.5, "normalize_advantage": True}),
    "ppo": (PPO, 1024, {"batch_size": 256, "n_epochs": 2}),
}
DREAM_FACTOR = 2  # dreamed steps are cheap, so their rollouts are larger
# Those of vectors cost next to nothing, and SB3's own work on a batch would outweigh them.
VECTOR_PPO = {"n_steps": 32, "batch_size": 2048, "n_epochs": 4}


class TrainingEnvs(VecEnvWrapper):
    """Notes each episode's true return, and hands the learner rewards of about unit size."""

    def __init__(self, envs: VecEnv, discount: float | None, network: Network) -> None:
        self.recipe: Recipe = envs.get_attr("recipe", 0)[0]
        self.discount = defaults_for(self.recipe).discount if discount is None else discount
        self.clips = self.recipe.preprocessing == ATARI  # as is the custom there
        self.dream = isinstance(envs, DreamVecEnv)
        self.rescales = self.dream and self.recipe.continuous
        low, high = np.transpose(self.recipe.bounds or [(-1, 1)]).astype(np.float32)
        self.middle, self.reach = (low + high) / 2, (high - low) / 2
        if not self.clips:
            envs = vec_env.VecNormalize(envs, norm_obs=False, gamma=self.discount)
        if not self.recipe.vector:  # or SB3 would take a short side for the channels
            envs = vec_env.VecTransposeImage(envs, skip=True)
        self.network = network
        unit = gym.spaces.Box(-1, 1, self.recipe.action_shape) if self.rescales else None
        super().__init__(envs, policy_space(self.recipe, network), unit)
        self.outcomes: set[tuple[float, bool]] = set()  # (reward, end), until two differ
        self.episode_returns: deque[float] = deque(maxlen=200)

    def reset(self) -> Any:
        return self._seen(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        super().step_async(self.middle + self.reach * actions if self.rescales else actions)

    def weights_of(self, policy: Any) -> dict[str, torch.Tensor]:
        """To store, and so for the environment's own actions."""
        weights = policy.state_dict()
        if self.rescales:
            weights = rescaled(weights, self.middle, self.reach, KEPT_NOISE)
        return stored_weights(weights)

    def adopt(self, policy: Any, old: Any) -> None:
        """The inverse of `weights_of`."""
        weights = old.state_dict()
        if self.rescales:
            weights = rescaled(weights, -self.middle / self.reach, 1 / self.reach, 1)
            weights["log_std"].clamp_(min=math.log(LEAST_NOISE))
        inherit(policy, weights)

    def _seen(self, observations: Any) -> np.ndarray:
        return policy_input(self.recipe, observations, self.network)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.episode_returns.extend(infos[n]["episode"]["r"] for n in np.flatnonzero(dones))
        lost = dones & [not x["TimeLimit.truncated"] for x in infos]
        if len(self.outcomes) < 2:
            true = rewards if self.clips else self.venv.get_original_reward()  # type: ignore[attr-defined]
            self.outcomes |= set(zip(true, lost & (true != 0), strict=True))
        for info in (infos[n] for n in np.flatnonzero(dones)):
            info["terminal_observation"] = self._seen(info["terminal_observation"][None])[0]
        if self.clips:  # a lost life costs too, which teaches sooner than the rewards foregone
            rewards = (rewards - (self.dream & lost)).clip(-1, 1)
        return self._seen(observations), rewards, dones, infos


def make_envs(
    env: EnvLike,
    options: dict[str, Any],
    device: str,
    discount: float | None,
    network: Network,
    like: Recipe | None = None,
) -> TrainingEnvs:
    if is_dream(env):
        options = {"max_episode_steps": short_horizon(str(env))} | options
        vector = "model" in options and model_recipe(options["model"]).vector
        count = VECTOR_DREAMS if vector else DREAMS
        dreams = DreamVecEnv(str(env), count, device=device, flat=True, **options)
        return TrainingEnvs(dreams, discount, network)
    count = 1 if isinstance(env, gym.Env) else REAL_ENVIRONMENTS
    real = vec_env.DummyVecEnv(
        [env_factory(env, options.pop("model", None), options, like)] * count
    )
    return TrainingEnvs(vec_env.VecMonitor(real), discount, network)


def make_learner(
    algorithm: Algorithm,
    envs: TrainingEnvs,
    budget: Budget,
    rate: float | None,
    seed: int,
    device: str,
    own: Arguments,
) -> OnPolicyAlgorithm:
    """`own` has the user's arguments for Stable-Baselines3."""
    if algorithm not in SETTINGS:
        raise InputError(f"algorithm must be one of {', '.join(SETTINGS)}, not {algorithm!r}.")
    recipe, (kind, rollout, settings) = envs.recipe, SETTINGS[algorithm]
    policy_class, options = policy_for(recipe, envs.network)
    dream, pictures = envs.dream, envs.dream and not recipe.vector
    usual_rate = DREAM_RATE if pictures else VECTOR_DREAM_RATE if dream else REAL_RATE
    peak = usual_rate if rate is None else rate
    usual: dict[str, Any] = {
        "n_steps": max(rollout * (DREAM_FACTOR if dream else 1) // envs.num_envs, 8),
        "gae_lambda": 0.85 if pictures else 0.95,
        "ent_coef": 0.0 if recipe.continuous else 0.005 if pictures else 0.01,
    } | (VECTOR_PPO if dream and recipe.vector and kind is PPO else {})
    if wrong := [x for x in own or () if x in OURS or x not in signature(kind).parameters]:
        raise InputError(f"'{wrong[0]}' is no setting of {algorithm.upper()} that can be changed.")
    learner = kind(
        policy_class,
        envs,
        # Constant for the first half of the budget, then falling to zero.
        learning_rate=lambda _: peak * min(1.0, 2 * (1 - budget.fraction)),
        gamma=envs.discount,
        policy_kwargs=options,
        seed=seed,
        device=pick_device(device),
        **settings | usual | (own or {}),
    )
    policy: Any = learner.policy
    policy.optimizer = Muon(policy, peak)
    policy.optimizer.register_step_pre_hook(lambda *_: _require_finite_gradients(policy))
    if envs.rescales:
        least = math.log(LEAST_NOISE)
        policy.optimizer.register_step_post_hook(lambda *_: policy.log_std.data.clamp_(min=least))
    return learner


def _require_finite_gradients(policy: torch.nn.Module) -> None:
    # They were clipped together, so one that was not finite has spoilt them all.
    if not next(x.grad for x in policy.parameters() if x.grad is not None).isfinite().all():
        raise InputError("Training diverged. The folder keeps its last save.")
