"""Each command on a small input and on ten times as much: python benchmarks/commands.py

They run in one process, so the start of a command has rows of its own. It takes about 4 minutes.
"""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from eendream.tools import cli

# "{n}" is the size, and "{x}" tells the small run's folders from the large one's.
COMMANDS = {
    "collect ALE/Tutankham-v5 --steps {n} --out game{x}": 2000,
    "collect crane --steps {n} --out crane{x}": 200,
    "export game{x} game{x}-v0": 2000,
    "convert game{x}-v0 --out back{x}": 2000,
    "convert log{x}.csv --controls a b --out log{x}": 20_000,
    "render pong --steps {n} --out film{x}.mp4": 200,
    "render pong --steps {n} --out film{x}.gif": 30,
    "convert film{x}.mp4 --out video{x}": 200,
    "train een game10 --steps {n} --out een{x}": 10,
    "train een log10 --steps {n} --out plant{x}": 30,
    "train een game10 --preset moves --steps {n} --out moves{x}": 10,
    "label moves10 game{x} --examples game10 --out labelled{x}": 2000,
    "train crane crane1 --steps {n} --out model{x}": 50,
    "train clone game10 --steps {n} --out clone{x}": 20,
    "train agent EENDream-Pong-v0 --steps {n} --out agent{x}": 2048,
    "train loop CartPole-v1 --real-steps {n} --steps 33 --rounds 2 --out loop{x}": 1500,
    "evaluate psnr een10 game10 --samples {n} --k 4": 32,
    "evaluate rollout een10 game10 --samples {n} --outcome-samples {n} --horizon 5": 32,
    "evaluate rollout plant10 log10 --samples {n} --horizon 100": 200,
    "evaluate twin pong --episodes 2 --steps {n}": 30,
    "evaluate agent seaquest-a2c EENReal-Seaquest-v0 --episodes {n}": 1,
    "evaluate agent planner Crane-Reach-v0 --episodes {n}": 1,
    "evaluate rank EENDream-Breakout-v0 breakout-dream-trained random --episodes {n}": 8,
}
FIRST_STEP = """
import gymnasium as gym
env = gym.make("eendream:EENDream-Breakout-v0")
env.reset(), env.step(1)
"""
CRANES = """
import resource, gymnasium as gym
envs = gym.make_vec("eendream:CraneDream-v0", 2048)
envs.reset(seed=0), envs.step(envs.action_space.sample())
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def write_log(name: str, rows: int) -> None:
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    table[["level", "heat"]] = np.tanh(table.ewm(alpha=0.1).mean())
    table.to_csv(name, index_label="step")


def seconds(command: str) -> float:
    start, printed = time.perf_counter(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        failed = cli.main(command.split())
    if failed:
        sys.exit(printed.getvalue())
    return time.perf_counter() - start


def main() -> None:
    print(f"{'seconds: small':>15}{'ten times':>10}{'ratio':>7}")
    os.environ["MINARI_DATASETS_PATH"] = os.getcwd()
    for command, size in COMMANDS.items():
        for factor in (1, 10) if command.startswith("convert log") else ():
            write_log(f"log{factor}.csv", factor * size)
        small, large = (seconds(command.format(n=x * size, x=x)) for x in (1, 10))
        title = command.format(n=size, x="").partition(" --out ")[0]
        print(f"{small:15.1f}{large:10.1f}{large / small:7.1f}  {title}", flush=True)
    for cache in "cold", "warm":
        start, own = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": os.path.abspath("cache")}
        subprocess.run([sys.executable, "-c", FIRST_STEP], env=own, check=True)
        print(f"The first gym.make and step, {cache} cache: {time.perf_counter() - start:.1f} s")
    print(f"2,048 cranes: {int(subprocess.check_output([sys.executable, '-c', CRANES]))} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main()
