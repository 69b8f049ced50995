"""The real sources that we can record, each with its one recipe."""

from dataclasses import dataclass, replace

from eendream.crane.reach import reaching_recipe
from eendream.errors import InputError
from eendream.recipe import Recipe


@dataclass(frozen=True)
class Source:
    env_id: str
    recipe: Recipe
    agent: str  # who plays when `collect` is not told
    steps: int  # how much `collect` records when not told
    keys: dict[str, int]  # pygame's key names, and the actions that they take
    idle_action: int | None  # taken while no key is held; with None, the world waits
    steps_per_second: int
    model: str  # the shipped one
    foresight: int = 40  # steps that the planner looks ahead
    discount: float = 0.97  # a near horizon learns sooner, and budgets here are small
    episode_steps: int | None = None  # where `collect` cuts a source that never ends
    any_frame_size: bool = False

    def recipe_like(self, other: Recipe) -> Recipe:
        """Our recipe, with what is free in it taken from `other`."""
        if self.any_frame_size:
            return replace(self.recipe, frame_shape=other.frame_shape)
        return self.recipe


ATARI_PREPROCESSING = "AtariPreprocessing, frame skip 4, no sticky actions, one life an episode"

SOURCES = {
    "breakout": Source(
        env_id="EENReal-Breakout-v0",
        recipe=Recipe(
            source="ALE/Breakout-v5",
            preprocessing=ATARI_PREPROCESSING,
            frame_shape=(1, 84, 84),
            context=4,
            actions=("NOOP", "FIRE", "RIGHT", "LEFT"),
        ),
        agent="breakout-a2c",
        steps=100_000,
        keys={"space": 1, "right": 2, "left": 3},
        idle_action=0,
        steps_per_second=15,
        model="breakout",
    ),
    "crane": Source(
        env_id="Crane-v0",
        recipe=Recipe(
            source="crane",
            preprocessing="none",
            frame_shape=(3, 48, 64),
            context=1,
            actions=("LEFT", "RIGHT", "UP", "DOWN"),
            channels_last=True,
        ),
        agent="random",
        steps=5_000,
        keys={"left": 0, "right": 1, "up": 2, "down": 3},
        idle_action=None,
        steps_per_second=10,
        model="crane",
        episode_steps=1_000,
        any_frame_size=True,
    ),
}
SOURCES["crane-reach"] = replace(
    SOURCES["crane"],
    env_id="Crane-Reach-v0",
    recipe=reaching_recipe(SOURCES["crane"].recipe),
    foresight=2,
    discount=0.5,
    episode_steps=None,
)


def find_source(name: str) -> Source:
    """A source by its short name or by its environment's id."""
    for short_name, source in SOURCES.items():
        if name.lower() in (short_name, source.env_id.lower()):
            return source
    raise InputError(f"There is no source '{name}'. Choose from {', '.join(SOURCES)}.")


def source_of(recipe: Recipe) -> Source | None:
    fitting = (source for source in SOURCES.values() if source.recipe_like(recipe) == recipe)
    return next(fitting, None)
