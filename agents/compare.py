"""A dream against its real twin, under policies that need no skill.

PSNR cannot tell whether a dream pays for idling, freezes, or lets its things dissolve.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from eendream.envs.dream import DreamEnv
from eendream.envs.make import Arguments, EnvLike, env_factory, make_twin, recipe_of
from eendream.errors import require_range, require_seed
from eendream.evaluation.pictures import captioned, resized, tiled, to_rgb, write_picture
from eendream.models.stored import ModelLike, model_name
from eendream.progress import progress
from eendream.recipe import Recipe

HELD_ACTIONS, HOLD_STEPS = 4, 8
VISIBLE = 20  # grey levels
# A figure is wrong if it is off by this factor, and by more than chance, and by this share of the
# largest real one under any policy.
FACTOR, CONFIDENCE, SHARE = 1.4, 0.99, 0.1
RESAMPLES = 1000
SHOWN_STEPS, SHOWN_WIDTH = 7, 168
# Each measure's unit, and what it means if the dream has too little or too much of it.
MEASURES = {
    "reward": ("reward in 100 steps", "pays too little", "pays too much"),
    "ends": ("ends in 100 steps", "ends too seldom", "ends too often"),
    "motion": ("change in a step", "moves too little, or freezes", "moves too much, or flickers"),
    "content": ("difference from the usual frame", "loses things", "grows things, or drifts off"),
}

Plan = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Run:
    frames: np.ndarray  # from the start's on
    reward: float
    ended: bool


def evaluate_twin(
    model: ModelLike,
    env: EnvLike | None = None,
    episodes: int = 12,
    steps: int = 150,
    seed: int = 0,
    *,
    env_kwargs: Arguments = None,
    picture: str | Path | None = None,
) -> dict[str, Any]:
    """Both begin with the same observation, and get the same actions.

    Returns each policy's figures, and the "faults" in words. `env` is for a model whose source
    has no id.
    """
    require_range("episodes", episodes, 2, 1000)
    require_range("steps", steps, 1, 10_000)
    require_seed(seed)
    dream, rng = DreamEnv(flat=True, model=model), np.random.default_rng(seed)
    recipe, plans = dream.recipe, _plans(dream.recipe)
    real = make_twin(recipe) if env is None else env_factory(env, None, env_kwargs, recipe)()
    totals, cells = {}, []
    with real:
        recipe.require_same(recipe_of(real), model_name(model), "the real environment")
        runs = [_run(real, real.reset(seed=x)[0], plans["random"](rng, steps)) for x in range(3)]
        amount = _amount(np.concatenate([run.frames for run in runs]))
        for name, plan in progress(plans.items(), "policies", leave=False):
            sums = []
            for number in range(episodes):
                runs = _pair(real, dream, plan(rng, steps), int(rng.integers(2**31)))
                sums.append([amount(run) for run in runs])
                cells += _strips(name, runs) if number == 0 else []
            totals[name] = np.array(sums)
    if picture is not None:
        write_picture(Path(picture).expanduser(), tiled(cells, 1))
    return _verdict(totals, rng)


def _plans(recipe: Recipe) -> dict[str, Plan]:
    if recipe.bounds is None:
        numbers = np.unique(np.linspace(0, len(recipe.actions) - 1, HELD_ACTIONS).astype(int))
        held = {recipe.actions[number]: number for number in numbers}
    else:
        low, high = np.array(recipe.bounds, np.float32).T
        held = {"the middle": (low + high) / 2, "all lowest": low, "all highest": high}
    plans: dict[str, Plan] = {
        f"holding {name}": lambda _, steps, x=action: np.array([x] * steps)  # type: ignore[misc]
        for name, action in held.items()
    }
    plans["random"] = recipe.random_actions
    plans["random holds"] = lambda rng, steps: recipe.random_actions(rng, steps)[
        np.arange(steps) // HOLD_STEPS
    ]
    return plans


def _pair(real: gym.Env, dream: gym.Env, actions: np.ndarray, seed: int) -> list[Run]:
    first, _ = real.reset(seed=seed)
    dream.reset(seed=seed, options={"observations": [first]})
    return [_run(env, first, actions) for env in (real, dream)]


def _run(env: gym.Env, first: np.ndarray, actions: np.ndarray) -> Run:
    recipe = recipe_of(env)
    frames, total = [recipe.newest_frame(first)], 0.0
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        frames.append(recipe.newest_frame(observation))
        total += float(reward)
        if terminated or truncated:
            break
    return Run(np.stack(frames), total, bool(terminated))


def _amount(sample: np.ndarray) -> Callable[[Run], list[float]]:
    """What sums up a run: its steps, and then each of the `MEASURES`. `sample` has real frames."""
    usual, spread = np.median(sample, axis=0), sample.std(0) + 1e-6

    def size(differences: np.ndarray) -> float:
        if sample.dtype == np.uint8:  # in pixels
            return float((abs(differences) > VISIBLE).any(1).sum())
        return float(abs(differences / spread).sum())  # in standard deviations

    def amount(run: Run) -> list[float]:
        frames = run.frames.astype(np.float32)
        changes = size(frames[1:] - frames[:-1]), size(frames[1:] - usual)
        return [len(frames) - 1, 100 * run.reward, 100 * run.ended, *changes]

    return amount


def _verdict(totals: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, Any]:
    """`totals` has each policy's amounts, (episodes, real and dream, 1 + measures)."""

    def rates(amounts: np.ndarray) -> np.ndarray:
        sums = amounts.sum(-3)
        return sums[..., 1:] / sums[..., :1]

    least = SHARE * np.max([abs(rates(x)[0]) for x in totals.values()], axis=0)
    figures, faults = {}, []
    for name, amounts in totals.items():
        real, dream = rates(amounts)
        again = rates(amounts[rng.integers(len(amounts), size=(RESAMPLES, len(amounts)))])
        tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
        low, high = np.quantile(again[:, 1] - again[:, 0], tails, axis=0)
        allowed = (FACTOR - 1) * np.minimum(abs(real), abs(dream)) + least
        wrong = (abs(dream - real) > allowed) & (low * high > 0)
        figures[name] = {x: {"real": real[n], "dream": dream[n]} for n, x in enumerate(MEASURES)}
        faults += [
            f"{name[0].upper()}{name[1:]}: the dream {words[int(dream[n] > real[n])]} "
            f"({unit}: {dream[n]:.3g}, and really {real[n]:.3g})."
            for n, (unit, *words) in enumerate(MEASURES.values())
            if wrong[n]
        ]
    return {"policies": figures, "faults": faults}


def _strips(name: str, runs: list[Run]) -> list[np.ndarray]:
    """A row of pictures for the real run, and one for the dream. An ended run's is shorter."""
    last = max(len(run.frames) for run in runs) - 1
    steps, strips = np.unique(np.linspace(1, last, SHOWN_STEPS).astype(int)), []
    for kind, run in zip(("real", "dream"), runs, strict=True):
        shown = np.unique(steps.clip(max=len(run.frames) - 1))
        pictures = to_rgb(run.frames[shown])
        size = SHOWN_WIDTH * pictures.shape[1] // pictures.shape[2], SHOWN_WIDTH
        cells = [
            captioned(resized(picture, size), f"step {step}")
            for picture, step in zip(pictures, shown, strict=True)
        ]
        title = f"{kind}, {name}" + ", ended" * run.ended
        strips.append(captioned(tiled(cells, SHOWN_STEPS), title))
    return strips
