"""Three real machines: python benchmarks/logs.py FOLDER

FOLDER has `exchanger.csv`, `tanks.csv` and `silverbox.csv.xz`, as in the repository
github.com/Rafa7046/Non_Linear_Identification. A dream sees 50 test rows, and then only controls.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import eendream

GIVEN = 50
# The columns and rows for training, and those for the test.
LOGS = {
    "exchanger.csv": (["q", "th"], slice(3000), ["q", "th"], slice(3000, None)),
    "tanks.csv": (["uEst", "yEst"], slice(None), ["uVal", "yVal"], slice(None)),
    "silverbox.csv.xz": (
        ["V1", "V2"],
        slice(40_650, 100_000),
        ["V1", "V2"],
        slice(100_000, 110_000),
    ),
}


def open_loop_error(model: Path, rows: np.ndarray, latent: str) -> float:
    controls, outputs = np.hsplit(rows, 2)
    env = gym.make("EENDream-v0", model=model, latent=latent, max_episode_steps=-1)
    env.reset(seed=0, options={"observations": outputs[:GIVEN], "actions": controls[: GIVEN - 1]})
    dreamed = [env.step(control)[0] for control in controls[GIVEN - 1 : -1]]
    return float(np.sqrt(np.square(dreamed - outputs[GIVEN:]).mean()))


for name, (columns, rows, test_columns, test_rows) in LOGS.items():
    table = pd.read_csv(Path(sys.argv[1], name))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        table[columns][rows].to_csv("log.csv", index=False)
        with contextlib.redirect_stdout(io.StringIO()):
            eendream.train_een(eendream.convert("log.csv", "data", controls=columns[:1]), "model")
        test = table[test_columns][test_rows].to_numpy(np.float32)
        errors = (open_loop_error(Path("model"), test, x) for x in ("zero", "sampled"))
        print("{}: RMSE {:.4f} at z = 0, and {:.4f} with z sampled".format(name, *errors))
