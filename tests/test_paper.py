"""The paper's baselines and figures."""

import json
from dataclasses import replace

import pytest
import torch
from PIL import Image
from toys import FORK, SEED, TINY_CONV

from eendream.budget import Budget
from eendream.een.conv.baselines import GAN
from eendream.een.conv.model import ConvEEN
from eendream.een.presets import find_preset
from eendream.een.train import train_een
from eendream.envs.sources import SOURCES
from eendream.evaluation import metrics
from eendream.evaluation.paper import time_to_loss
from eendream.models import load_model
from eendream.models.rollouts import real_batch, real_state


@pytest.mark.parametrize(
    "source, shape, context, predicted, latents, loss",
    [
        ("breakout", (1, 84, 84), 4, 4, 2, "l2"),
        ("seaquest", (1, 84, 84), 4, 4, 8, "l2"),
        ("flapping", (3, 128, 72), 4, 4, 8, "l2"),
        ("poke", (3, 240, 240), 1, 1, 8, "l1"),
        ("driving", (3, 72, 160), 4, 4, 32, "l2"),
    ],
)
def test_each_domain_has_the_papers_sizes(source, shape, context, predicted, latents, loss):
    recipe = SOURCES[source].recipe
    name = {"breakout": "paper", "flapping": "paper-flappybird"}.get(source, f"paper-{source}")
    model = find_preset(name, recipe).model
    assert (recipe.frame_shape, recipe.context) == (shape, context)
    assert (model.predicted, model.latent_size, model.loss) == (predicted, latents, loss)
    methods = "een", "deterministic", "gan", "alternating"
    assert [find_preset(name, recipe, method=x).model.features for x in methods] == [
        64,
        128,
        128,
        64,
    ]


@pytest.mark.parametrize("method, low, high", [("deterministic", 0, 0), ("alternating", 3, 60)])
def test_only_a_baseline_with_z_gains_from_more_draws(method, low, high, fork, tmp_path):
    preset = replace(TINY_CONV, model=replace(TINY_CONV.model, method=method))
    train_een(fork, tmp_path, preset, Budget(steps=200), seed=SEED)
    curves = metrics.best_of_k(load_model(tmp_path), fork, 64, 16, "uniform", 0)["psnr"]
    assert low <= curves["een"][-1] - curves["een"][0] <= high


def test_the_gan_predicts_better_than_copying(fork, tmp_path):
    preset = replace(TINY_CONV, model=replace(TINY_CONV.model, method="gan"))
    train_een(fork, tmp_path, preset, Budget(steps=200), seed=SEED)
    curves = metrics.best_of_k(load_model(tmp_path), fork, 64, 16, "uniform", 0)["psnr"]
    assert curves["een"][0] > curves["copy_last"][0] + 1


def test_a_painter_learns_both_places_that_a_block_can_go(fork, tmp_path):
    preset = replace(TINY_CONV, model=replace(TINY_CONV.model, background=True))
    train_een(fork, tmp_path, preset, Budget(steps=200), seed=SEED)
    curves = metrics.best_of_k(load_model(tmp_path), fork, 64, 16, "uniform", 0)["psnr"]
    assert curves["een"][-1] > max(curves["een"][0], curves["deterministic"][0]) + 3


def test_each_player_of_the_gan_learns_from_its_own_loss(fork):
    model, positions = GAN(FORK, TINY_CONV.model, (0.0, 3.0)), fork.positions("train")[:8]
    model.latents = torch.zeros(1, 2)
    for loss, player in (
        ("conditional", "f"),
        ("generator", "f"),
        ("discriminator", "discriminator"),
    ):
        model.zero_grad()
        output = model.loss(
            real_state(model, fork, positions), real_batch(model, fork, positions), True
        )
        output.losses[loss].backward()
        assert {x.split(".")[0] for x, y in model.named_parameters() if y.grad is not None} == {
            player
        }


@pytest.mark.parametrize(
    "fraction, training, loss", [(0, True, 0.2**2 / 2), (0.9, True, 0.2), (0, False, 0.2)]
)
def test_l1_hardens_from_l2_in_training_alone(fraction, training, loss):
    model = ConvEEN(FORK, replace(TINY_CONV.model, loss="l1"), (0.0,)).train(training)
    model.set_progress(fraction)
    pixels = torch.zeros(1, 1, *FORK.frame_shape)
    assert model.error(pixels, pixels.byte() + 51).item() == pytest.approx(loss)


def test_the_shipped_model_gains_half_a_decibel_from_32_draws(breakout_data):
    model = load_model("breakout-paper")
    assert (model.history, model.predicted, model.latent_size) == (4, 4, 2)
    assert not model.config.actions
    curves = metrics.best_of_k(model, breakout_data, 48, 32, "uniform", 0)["psnr"]
    assert curves["een"][-1] > max(curves["een"][0], curves["deterministic"][0]) + 0.5


def test_time_to_the_loss_that_both_reach():
    curves = {"quick": ([1, 2, 3], [9, 4, 1]), "slow": ([5, 10, 15], [8, 5, 6])}
    assert time_to_loss(curves) == {"loss": 5, "seconds": {"quick": 2, "slow": 10}}


def test_one_command_trains_all_methods_and_draws_all_figures(breakout_data, tmp_path, run):
    sizes = "--steps 3 --features 2 --hidden 4 --batch 4 --k 3 --samples 4"
    run("reproduce", "breakout", "--data", breakout_data.folder, "--out", tmp_path, *sizes.split())
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["k"] == [1, 2, 3]
    assert list(results["psnr"]) == ["een", "deterministic", "gan", "alternating", "copy_last"]
    assert {budget["steps"] for budget in results["budgets"].values()} == {3}
    for name in "psnr", "sheet", "latents", "speed":
        assert len(Image.open(tmp_path / f"{name}.png").getcolors(10**6)) > 10
