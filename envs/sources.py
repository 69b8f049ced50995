"""The real sources that come with eendream, each with its one recipe."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import gymnasium as gym

from eendream.crane import CRANE
from eendream.crane.reach import reaching, reaching_recipe
from eendream.models import WorldModel
from eendream.recipe import ATARI, Recipe


@dataclass(frozen=True)
class Source:
    name: str  # empty for any that is not ours
    env_id: str
    recipe: Recipe
    model: str | None = None  # the shipped one
    any_frame_size: bool = False
    task: Callable[[WorldModel], WorldModel] | None = None  # gives its model rewards and ends
    factory: Callable[[], gym.Env] | None = None  # makes the twin of a user's object
    single: bool = False  # whether that is the same environment each time

    def recipe_like(self, other: Recipe) -> Recipe:
        """Our recipe, with what is free in it taken from `other`."""
        if self.any_frame_size and not other.vector:
            return replace(self.recipe, frame_shape=other.frame_shape)
        return self.recipe


def _atari(game: str, actions: tuple[str, ...]) -> Recipe:
    return Recipe(f"ALE/{game}-v5", ATARI, (1, 84, 84), context=4, actions=actions)


def _source(title: str, recipe: Recipe, shipped: bool = True) -> Source:
    return Source(title.lower(), f"EENReal-{title}-v0", recipe, title.lower() if shipped else None)


def _continuous(
    source: str, made: str, shape: tuple[int, ...], context: int, *parts: str
) -> Recipe:
    return Recipe(source, made, shape, context, parts, bounds=((-1.0, 1.0),) * len(parts))


_STICK = ("UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT")
_JOYSTICK = ("NOOP", "FIRE", *_STICK, *(x + "FIRE" for x in _STICK))
_PADDLE = ("NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE")
_DRIVING = "frame skip 4, cruise control, no dashboard"

_FLAPPY = Recipe("FlappyBird", "frame skip 2", (3, 128, 72), 4, ("NOOP", "FLAP"))
_RACING = _continuous("CarRacing", _DRIVING, (3, 72, 72), 4, "STEER", "SPEED")
_POKE = _continuous("PushT", "a whole poke a step", (3, 240, 240), 1, "RIGHT", "UP", "BESIDE")

_ALL = [
    _source("Breakout", _atari("Breakout", ("NOOP", "FIRE", "RIGHT", "LEFT"))),
    _source("Seaquest", _atari("Seaquest", _JOYSTICK)),
    _source("Pong", _atari("Pong", _PADDLE)),
    _source("Boxing", _atari("Boxing", _JOYSTICK)),
    _source("FlappyBird", _FLAPPY),
    _source("Flapping", replace(_FLAPPY, preprocessing="frame skip 4"), shipped=False),
    _source(
        "PushT", _continuous("PushT", "the pusher moves and rests", (3, 72, 72), 1, "RIGHT", "UP")
    ),
    _source("Poke", _POKE, shipped=False),
    _source("CarRacing", _RACING),
    _source("Driving", replace(_RACING, frame_shape=(3, 72, 160)), shipped=False),
    Source("crane", "Crane-v0", CRANE, "crane", any_frame_size=True),
    Source("crane-reach", "Crane-Reach-v0", reaching_recipe(CRANE), "crane", True, task=reaching),
]
SOURCES = {source.name: source for source in _ALL}


def known_source(name: str) -> Source | None:
    """One of ours, by its short name or by its environment's id."""
    for short_name, source in SOURCES.items():
        names = {short_name, source.env_id.lower()}
        if name.lower() in names or name.lower().replace("-", "") in names:
            return source
    return None


def source_of(recipe: Recipe) -> Source:
    """The one of ours that fits the recipe, or else a nameless one."""
    fitting = (x for x in SOURCES.values() if x.recipe_like(recipe) == recipe)
    return next(fitting, Source("", recipe.source, recipe))
