"""Does a dream rank policies as the real thing does? python benchmarks/ranking.py MODEL AGENT...

With fewer than seven agents, each also plays with some of its actions random.
"""

import sys

import numpy as np
from scipy.stats import spearmanr

import eendream
from eendream.agents.evaluate import mean_return
from eendream.envs.make import make_twin
from eendream.models.stored import model_recipe

FEWEST, CHANCES, REAL_STEPS, HORIZON = 7, (0, 0.15, 0.3, 0.6), 8000, 1000


class Noisy:
    def __init__(self, agent, recipe, chance):
        self.agent, self.recipe, self.chance = agent, recipe, chance

    def act(self, observations, rng, first=False):
        actions = self.agent.act(observations, rng, first)
        random = np.flatnonzero(rng.random(len(actions)) < self.chance)
        actions[random] = self.recipe.random_actions(rng, len(random))
        return actions


def main(model, *names):
    recipe, returns = model_recipe(model), []
    for name in names:
        for chance in CHANCES if len(names) < FEWEST and name != "random" else [0]:
            agent = Noisy(eendream.load_agent(name, recipe), recipe, chance)
            (dream,) = eendream.rank_agents([agent], model=model)
            real = mean_return(agent, make_twin(recipe, HORIZON), REAL_STEPS, 0)
            returns.append((dream["mean"], real))
            print(f"{name}, {chance:.0%} random: dream {dream['mean']:.1f}, real {real:.1f}")
    print(f"Spearman's correlation over {len(returns)}: {spearmanr(returns).statistic:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
