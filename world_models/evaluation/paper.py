"""The figures of the EEN paper, from trained models and held-out episodes."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eendream import storage
from eendream.episodes import Episodes, evenly_spaced
from eendream.evaluation import metrics, pictures, plots
from eendream.models import load_model
from eendream.models.protocol import WorldModel
from eendream.models.rollouts import draw_latent, encoded_latents, real_batch, real_state

GENERATIONS = 4  # rows of a sheet
SHEET_CHOICES, SHEET_RANK = 64, 0.25
SHEET_SIDE = 170  # frames are enlarged up to this
PLANE_POINTS = 3000


def write_figures(
    folders: dict[str, Path], data: Episodes, out: Path, samples: int, most_k: int, device: str
) -> dict[str, Any]:
    """`folders` has a model for each method. Each figure is drawn if its models are there."""
    models: dict[str, Any] = {name: load_model(folder, device) for name, folder in folders.items()}
    notes = {name: storage.read_tensors(x / storage.WEIGHTS)[1] for name, x in folders.items()}
    results = _best_of_k(models, data, samples, most_k)
    results["budgets"] = {x: {key: notes[x][key] for key in ("steps", "seconds")} for x in notes}
    labels = "draws of z (k)", "best PSNR (dB)"
    curves = {name: (results["k"], values) for name, values in results["psnr"].items()}
    plots.plot_curves(out / "psnr.png", labels, curves, log_x=True)
    if "een" in models and "deterministic" in models:
        sheet = _sheet(models["een"], models["deterministic"], data)
        pictures.write_picture(out / "sheet.png", sheet)
    if "een" in models and models["een"].latent_size == 2 and not data.recipe.continuous:
        positions = evenly_spaced(data.positions("test", models["een"].predicted), PLANE_POINTS)
        z = encoded_latents(models["een"], data, positions).cpu().numpy()
        names = np.array(data.recipe.actions)[data.actions(positions + 1)]
        plots.plot_points(out / "latents.png", z, names)
    if "een" in models and "alternating" in models:
        curves = {name: _loss_curve(notes[name]["losses"]) for name in ("een", "alternating")}
        plots.plot_curves(out / "speed.png", ("seconds of training", "validation loss"), curves)
        results["time_to_loss"] = time_to_loss(curves)
    storage.write_json(out / "results.json", results)
    return results


def time_to_loss(curves: dict[str, plots.Curve]) -> dict[str, Any]:
    """When each curve of (seconds, losses) first gets to the lowest loss that all of them reach."""
    target = max(min(losses) for _, losses in curves.values())
    seconds = {
        name: next(at for at, loss in zip(*curve, strict=True) if loss <= target)
        for name, curve in curves.items()
    }
    return {"loss": target, "seconds": seconds}


def _best_of_k(models: dict[str, Any], data: Episodes, samples: int, most_k: int) -> dict[str, Any]:
    results: dict[str, Any] = {"k": metrics.powers_up_to(most_k), "psnr": {}}
    for name, model in models.items():
        alone = name == "deterministic"
        scored = metrics.best_of_k(model, data, samples, 1 if alone else most_k, "uniform", 0)
        results["psnr"][name] = scored["psnr"]["een"] * (len(results["k"]) if alone else 1)
    results["psnr"]["copy_last"] = scored["psnr"]["copy_last"][:1] * len(results["k"])
    return results | {"samples": scored["samples"]}


def _loss_curve(points: list[dict[str, float]]) -> plots.Curve:
    """With the z that each method infers from the truth. The EEN's stage one has none."""
    losses = [x["conditional" if "conditional" in x else "deterministic"] for x in points]
    return [point["seconds"] for point in points], losses


@torch.no_grad()
def _sheet(een: WorldModel, baseline: WorldModel, data: Episodes) -> np.ndarray:
    """Of a test sample that the baseline finds harder than most. The draws of z are not picked."""
    rng = np.random.default_rng(0)

    def predicted(model: WorldModel, positions: np.ndarray, mode: str) -> Tensor:
        actions = real_batch(model, data, positions).actions
        latent = draw_latent(model, mode, len(positions), rng)
        return model.step(real_state(model, data, positions), actions, latent).frames.cpu()

    positions = evenly_spaced(data.positions("test", een.predicted), SHEET_CHOICES)
    truths = data.future(positions, een.predicted).frames
    means = predicted(baseline, positions, "zero")
    chosen = metrics.psnr(means, truths).mean(1).argsort()[int(SHEET_RANK * len(positions))]
    given, true = data.past(positions[[chosen]], een.history).frames[0], truths[chosen]
    mean = means[chosen].numpy()
    residual = (128 + true.astype(np.int16) - mean).clip(0, 255).astype(np.uint8)
    rows = {"truth": true, "deterministic": mean, "residual": residual}
    drawn = predicted(een, positions[[chosen] * GENERATIONS], "uniform").numpy()
    rows |= {f"EEN, draw {number} of z": frames for number, frames in enumerate(drawn, 1)}
    size = data.recipe.scaled_size(max(SHEET_SIDE // max(data.recipe.picture_size), 1))

    def strip(caption: str, frames: np.ndarray) -> np.ndarray:
        cells = [pictures.resized(picture, size) for picture in pictures.to_rgb(frames)]
        return pictures.captioned(pictures.joined(cells, 1), caption)

    strips = [strip("given", given), *(strip(*row) for row in rows.items())]
    columns = 4 if een.predicted == 1 else 2
    return pictures.tiled(strips, columns)
