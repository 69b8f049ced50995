"""Charts, drawn without pyplot so that no window or global state is involved."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from eendream import storage
from eendream.pictures import plane


def plot_curves(
    path: Path, labels: tuple[str, str], xs: list[float], curves: dict[str, list[float]]
) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, values in curves.items():
        axes.plot(xs, values, marker=".", label=name.replace("_", " "))
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid(alpha=0.3)
    axes.legend()
    _write(figure, path)


def plot_path(path: Path, states: np.ndarray) -> None:
    """The first two dimensions, coloured from red through yellow, green and cyan to blue."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    points = plane(states)
    colours = colormaps["hsv"](np.linspace(0, 2 / 3, len(points) - 1))
    axes.add_collection(
        LineCollection(list(np.stack([points[:-1], points[1:]], 1)), colors=colours)
    )
    axes.autoscale()
    axes.set(title="The learned states, V", xlabel="v0", ylabel="v1")
    _write(figure, path)


def _write(figure: Figure, path: Path) -> None:
    with storage.writing(path) as temporary:
        figure.savefig(temporary, dpi=110)
