"""Ordering policies by their returns in a dream, without the real environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from eendream.agents.agent import Agent, AgentLike, agent_name, load_agent
from eendream.agents.evaluate import estimate
from eendream.agents.user_policy import UserPolicy
from eendream.envs.make import Arguments, find_spec, is_dream, short_horizon
from eendream.errors import InputError, require_range, require_seed
from eendream.models.stored import ModelLike
from eendream.progress import progress

BATCH = 32


def rank_agents(
    agents: Sequence[AgentLike],
    env_id: str = "EENDream-v0",
    episodes: int = 64,
    seed: int = 0,
    *,
    model: ModelLike | None = None,
    env_kwargs: Arguments = None,
) -> list[dict[str, Any]]:
    """Best first. All get the same starts, and "beyond_data" is the share of uncertain steps."""
    require_range("episodes", episodes, 2, 1_000_000)
    require_range("The number of agents", len(agents), 1, 1000)
    require_seed(seed)
    if not is_dream(env_id):
        raise InputError(f"{env_id} is no dream. Give one such as EENDream-v0, with a model.")
    spec, ranking = find_spec(env_id), []
    options: Any = {"max_episode_steps": short_horizon(env_id)} | (env_kwargs or {})
    options |= {"flat": True, "autoreset_mode": "Disabled"} | ({"model": model} if model else {})
    batch: Any = gym.make_vec(spec.id, min(episodes, BATCH), **options)
    players = [load_agent(agent, batch.recipe, batch.dreams.model) for agent in agents]
    for agent, player in zip(progress(agents, "agents", leave=False), players, strict=True):
        remembers = isinstance(player, UserPolicy) and hasattr(player.policy, "reset")
        envs = gym.make_vec(spec.id, 1, **options) if remembers else batch
        rng, returns, uncertainties = np.random.default_rng(seed), list[float](), list[float]()
        while len(returns) < episodes:
            returns += _returns(player, envs, [seed, len(returns)], rng, uncertainties)
        figures = {"agent": agent_name(agent)} | estimate(returns[:episodes])
        if uncertainties:
            figures["uncertainty"] = float(np.mean(uncertainties))
            figures["beyond_data"] = float(np.mean(np.greater(uncertainties, 1)))
        ranking.append(figures)
    return sorted(ranking, key=lambda figures: -figures["mean"])


def _returns(
    agent: Agent, envs: Any, seeds: list[int], rng: np.random.Generator, uncertainties: list[float]
) -> list[float]:
    """Of one episode in each dream. It adds each step's to `uncertainties`."""
    observations, _ = envs.reset(seed=int(np.random.default_rng(seeds).integers(2**31)))
    returns, alive, first = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool), True
    while alive.any():
        actions, first = agent.act(observations, rng, first), False
        observations, rewards, terminated, truncated, info = envs.step(actions)
        returns += rewards * alive
        uncertainties += info["uncertainty"][alive].tolist() if "uncertainty" in info else []
        alive &= ~(terminated | truncated)
    return returns.tolist()
