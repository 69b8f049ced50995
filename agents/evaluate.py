"""Scoring an agent."""

import time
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
    # The same seed gives every agent the same starts.
    starts, rng = np.random.default_rng(seed).spawn(2)
    seeds = tqdm(starts.integers(2**31, size=games).tolist(), "games", leave=False)
    played = [_play_game(agent, env, start, rng) for start in seeds]
    total = {key: sum(game[key] for game in played) for key in played[0]}
    scores, interval = [game["score"] for game in played], None
    mean = float(np.mean(scores))
    if games > 1:
        margin = float(stats.t.ppf(0.975, games - 1) * stats.sem(scores))
        interval = [mean - margin, mean + margin]
    figures = {"mean": mean, "interval": interval, "scores": scores, "steps": total["steps"]}
    figures["seconds_per_move"] = total["seconds"] / total["steps"]
    if total["shortest"]:  # all moves count, also those of the tries that failed
        figures["reached"] = total["reached"] / games
        figures["moves_over_shortest"] = total["steps"] / total["shortest"]
    return figures


def mean_return(agent: Agent, env: gym.Env, steps: int, seed: int) -> float:
    """Of single episodes, as a dream has them: as many whole ones as fill `steps`."""
    rng, returns, ended = np.random.default_rng(seed), list[float](), True
    while steps > 0 or not (ended and returns):
        if ended:
            observation, _ = env.reset(seed=None if returns else seed)
            returns.append(0.0)
        observation, reward, terminated, truncated, _ = env.step(
            agent.act(observation[None], rng)[0]
        )
        returns[-1] += float(reward)
        steps, ended = steps - 1, terminated or truncated
    return float(np.mean(returns))


def _play_game(agent: Agent, env: gym.Env, seed: int, rng: np.random.Generator) -> dict[str, float]:
    observation, info = env.reset(seed=seed)
    game = {"score": 0.0, "steps": 0, "seconds": 0.0, "shortest": info.get("distance", 0)}
    while game["steps"] < LONGEST_GAME:
        start = time.perf_counter()
        action = agent.act(observation[None], rng)[0]
        game["seconds"] += time.perf_counter() - start
        observation, reward, terminated, truncated, info = env.step(action)
        game["score"] += float(reward)
        game["steps"] += 1
        if info.get("game_over", terminated or truncated):
            break
        if terminated:
            observation, _ = env.reset()
    return game | {"reached": info.get("is_success", False)}
