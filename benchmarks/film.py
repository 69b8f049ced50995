"""The README's film, of dreams below their real games: python benchmarks/film.py docs/dreams.gif"""

import sys
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np

from eendream.agents.agent import load_agent, usual_agent
from eendream.evaluation import pictures

GAMES, STEPS, SIZE = ("Breakout", "Pong", "Boxing"), 40, (168, 168)


def played(kind: str, game: str) -> Iterator[np.ndarray]:
    env = gym.make(
        f"EEN{kind}-{game}-v0", whole_game=True, render_mode="rgb_array", render_size=SIZE
    )
    recipe, rng = env.get_wrapper_attr("recipe"), np.random.default_rng(0)
    agent, (observation, _) = load_agent(usual_agent(recipe), recipe), env.reset(seed=0)
    for _ in range(STEPS):
        observation = env.step(agent.act(observation[None], rng)[0])[0]
        yield pictures.captioned(env.render(), f"{game}, {kind.lower()}")


with pictures.film(Path(sys.argv[1]), 15) as append:
    for cells in zip(*(played(x, game) for x in ("Real", "Dream") for game in GAMES), strict=True):
        append(pictures.tiled(list(cells), len(GAMES)))
