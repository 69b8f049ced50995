"""Charts, drawn without pyplot so that no window or global state is involved."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from eendream import storage
from eendream.evaluation.pictures import plane

Curve = tuple[list[float], list[float]]  # its xs and its ys


def plot_curves(
    path: Path, labels: tuple[str, str], curves: dict[str, Curve], log_x: bool = False
) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(*curve, marker=".", label=name.replace("_", " "))
    if log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3)
    _write(figure, path)


def plot_channels(
    path: Path, titles: list[str], curves: dict[str, np.ndarray], band: np.ndarray
) -> None:
    """A panel for each title. `curves` are (steps, channels), and `band` their lows and highs."""
    columns = 1 + (len(titles) > 4)
    rows, steps = -(-len(titles) // columns), np.arange(1, band.shape[1] + 1)
    figure = Figure(figsize=(4 + 4 * columns, 1 + 2 * rows), layout="constrained")
    for number, title in enumerate(titles):
        axes = figure.add_subplot(rows, columns, number + 1)
        for (name, curve), style in zip(curves.items(), ("k", "C0", "C1:"), strict=True):
            axes.plot(steps, curve[:, number], style, label=name)
        axes.fill_between(steps, *band[..., number], alpha=0.25, label="90% of draws of z")
        axes.set_title(title, parse_math=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("steps ahead")
    _write(figure, path)


def plot_points(path: Path, points: np.ndarray, names: np.ndarray) -> None:
    """Points (N, 2), coloured by their names."""
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    kinds, numbers = np.unique(names, return_inverse=True)
    colours = colormaps["tab10" if len(kinds) <= 10 else "tab20"](np.arange(len(kinds)) % 20)
    axes.scatter(points[:, 0], points[:, 1], s=6, c=colours[numbers])
    for kind, colour in zip(kinds, colours, strict=True):
        axes.scatter([], [], color=colour, label=kind.replace("$", r"\$"))  # $ starts a formula
    figure.legend(loc="outside right upper")
    axes.set(xlabel="z0", ylabel="z1")
    _write(figure, path)


def plot_path(path: Path, states: np.ndarray) -> None:
    """The first two dimensions, coloured from red through yellow, green and cyan to blue."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.subplots()
    points = plane(states)
    colours = colormaps["hsv"](np.linspace(0, 2 / 3, len(points) - 1))
    segments = list(np.stack([points[:-1], points[1:]], 1))
    axes.add_collection(LineCollection(segments, colors=colours))
    axes.autoscale()
    axes.set(title="The learned states, V", xlabel="v0", ylabel="v1")
    _write(figure, path)


def _write(figure: Figure, path: Path) -> None:
    with storage.writing(path) as temporary:
        figure.savefig(temporary, dpi=110)
