"""The default crane recipe and the ray tracer against the assignment's data.

python benchmarks/crane_quality.py FOLDER, where FOLDER has observations.arff.xz, actions.arff and
states.csv, the true cell of each frame.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from eendream.crane.train import train_crane
from eendream.envs.real.crane import picture_at
from eendream.episodes import Episodes
from eendream.evaluation.metrics import pooled_psnr
from eendream.models import load_model
from eendream.tools import convert

SEEDS = 5


def main(folder: Path, scratch: Path) -> None:
    convert.main([str(folder / "observations.arff.xz"), "--out", str(scratch / "data")])
    data = Episodes(scratch / "data")
    cells = np.loadtxt(folder / "states.csv", int, delimiter=",", skiprows=1)
    traced = np.stack([picture_at(*cell, (48, 64)) for cell in cells]).transpose(0, 3, 1, 2)
    print(f"ray tracer: {pooled_psnr(traced, data.frames(np.arange(len(cells)))):.1f} dB")
    for seed in range(SEEDS):
        start = time.perf_counter()
        figures = train_crane(data, scratch / str(seed), seed=seed)
        seconds = time.perf_counter() - start
        states = np.c_[load_model(scratch / str(seed)).path.numpy(), np.ones(len(cells))]
        explained = 1 - np.linalg.lstsq(states, cells)[1] / len(cells) / cells.var(0)
        decibels = "; ".join(f"{name} {value:.1f} dB" for name, value in figures.items())
        print(f"seed {seed}: {seconds:.0f} s; {decibels}; worse axis {explained.min():.5f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
