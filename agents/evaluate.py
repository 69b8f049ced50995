"""Scoring an agent on whole games."""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy import stats
from tqdm import tqdm

from eendream.agents.agent import Agent
from eendream.errors import require_range, require_seed

LONGEST_GAME = 27_000  # steps; the usual 30 minutes of Atari


def score_agent(agent: Agent, env: gym.Env, games: int, seed: int) -> dict[str, Any]:
    """Unclipped scores, their mean and its 95% interval. A game may span several episodes."""
    require_range("episodes", games, 1, 1_000_000)
    require_seed(seed)
    rng = np.random.default_rng(seed)
    scores = [_play_game(agent, env, rng) for _ in tqdm(range(games), "games", leave=False)]
    mean, interval = float(np.mean(scores)), None
    if games > 1:
        margin = float(stats.t.ppf(0.975, games - 1) * stats.sem(scores))
        interval = [mean - margin, mean + margin]
    return {"mean": mean, "interval": interval, "scores": scores}


def _play_game(agent: Agent, env: gym.Env, rng: np.random.Generator) -> float:
    observation, _ = env.reset(seed=int(rng.integers(2**31)))
    score = 0.0
    for _ in range(LONGEST_GAME):
        action = agent.act(observation[None], rng)[0]
        observation, reward, terminated, truncated, info = env.step(action)
        score += float(reward)
        if info.get("game_over", terminated or truncated):
            break
        if terminated:
            observation, _ = env.reset()
    return score
