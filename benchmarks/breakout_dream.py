"""Does the dream play like the game? python benchmarks/breakout_dream.py [MODEL [SHEET.png]]

breakout-a2c plays the real twin, and the dream with each source of z. SHEET shows serves.
"""

import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import ndimage

from eendream.agents.agent import load_agent
from eendream.envs.sources import SOURCES
from eendream.evaluation import pictures

DREAM, REAL = "EENDream-Breakout-v0", "EENReal-Breakout-v0"
NOOP, FIRE = 0, 1
COUNT, STEPS = 16, 1500
FIELD = np.s_[..., 38:74, 5:79]  # between the bricks and the paddle
BRICKS = np.s_[..., 23:37, 5:79]


def things(frame: np.ndarray) -> int:
    return ndimage.label(frame[FIELD] > 20, np.ones((3, 3)))[1]


def play(envs: Any) -> str:
    agent, rng = load_agent("breakout-a2c", SOURCES["breakout"].recipe), np.random.default_rng(0)
    stacks, _ = envs.reset(seed=0)
    frames, rewards, ends = [], [], []
    for _ in range(STEPS):
        stacks, reward, ended, cut, _ = envs.step(agent.act(stacks, rng))
        frames.append(stacks[:, -1].copy()), rewards.append(reward), ends.append(ended | cut)
    seen, paid, over = np.array(frames), np.array(rewards), np.array(ends)
    # A brick covers about 10 pixels, and is off the screen a step after it has paid.
    lit = (seen[BRICKS] > 60).sum((2, 3))
    steps, games = np.nonzero(paid[2:-2])
    whole = ~np.any([over[steps + n, games] for n in range(5)], axis=0)
    gone = (lit[steps, games] - lit[steps + 4, games] >= 4)[whole]
    clean = np.mean([things(frame) <= 1 for frame in seen.reshape(-1, 84, 84)])
    return (
        f"{100 * paid.mean():5.2f} points and {100 * over.mean():.2f} lives in 100 steps, "
        f"{clean:.1%} clean frames, {gone.sum()} of {len(gone)} rewards took a brick"
    )


def futures(envs: Any, options: dict[str, Any], action: int, steps: int) -> np.ndarray:
    """(steps, COUNT, 84, 84): one state, and the same actions, under different draws of z."""
    envs.reset(options=options)
    return np.stack([envs.step(np.full(COUNT, action))[0][:, -1] for _ in range(steps)])


def serves_and_flights(envs: Any) -> tuple[str, np.ndarray]:
    envs.reset(seed=0)
    valid, columns, same = [], [], []
    for start in range(30):
        if things(envs.reset(options={"start": start})[0][0, -1]):
            continue  # FIRE was held as the last life ended, so this one starts served
        serves = futures(envs, {"start": start}, FIRE, 5)
        valid += [things(frame) == 1 for frame in serves[-1]]
        lines = serves[-1][FIELD].max(1)
        columns.append(len({line.argmax() // 4 for line in lines if line.max() > 20}))
        flights = futures(envs, {"state": envs.snapshot()[0]}, NOOP, 4)[-1][FIELD].astype(int)
        same += list(np.abs(flights[1:] - flights[0]).max((1, 2)) <= 20)
    report = f"{np.mean(valid):.1%} of serves give one ball, in {np.mean(columns):.1f} places"
    trails = futures(envs, {"start": 0}, FIRE, 12).max(0)
    return f"{report}; {np.mean(same):.1%} of free flights agree", trails


def main(model: str = "breakout", sheet: str | None = None) -> None:
    same_step = {"autoreset_mode": "SameStep"}
    print(f"{'real':8}", play(gym.make_vec(REAL, COUNT, vector_kwargs=same_step)))
    rows = []
    for latent in ("sampled", "uniform", "zero"):
        envs = gym.make_vec(DREAM, COUNT, model=model, latent=latent, **same_step)
        report, trails = serves_and_flights(envs)
        print(f"{latent:8}", play(envs), f"\n{'':8}", report)
        shown = (pictures.resized(pictures.to_rgb(x[None]), (168, 168)) for x in trails[:6])
        rows.append(pictures.joined([pictures.captioned(x, f"z {latent}") for x in shown], 1))
    if sheet:
        pictures.write_picture(Path(sheet), pictures.joined(rows, 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
