"""Scoring an agent."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import stats

from eendream import ATARI_HORIZON
from eendream.agents.agent import Agent, AgentLike, PolicyAgent, act_in, agent_recipe, load_agent
from eendream.agents.planner import Planner
from eendream.envs.make import Arguments, EnvLike, env_factory, is_dream, recipe_of
from eendream.envs.sources import source_of
from eendream.errors import require_range, require_seed
from eendream.models.stored import ModelLike
from eendream.progress import progress
from eendream.recipe import ATARI, Recipe

SIDE_BY_SIDE = 10  # games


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
    make = env_factory(env, dreamer, env_kwargs, like or agent_recipe(agent, model))
    with ExitStack() as stack:
        envs = [stack.enter_context(make())]
        player = load_agent(agent, recipe := recipe_of(envs[0]), model)
        # Any other agent may have a memory, and gains nothing from a batch.
        if isinstance(player, PolicyAgent) and not isinstance(env, gym.Env):
            envs += [stack.enter_context(make()) for _ in range(min(games, SIDE_BY_SIDE) - 1)]
        played = [Game(seed) for seed in starts.integers(2**31, size=games).tolist()]
        seconds = _play(player, envs, played, rng)
    steps, shortest = (sum(getattr(game, x) for game in played) for x in ("steps", "shortest"))
    figures = estimate([game.score for game in played])
    figures |= {"steps": steps, "seconds_per_move": seconds / steps}
    # A dream of an Atari game plays single lives, unless it is asked for a whole game.
    figures["unit"] = "lives" if recipe.preprocessing == ATARI and not played[0].whole else "games"
    if shortest:  # the moves of failed tries count too
        figures["reached"] = sum(game.reached for game in played) / games
        figures["moves_over_shortest"] = steps / shortest
    if isinstance(player, Planner) and player.beyond:
        figures["beyond_data"] = float(np.mean(player.beyond))
    return figures


def estimate(scores: list[float]) -> dict[str, Any]:
    """Their mean, and its 95% interval."""
    mean, interval = float(np.mean(scores)), None
    if len(scores) > 1:
        margin = float(stats.t.ppf(0.975, len(scores) - 1) * stats.sem(scores))
        interval = [mean - margin, mean + margin]
    return {"mean": mean, "interval": interval, "scores": scores}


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


@dataclass
class Game:
    seed: int
    score: float = 0.0
    steps: int = 0
    shortest: int = 0  # moves to its goal, if it has one
    reached: bool = False
    whole: bool = False  # whether it has all the lives of an Atari game
    first: bool = True  # whether its observation starts an episode

    def begin(self, env: gym.Env) -> None:
        (self.observation, info), recipe = env.reset(seed=self.seed), recipe_of(env)
        # Any other environment may mean something else by the same keys of its info.
        self.atari, reaching = recipe.preprocessing == ATARI, source_of(recipe).task is not None
        self.env, self.shortest = env, reaching and info.get("distance", 0)

    def step(self, action: Any) -> bool:
        """Returns whether it is over."""
        self.observation, reward, self.first, truncated, info = self.env.step(action)
        self.score, self.steps = self.score + float(reward), self.steps + 1
        self.whole = self.atari and "lives" in info
        self.reached = bool(self.shortest and info["is_success"])
        over = info["game_over"] if self.atari and "game_over" in info else self.first or truncated
        if self.first and not over:
            self.observation, _ = self.env.reset()
        return over or self.steps == ATARI_HORIZON


def _play(agent: Agent, idle: list[gym.Env], games: list[Game], rng: np.random.Generator) -> float:
    """Side by side, as far as there are environments. Returns the agent's seconds."""
    waiting, running, seconds = games[::-1], list[Game](), 0.0
    with progress(desc="games", total=len(games), leave=False) as bar:
        while waiting or running:
            while waiting and idle:
                running.append(waiting.pop())
                running[-1].begin(idle.pop())
            seen, first = (
                np.array([getattr(x, y) for x in running]) for y in ("observation", "first")
            )
            start = time.perf_counter()
            actions = act_in(agent, [game.env for game in running], seen, rng, first)
            seconds += time.perf_counter() - start
            for game, action in zip(running.copy(), actions, strict=True):
                if game.step(action):
                    running = [other for other in running if other is not game]
                    idle.append(game.env)
                    bar.update()
    return seconds
