"""Scoring an agent."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import stats
from tqdm import tqdm

from eendream.agents.agent import Agent, AgentLike, act_in, agent_recipe, load_agent
from eendream.envs.make import Arguments, EnvLike, env_factory, is_dream, recipe_of
from eendream.envs.sources import source_of
from eendream.errors import require_range, require_seed
from eendream.models.stored import ModelLike
from eendream.recipe import ATARI, Recipe

LONGEST_GAME = 27_000  # steps; the usual 30 minutes of Atari


def score_agent(
    agent: AgentLike,
    env: EnvLike,
    games: int = 30,
    seed: int = 0,
    *,
    model: ModelLike | None = None,
    env_kwargs: Arguments = None,
    like: Recipe | None = None,
) -> dict[str, Any]:
    """Unclipped scores, their mean and its 95% interval. A game may span several episodes.

    `model` is for a dream's id or for the planner. A real environment is seen through the recipe
    `like`, or else through the agent's.
    """
    require_range("The number of games", games, 1, 1_000_000)
    require_seed(seed)
    # The same seed gives every agent the same starts.
    starts, rng = np.random.default_rng(seed).spawn(2)
    dreamer = None if agent == "planner" and not is_dream(env) else model
    with env_factory(env, dreamer, env_kwargs, like or agent_recipe(agent, model))() as made:
        player = load_agent(agent, recipe := recipe_of(made), model)
        seeds = tqdm(starts.integers(2**31, size=games).tolist(), "games", leave=False)
        played = [_play_game(player, made, start, rng) for start in seeds]
    total = {key: sum(game[key] for game in played) for key in played[0]}
    scores, interval = [game["score"] for game in played], None
    mean = float(np.mean(scores))
    if games > 1:
        margin = float(stats.t.ppf(0.975, games - 1) * stats.sem(scores))
        interval = [mean - margin, mean + margin]
    figures: dict[str, Any] = {"mean": mean, "interval": interval, "scores": scores}
    figures["steps"] = total["steps"]
    figures["seconds_per_move"] = total["seconds"] / total["steps"]
    # A dream of an Atari game plays single lives, unless it is asked for a whole game.
    figures["unit"] = "lives" if recipe.preprocessing == ATARI and not total["whole"] else "games"
    if total["shortest"]:  # the moves of failed tries count too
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
        action = agent.act(observation[None], rng, ended)[0]
        observation, reward, terminated, truncated, _ = env.step(action)
        returns[-1] += float(reward)
        steps, ended = steps - 1, terminated or truncated
    return float(np.mean(returns))


def _play_game(agent: Agent, env: gym.Env, seed: int, rng: np.random.Generator) -> dict[str, float]:
    (observation, info), first, recipe = env.reset(seed=seed), True, recipe_of(env)
    # Any other environment may mean something else by the same keys of its info.
    atari, reaching = recipe.preprocessing == ATARI, source_of(recipe).task is not None
    game = dict(score=0.0, steps=0, seconds=0.0, shortest=reaching and info.get("distance", 0))
    while game["steps"] < LONGEST_GAME:
        start = time.perf_counter()
        action = act_in(agent, [env], observation[None], rng, first)[0]
        game["seconds"] += time.perf_counter() - start
        observation, reward, first, truncated, info = env.step(action)
        game["score"] += float(reward)
        game["steps"] += 1
        if info["game_over"] if (whole := atari and "game_over" in info) else first or truncated:
            break
        if first:
            observation, _ = env.reset()
    whole = whole or (atari and "lives" in info)
    return game | {"reached": reaching and info.get("is_success", False), "whole": whole}
