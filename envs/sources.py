"""The real sources that come with eendream, each with its one recipe."""

from dataclasses import dataclass, replace

from eendream.crane.model import CRANE
from eendream.crane.reach import Reaching, reaching_recipe
from eendream.recipe import ATARI, NO_ACTIONS, Recipe


@dataclass(frozen=True)
class Source:
    """The defaults are for an environment that we know nothing about."""

    env_id: str
    recipe: Recipe
    agent: str = "random"  # who plays when `collect` is not told
    steps: int = 20_000  # how much `collect` records when not told
    model: str | None = None  # the shipped one
    waits: bool = False  # whether the world stands still while no key is held
    steps_per_second: int = 15
    foresight: int = 40  # steps that the planner looks ahead
    discount: float = 0.97  # a near horizon learns sooner, and budgets here are small
    episode_steps: int | None = None  # where `collect` cuts an episode that goes on and on
    detours: bool = True  # whether `collect` now and then holds a random action
    any_frame_size: bool = False
    task: type[Reaching] | None = None  # gives its model rewards and ends

    def recipe_like(self, other: Recipe) -> Recipe:
        """Our recipe, with what is free in it taken from `other`."""
        if self.any_frame_size and not other.vector:
            return replace(self.recipe, frame_shape=other.frame_shape)
        return self.recipe


def _atari(game: str, actions: tuple[str, ...], discount: float = Source.discount) -> Source:
    recipe = Recipe(f"ALE/{game}-v5", ATARI, (1, 84, 84), context=4, actions=actions)
    name = game.lower()
    return Source(f"EENReal-{game}-v0", recipe, f"{name}-a2c", 100_000, name, discount=discount)


def _continuous(
    source: str, made: str, shape: tuple[int, ...], context: int, *parts: str
) -> Recipe:
    return Recipe(source, made, shape, context, parts, bounds=((-1.0, 1.0),) * len(parts))


_STICK = ("UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT")
_DRIVING = "frame skip 4, cruise control, no dashboard"

SOURCES = {
    "breakout": _atari("Breakout", ("NOOP", "FIRE", "RIGHT", "LEFT")),
    "seaquest": _atari("Seaquest", ("NOOP", "FIRE", *_STICK, *(x + "FIRE" for x in _STICK)), 0.99),
    "flappybird": Source(
        "EENReal-FlappyBird-v0",
        Recipe("FlappyBird", "frame skip 2", (3, 128, 72), 4, ("NOOP", "FLAP")),
        agent="scripted",
        steps=50_000,
        model="flappybird",
        episode_steps=500,
    ),
    "flapping": Source(
        "EENReal-Flapping-v0",
        Recipe("FlappyBird", "frame skip 4", (3, 128, 72), 4, ("NOOP", "FLAP")),
        agent="scripted",
        steps_per_second=8,
        episode_steps=250,
    ),
    "pusht": Source(
        "EENReal-PushT-v0",
        _continuous("PushT", "the pusher moves and rests", (3, 72, 72), 1, "RIGHT", "UP"),
        agent="scripted",
        steps=50_000,
        model="pusht",
        waits=True,
        steps_per_second=8,
        foresight=10,
        episode_steps=60,
    ),
    "poke": Source(
        "EENReal-Poke-v0",
        _continuous("PushT", "a whole poke a step", (3, 240, 240), 1, "RIGHT", "UP", "BESIDE"),
        steps=10_000,
        waits=True,
        steps_per_second=4,
        detours=False,
    ),
    "carracing": Source(
        "EENReal-CarRacing-v0",
        _continuous("CarRacing", _DRIVING, (3, 72, 72), 4, "STEER", "SPEED"),
        agent="scripted",
        steps=50_000,
        model="carracing",
        steps_per_second=12,
        foresight=20,
    ),
    "driving": Source(
        "EENReal-Driving-v0",
        _continuous("CarRacing", _DRIVING, (3, 72, 160), 4, "STEER", "SPEED"),
        agent="scripted",
        steps=50_000,
        steps_per_second=12,
    ),
    "crane": Source(
        "Crane-v0",
        CRANE,
        steps=5_000,
        model="crane",
        waits=True,
        steps_per_second=10,
        episode_steps=1_000,
        detours=False,
        any_frame_size=True,
    ),
}
SOURCES["crane-reach"] = replace(
    SOURCES["crane"],
    env_id="Crane-Reach-v0",
    recipe=reaching_recipe(CRANE),
    task=Reaching,
    foresight=2,
    discount=0.5,
    episode_steps=None,
)


def known_source(name: str) -> Source | None:
    """One of ours, by its short name or by its environment's id."""
    for short_name, source in SOURCES.items():
        names = {short_name, source.env_id.lower()}
        if name.lower() in names or name.lower().replace("-", "") in names:
            return source
    return None


def source_of(recipe: Recipe) -> Source:
    """The one of ours that fits the recipe, or else what we assume of any other."""
    for source in SOURCES.values():
        if source.recipe_like(recipe) == recipe:
            return source
    if recipe.preprocessing == ATARI:
        return Source(recipe.source, recipe, steps=100_000)
    has_rest = recipe.continuous or recipe.actions[0] in ("NOOP", *NO_ACTIONS)
    return Source(recipe.source, recipe, waits=not has_rest, discount=0.99, episode_steps=1_000)
