"""What the vector model takes from its data."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import eendream
from eendream import Budget, Recipe
from eendream.een.vector.config import pooling
from eendream.models.rollouts import follow

PLANT = Recipe("plant", "none", (1,), 1, ("PUSH",), bounds=((-1, 1),))


def untrained(folder, pole, episodes, steps, top=np.inf):
    """A model of x' = pole * x + push, which a sensor shows up to `top`."""
    rng = np.random.default_rng(0)
    with eendream.write_episodes(folder / "data", PLANT) as writer:
        for _ in range(episodes):
            writer.begin(place := np.zeros(1))
            for push in rng.uniform(-1, 1, (steps, 1)):
                place = np.minimum(pole * place + push, top)
                writer.add(push, place, 0.0, False)
    preset = eendream.preset_for(folder / "data", rate=1e-8)
    eendream.train_een(folder / "data", folder / "model", preset, Budget(steps=1))
    return eendream.load_model(folder / "model"), eendream.Episodes(folder / "data")


def dreamed(model, data, steps):
    positions = data.positions("test", steps)
    frames = torch.cat([x.frames for x in follow(model, data, positions, steps, "zero", None)], 1)
    return frames.numpy(), data.future(positions, steps).frames


@given(st.integers(1, 64), st.integers(0, 64))
def test_each_step_is_in_one_group_and_older_groups_are_no_shorter_than_the_newest(lags, more):
    groups = pooling(lags + more, lags)
    assert ((groups > 0).sum(0) == 1).all() and np.allclose(np.square(groups).sum(1), 1)
    assert np.count_nonzero(groups[0]) >= np.count_nonzero(groups[-1]) and groups[-1, -1] > 0


def test_a_linear_plant_is_known_before_any_training(tmp_path):
    frames, true = dreamed(*untrained(tmp_path, 0.8, 4, 500), 20)
    assert frames == pytest.approx(true, abs=0.01)


def test_an_unstable_linear_model_is_left_out(tmp_path):
    model, _ = untrained(tmp_path, 1.3, 100, 10)
    assert not model.linear.any()


def test_a_dream_keeps_to_the_end_of_a_sensors_range(tmp_path):
    model, data = untrained(tmp_path, 0.9, 4, 500, top=1.0)
    assert dreamed(model, data, 20)[0].max() == 1
    assert (
        model.saturation[0].item() < data.extent[0].item() - 100
    )  # its lowest value came only once
