"""Peak memory of writing and then sampling 100,000 and 1,000,000 steps of Breakout's size.

python benchmarks/collect_memory.py. The frames are blank, since the emulator would take 20 minutes.
It needs 8 GB in the temporary folder.
"""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

from eendream.envs.sources import SOURCES
from eendream.episodes import Episodes
from eendream.shards import write_episodes


def peak_megabytes(steps: int) -> float:
    recipe = SOURCES["breakout"].recipe
    frame = np.zeros(recipe.frame_shape, np.uint8)
    tracemalloc.start()
    with tempfile.TemporaryDirectory() as folder:
        with write_episodes(Path(folder), recipe, {}) as writer:
            for step in range(steps):
                if step % 200 == 0:
                    writer.begin(frame)
                writer.add(0, frame, 0.0, False)
        del writer
        data = Episodes(folder)
        data.past(np.random.default_rng(0).choice(data.positions("train"), 160), 17)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    small, large = peak_megabytes(100_000), peak_megabytes(1_000_000)
    print(f"{small:.0f} MB and {large:.0f} MB: {large / small:.2f} times, for 10 times the steps")
