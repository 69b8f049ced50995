"""The shipped crane dream against the ray tracer on new walks: python benchmarks/crane_dream.py"""

import gymnasium as gym
import numpy as np
import torch

from eendream.envs.real.crane import CENTRE, moved, picture_at
from eendream.evaluation.metrics import pooled_psnr
from eendream.models import load_model

WALKS, STEPS = 200, 1000


def main() -> None:
    model, rng = load_model("crane"), np.random.default_rng(1)
    start = gym.make("CraneDream-v0").reset()[1]["state"]
    states, cells = torch.from_numpy(start).repeat(WALKS, 1), np.tile(CENTRE, (WALKS, 1))
    for actions in rng.integers(4, size=(STEPS, WALKS)):
        states, cells = model.transition(states, torch.from_numpy(actions)), moved(cells, actions)
    real = np.stack([picture_at(*cell, (48, 64)) for cell in cells.tolist()]).transpose(0, 3, 1, 2)
    print(f"After {STEPS} random actions: {pooled_psnr(model.draw(states).numpy(), real):.1f} dB")
    # Where the model puts the real picture, and one move in each direction for the scale.
    seen = model.start(torch.from_numpy(real)[:, None], torch.zeros(WALKS, 1))["state"]
    steps = [model.transition(model.path[:1], torch.tensor([x])) - model.path[:1] for x in (1, 2)]
    drift = ((states - seen) @ torch.linalg.inv(torch.cat(steps))).abs().max()
    print(f"The worst of {WALKS} walks is {drift:.2f} cells from the real crane")


if __name__ == "__main__":
    main()
