"""The assignment's results: the path of V, eleven imagined frames, and how well they fit."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from eendream.crane.model import CraneModel
from eendream.crane.walk import Walk
from eendream.episodes import evenly_spaced
from eendream.evaluation.metrics import pooled_psnr
from eendream.evaluation.pictures import captioned, resized, tiled, to_rgb, write_picture
from eendream.evaluation.plots import plot_path

TOUR = [0] * 5 + [2] * 5  # five times left, then five times up
MOST_FRAMES = 1000
CELL = 240, 320  # height and width of a picture on the sheet


def drive(model: CraneModel, actions: np.ndarray) -> Tensor:
    """The first state of the data and those that the actions lead to, open loop."""
    states = [model.path[:1]]
    for action in torch.from_numpy(actions)[:, None]:
        states.append(model.transition(states[-1], action))
    return torch.cat(states)


def write_results(model: CraneModel, walk: Walk, states: Tensor, out: Path) -> dict[str, float]:
    plot_path(out / "intrinsic.png", model.path[: len(walk.first_actions) + 1].numpy())
    tour = np.minimum(TOUR, len(model.recipe.actions) - 1)
    names, cells = ["start", *(model.recipe.actions[x].lower() for x in tour)], []
    for number, picture in enumerate(to_rgb(model.draw(drive(model, tour)).numpy())):
        write_picture(out / f"frame{number}.png", picture)
        cells.append(captioned(resized(picture, CELL), f"{number}: {names[number]}"))
    path = np.array(Image.open(out / "intrinsic.png").convert("RGB").resize(CELL[::-1]))
    write_picture(out / "sheet.png", tiled([*cells, captioned(path, "the learned states")], 4))

    def against(shown: np.ndarray, states: Tensor) -> float:
        drawn = model.draw(states).flatten(2).transpose(1, 2).numpy()
        return pooled_psnr(drawn, walk.pictures[shown])

    sample = evenly_spaced(walk.shown, MOST_FRAMES)
    figures = {"reconstruction": against(sample, states[sample])}
    driven = drive(model, walk.first_actions[:200])[1:]
    for count in sorted({min(10, len(driven)), len(driven)}):
        figures[f"open loop, {count} steps"] = against(walk.shown[1 : count + 1], driven[:count])
    return figures
