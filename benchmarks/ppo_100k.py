"""Stable-Baselines3's PPO on 100,000 real Breakout steps: python benchmarks/ppo_100k.py [SEED]"""

import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from eendream.agents.agent import load_agent
from eendream.agents.evaluate import score_agent
from eendream.envs.make import recipe_of

REAL, STEPS = "EENReal-Breakout-v0", 100_000


def main(seed: int) -> None:
    envs = DummyVecEnv([lambda: gym.wrappers.TransformReward(gym.make(REAL), np.sign)] * 8)
    start = time.perf_counter()
    # RL Zoo's settings for Atari.
    learner = PPO(
        "CnnPolicy",
        envs,
        n_steps=128,
        n_epochs=4,
        batch_size=256,
        learning_rate=lambda left: 2.5e-4 * max(left, 0),
        clip_range=lambda left: 0.1 * max(left, 0),
        ent_coef=0.01,
        seed=seed,
    ).learn(STEPS)
    minutes = (time.perf_counter() - start) / 60
    with tempfile.TemporaryDirectory() as folder, gym.make(REAL) as env:
        learner.save(path := Path(folder, "ppo.zip"))
        figures = score_agent(load_agent(path, recipe_of(env)), env, 30, seed)
    low, high = figures["interval"]
    print(f"{learner.num_timesteps:,} steps in {minutes:.1f} minutes")
    print(f"Mean over 30 games: {figures['mean']:.1f} (95% interval {low:.1f} to {high:.1f})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
