"""What collecting, planning and learning assume of each source, unless they are told."""

from dataclasses import dataclass

from eendream.envs.sources import source_of
from eendream.recipe import ATARI, Recipe


@dataclass(frozen=True)
class Defaults:
    player: str = "random"  # who plays in `collect`
    steps: int = 20_000  # how much it records
    episode_steps: int | None = None  # where it cuts an episode that goes on and on
    explores: bool = True  # whether it now and then holds a random action
    horizon: int = 40  # steps that the planner looks ahead
    discount: float = 0.97  # a near horizon learns sooner, and budgets here are small


DEFAULTS = {
    "breakout": Defaults("breakout-a2c", 100_000),
    "seaquest": Defaults("seaquest-a2c", 100_000, discount=0.99),
    "pong": Defaults("pong-a2c", 100_000, discount=0.99),
    "boxing": Defaults("scripted", 100_000),
    "flappybird": Defaults("scripted", 50_000, episode_steps=500),
    "flapping": Defaults("scripted", episode_steps=250),
    "pusht": Defaults("scripted", 50_000, episode_steps=60, horizon=10),
    "poke": Defaults(steps=10_000, explores=False),
    "carracing": Defaults("scripted", 50_000, horizon=20),
    "driving": Defaults("scripted", 50_000),
    "crane": Defaults(steps=5_000, episode_steps=1_000, explores=False),
    "crane-reach": Defaults(steps=5_000, explores=False, horizon=2, discount=0.5),
}


def defaults_for(recipe: Recipe) -> Defaults:
    atari = recipe.preprocessing == ATARI
    other = Defaults(steps=100_000) if atari else Defaults(episode_steps=1_000, discount=0.99)
    return DEFAULTS.get(source_of(recipe).name, other)
