"""The Breakout dream against the emulator, on the same cores: python benchmarks/dream_speed.py"""

import subprocess
import sys
import time
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np

DREAM, REAL = "eendream:EENDream-Breakout-v0", "eendream:EENReal-Breakout-v0"
SECONDS, ROUNDS = 2.0, 3
MEMORY_PROBE = """
import resource, sys, gymnasium as gym
envs = gym.make_vec(sys.argv[1], int(sys.argv[2]))
envs.reset(seed=0)
for _ in range(30):
    envs.step(envs.action_space.sample())
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
IMPORT_PROBE = """
import time, gymnasium
start = time.perf_counter()
import eendream
print(time.perf_counter() - start)
"""


def steps_per_second(env: Any, seconds: float) -> float:
    count, steps, start = getattr(env, "num_envs", None), 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if count is None and (terminated or truncated):
            env.reset()
        steps += count or 1
    return steps / elapsed


def probe(code: str, *arguments: object) -> float:
    return float(subprocess.check_output([sys.executable, "-c", code, *map(str, arguments)]))


def main() -> None:
    # Probes run first: a child's peak memory starts from its parent's.
    memory = {count: probe(MEMORY_PROBE, DREAM, count) for count in (64, 640)}
    importing = np.median([probe(IMPORT_PROBE) for _ in range(5)])
    envs = {
        "dream": gym.make(DREAM),
        "twin": gym.make(REAL),
        "dream x64": gym.make_vec(DREAM, 64),
        "AtariVectorEnv x64": ale_py.AtariVectorEnv("breakout", 64),
        "dream x640": gym.make_vec(DREAM, 640),
    }
    for env in envs.values():
        env.reset(seed=0)
        steps_per_second(env, SECONDS)  # to warm up, and to get the balls into play
    rounds = [[steps_per_second(env, SECONDS) for env in envs.values()] for _ in range(ROUNDS)]
    rate = dict(zip(envs, np.median(rounds, axis=0), strict=True))
    for name, value in rate.items():
        print(f"{name:20}{value:8.0f} steps/s")
    print(f"batched, dream / emulator: {rate['dream x64'] / rate['AtariVectorEnv x64']:.2f}")
    print(f"single, dream / twin:      {rate['dream'] / rate['twin']:.2f}")
    print(f"time, 640 / 64:            {10 * rate['dream x64'] / rate['dream x640']:.2f}")
    print(f"peak memory, 640 / 64:     {memory[640] / memory[64]:.2f}")
    print(f"import eendream:           {1000 * importing:.1f} ms")


if __name__ == "__main__":
    main()
