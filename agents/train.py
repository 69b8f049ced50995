"""Training Stable-Baselines3's A2C within a budget, resumably."""

from collections import deque
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

from eendream import checkpoint, storage
from eendream.agents.network import MotionCNN
from eendream.budget import Budget
from eendream.devices import pick_device
from eendream.envs.make import make_env, recipe_of
from eendream.errors import require_seed

ENVIRONMENTS = 16
LEARNING_RATE = 1e-3
SECONDS_BETWEEN_SAVES = 60


class GameScores(gym.Wrapper):
    """Notes the true score of each whole game, and hands the learner the reward's sign."""

    def __init__(self, env: gym.Env, scores: deque[float]) -> None:
        super().__init__(env)
        self.scores, self.score = scores, 0.0

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.score += float(reward)
        if info.get("game_over", terminated or truncated):
            self.scores.append(self.score)
            self.score = 0.0
        return observation, float(np.sign(float(reward))), terminated, truncated, info


class Supervisor(BaseCallback):
    """Keeps the budget, shows the score and saves the run."""

    def __init__(self, out: Path, budget: Budget, scores: deque[float]) -> None:
        super().__init__()
        self.out, self.budget, self.scores = out, budget, scores
        self.saved_at = budget.seconds_done

    def _on_step(self) -> bool:
        self.budget.advance(ENVIRONMENTS)
        return self.budget.running

    def _on_rollout_start(self) -> None:
        if self.scores:
            self.budget.show(score=float(np.mean(self.scores)))
            self.logger.record("rollout/game_score", np.mean(self.scores))
        if self.budget.seconds_done > self.saved_at + SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        policy = self.model.policy
        checkpoint.save(self.out, policy, policy.optimizer, self.budget)
        trained = {"steps": self.budget.steps_done, "seconds": round(self.budget.seconds_done)}
        storage.write_tensors(self.out / storage.WEIGHTS, policy.state_dict(), trained)
        self.saved_at = self.budget.seconds_done


def train_agent(
    env_id: str,
    out: Path,
    budget: Budget,
    *,
    model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    require_seed(seed)
    scores: deque[float] = deque(maxlen=100)
    envs = DummyVecEnv([lambda: GameScores(make_env(env_id, model), scores)] * ENVIRONMENTS)
    recipe = recipe_of(envs.envs[0])
    learner = A2C(
        "CnnPolicy",
        envs,
        # Constant for the first half of the budget, then falling to zero.
        learning_rate=lambda _: LEARNING_RATE * min(1.0, 2 * (1 - budget.fraction)),
        n_steps=8,
        gae_lambda=0.95,
        ent_coef=0.01,
        vf_coef=0.25,
        use_rms_prop=False,
        policy_kwargs={
            "features_extractor_class": MotionCNN,
            "features_extractor_kwargs": {"frame_channels": recipe.frame_shape[0]},
            "optimizer_kwargs": {"eps": 1e-5, "fused": True},
        },
        seed=seed,
        device=pick_device(device),
    )
    settings = {"algorithm": "A2C", "env_id": env_id, "model": model, "seed": seed}
    with storage.claim(out, "agent", settings):
        checkpoint.restore(out, learner.policy, learner.policy.optimizer, budget)
        if budget.spent:
            print(f"{out} has used this budget already. Raise --minutes to train on.")
            return
        config = {"network": "MotionCNN", "recipe": asdict(recipe), "command": command}
        storage.write_config(out, "agent", config | {"settings": settings})
        learner.num_timesteps = budget.steps_done
        learner.set_random_seed(seed + budget.steps_done)  # a resumed run plays new games
        learner.set_logger(configure(str(out / "tensorboard"), ["tensorboard"]))
        supervisor = Supervisor(out, budget, scores)
        with budget.spending("A2C"):
            learner.learn(10**12, supervisor, reset_num_timesteps=False)
            supervisor.save()
            learner.logger.close()
