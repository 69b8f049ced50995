"""What collecting, planning and learning assume of each source, unless they are told."""

from dataclasses import dataclass, replace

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


ATARI_GAME = Defaults(steps=100_000, discount=0.985)
OTHER = Defaults(episode_steps=1_000, discount=0.99)
DEFAULTS = {
    "breakout": replace(ATARI_GAME, player="breakout-a2c"),
    "seaquest": replace(ATARI_GAME, player="seaquest-a2c"),
    "pong": replace(ATARI_GAME, player="scripted"),
    "boxing": replace(ATARI_GAME, player="scripted"),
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
    return DEFAULTS.get(
        source_of(recipe).name, ATARI_GAME if recipe.preprocessing == ATARI else OTHER
    )
