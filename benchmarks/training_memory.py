"""Peak memory of training on 100,000 and on 1,000,000 steps of Breakout's size.

python benchmarks/training_memory.py. A dot stands in for the game, which would take 10 minutes to
record. It needs 8 GB in the temporary folder.
"""

import subprocess
import sys
import tempfile

import numpy as np

from eendream.envs.sources import SOURCES
from eendream.shards import write_episodes

TRAINING = """
import resource, sys, eendream
eendream.train_een(sys.argv[1] + "/data", sys.argv[1] + "/model", budget=eendream.Budget(steps=100))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def peak_megabytes(steps: int) -> float:
    recipe = SOURCES["breakout"].recipe
    frames = 255 * np.eye(200, 84 * 84, dtype=np.uint8).reshape(200, *recipe.frame_shape)
    with tempfile.TemporaryDirectory() as folder:
        with write_episodes(f"{folder}/data", recipe) as writer:
            for _ in range(steps // len(frames)):
                writer.begin(frames[0])
                for frame in frames:
                    writer.add(0, frame, 0.0, False)
        return (
            int(subprocess.check_output([sys.executable, "-c", TRAINING, folder]).split()[-1]) / 1e3
        )


if __name__ == "__main__":
    small, large = peak_megabytes(100_000), peak_megabytes(1_000_000)
    print(f"{small:.0f} MB and {large:.0f} MB: {large / small:.2f} times, for 10 times the steps")
