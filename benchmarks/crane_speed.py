"""The `assignment` preset against the same loop in C, in one run.

python benchmarks/crane_speed.py FOLDER, where FOLDER has observations.arff.xz, actions.arff and
baseline.c. Our time includes compiling, the transition function and writing the results.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from eendream.crane.train import train_crane
from eendream.episodes import Episodes
from eendream.tools import convert


def main(folder: Path, scratch: Path) -> None:
    convert.main([str(folder / "observations.arff.xz"), "--out", str(scratch / "data")])
    data = Episodes(scratch / "data")
    data.frames(np.arange(len(data.rows))).transpose(0, 2, 3, 1).tofile(scratch / "frames.bin")
    program = scratch / "baseline"
    subprocess.check_call(
        ["cc", "-O3", "-march=native", folder / "baseline.c", "-o", program, "-lm"]
    )

    start = time.perf_counter()
    figures = train_crane(data, scratch / "model", "assignment")
    ours = time.perf_counter() - start
    print(f"eendream: {ours:.1f} s, {figures['reconstruction']:.2f} dB")
    report = subprocess.check_output([program, scratch / "frames.bin"], text=True)
    print(f"C:        {report.strip()}")
    print(f"speed, eendream / C: {float(report.split()[0]) / ours:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
