"""Every shipped dream against the thing that it imitates: python benchmarks/dream_speed.py

Only the environments' own time counts, and not the player's. It takes about 3 minutes.
"""

import contextlib
import inspect
import io
import tempfile
import time
from functools import partial
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np

import eendream
from eendream.agents.agent import load_agent, usual_agent
from eendream.envs.real import crane

BATCH, SECONDS, WARM_UP_STEPS = 64, 2.0, 60
ATARI = "Breakout", "Seaquest", "Pong", "Boxing"
OTHERS = "FlappyBird", "PushT", "CarRacing"


def steps_per_second(envs: Any, agent: Any, warm_up: int) -> float:
    rng, (observations, _) = np.random.default_rng(0), envs.reset(seed=0)
    seconds: list[float] = []
    while sum(seconds[warm_up:]) < SECONDS:
        actions, start = agent.act(observations, rng), time.perf_counter()
        observations = envs.step(actions)[0]
        seconds.append(time.perf_counter() - start)
    return envs.num_envs / float(np.mean(seconds[warm_up:]))


def compare(title: str, dreams: Any, real: Any, recipe: Any, warm_up: int = WARM_UP_STEPS) -> None:
    cells = []
    for player in dict.fromkeys(["random", usual_agent(recipe)]):
        agent = load_agent(player, recipe)
        ours, theirs = (steps_per_second(envs, agent, warm_up) for envs in (dreams, real))
        cells.append(f"{ours:8,.0f} /{theirs:6,.0f} = {ours / theirs:5.2f}")
    print(f"{title:16}", *cells, sep="   ", flush=True)
    real.close()


def uncached_crane() -> gym.Env:
    crane.picture_at = inspect.unwrap(crane.picture_at)
    return crane.CraneEnv()


def in_two_processes(make: Any) -> Any:
    return gym.vector.AsyncVectorEnv([make] * 2, context="spawn")


def hopper_model(folder: str) -> Any:
    """Of the default sizes. How well it has learned does not change its speed."""
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        data = eendream.record("Hopper-v5", f"{folder}/data", 20_000)
        eendream.train_een(data, f"{folder}/model", budget=eendream.Budget(0.1))
    return eendream.load_model(f"{folder}/model")


def main() -> None:
    print(f"{'steps a second':19}{'random: dream / real':27}the source's own player")
    for name in ATARI + OTHERS:
        dreams: Any = gym.make_vec(f"EENDream-{name}-v0", BATCH)
        if name in ATARI:
            real = ale_py.AtariVectorEnv(name.lower(), BATCH)
        else:
            real = in_two_processes(partial(gym.make, f"eendream:EENReal-{name}-v0"))
        compare(f"{BATCH} {name}", dreams, real, dreams.recipe)
    dreams = gym.make_vec("CraneDream-v0", BATCH)
    compare(f"{BATCH} cranes", dreams, in_two_processes(uncached_crane), dreams.recipe, 2)
    one = [gym.make_vec(f"EEN{x}-Breakout-v0", 1, "sync") for x in ("Dream", "Real")]
    compare("1 Breakout", *one, recipe := one[0].envs[0].unwrapped.recipe)
    adapter = eendream.DreamVecEnv("EENDream-Breakout-v0", BATCH)
    adapter.reset = lambda seed, reset=adapter.reset: (reset(), {})
    compare("its SB3 adapter", adapter, ale_py.AtariVectorEnv("breakout", BATCH), recipe)
    with tempfile.TemporaryDirectory() as folder:
        dreams = gym.make_vec("EENDream-v0", 1024, model=hopper_model(folder))
    compare(
        "1,024 Hoppers", dreams, in_two_processes(partial(gym.make, "Hopper-v5")), dreams.recipe
    )


if __name__ == "__main__":
    main()
