"""The process's peak memory over a million steps of the Breakout dream."""

import resource

import gymnasium as gym
import numpy as np

DREAMS, STEPS, REPORTS = 50, 1_000_000, 10

envs, rng = gym.make_vec("eendream:EENDream-Breakout-v0", DREAMS), np.random.default_rng(0)
envs.reset(seed=0)
peaks = []
for report in range(1, REPORTS + 1):
    for _ in range(STEPS // DREAMS // REPORTS):
        envs.step(rng.integers(4, size=DREAMS))
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    print(f"{report * STEPS // REPORTS:>9,} steps: {peaks[-1] / peaks[0]:.3f} of the first peak")
