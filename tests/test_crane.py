import signal

import gymnasium as gym
import numpy as np
import pytest
import torch
from PIL import Image
from toys import SEED

from eendream import storage
from eendream.crane.descent import Descent
from eendream.crane.kernel import build_kernel
from eendream.crane.results import drive
from eendream.crane.train import train_crane
from eendream.envs.real.crane import CENTRE, MOVES, picture_at
from eendream.episodes import Episodes
from eendream.evaluation import metrics
from eendream.models import load_model
from eendream.recipe import Recipe
from eendream.recordings.arff import read_frames
from eendream.shards import write_episodes

LEFT, RIGHT, UP, DOWN = range(4)
SPOT = Recipe("spot", "none", (3, 10, 12), 1, ("L", "R", "U", "D"), channels_last=True)


def spot(cell):
    rows, columns = np.mgrid[:10, :12]
    glow = np.exp(-((columns - 3 - cell[0]) ** 2 + (rows - 7 + cell[1]) ** 2) / 8)
    return (glow * np.array([250, 150, 50])[:, None, None]).astype(np.uint8)


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A spot on a grid of 6 x 5 cells, and its true cells."""
    folder, cells = tmp_path_factory.mktemp("spot"), [np.array([2, 2])]
    with write_episodes(folder, SPOT, {}) as writer:
        writer.begin(spot(cells[0]))
        for action in np.random.default_rng(0).integers(4, size=600):
            cells.append((cells[-1] + MOVES[action]).clip(0, (5, 4)))
            writer.add(action, spot(cells[-1]), 0.0, False)
    return Episodes(folder), np.array(cells)


@pytest.fixture(scope="module")
def original_frames(original_crane):
    return read_frames(original_crane / "observations.arff.xz", 64, 48)


def explained(states, cells):
    inputs = np.c_[states, np.ones(len(states))]
    return 1 - np.linalg.lstsq(inputs, cells)[1] / len(cells) / cells.var(0)


def test_the_real_crane_moves_the_right_way_and_stops_at_the_edges():
    env = gym.make("Crane-v0")
    assert env.reset()[1]["cell"].tolist() == [12, 10]
    places = []
    for action, cell in (LEFT, [0, 10]), (UP, [0, 20]), (RIGHT, [24, 20]), (DOWN, [24, 0]):
        picture, *_, info = [env.step(action) for _ in range(26)][-1]
        assert info["cell"].tolist() == cell
        places.append(np.argwhere(picture[..., 2] > picture[..., 0].astype(int) + 80).mean(0))
    assert places[0][1] < 20 < 44 < places[2][1] and places[1][0] < places[0][0] < places[3][0]


def test_the_ray_tracer_passes_for_the_original(original_crane, original_frames):
    cells = np.loadtxt(original_crane / "states.csv", int, delimiter=",", skiprows=1)[::25]
    ours = np.stack([picture_at(*cell, (48, 64)) for cell in cells]).transpose(0, 3, 1, 2)
    assert metrics.pooled_psnr(ours, original_frames[::25]) > 35


def test_the_kernel_reproduces_the_assignments_debug_trace(original_crane, original_frames):
    trace = np.loadtxt(original_crane / "debug_trace.csv", delimiter=",", skiprows=1)
    weights = []
    for rows, columns in (12, 4), (12, 12), (3, 12):
        weights.append(np.add.outer(0.007 * np.arange(rows), 0.003 * np.arange(columns)).ravel())
        weights.append(0.001 * np.arange(rows))
    pictures = original_frames.transpose(0, 2, 3, 1).reshape(1000, -1, 3)
    places = np.array([(p / 64, q / 48) for q in range(48) for p in range(64)])
    kernel, states, colour = build_kernel(2, 3, 1, exact=True), np.zeros((1000, 2)), np.zeros(3)
    for step, wanted in enumerate(trace):
        i, rate = step % 100, 0.1 * 0.75 ** (step // 100)
        sample = np.array([i]), np.array([i * 19 % 48 * 64 + i * 31 % 64])
        kernel(tuple(weights), states, pictures, places, *sample, rate, rate, colour)
        assert np.abs(np.r_[colour, states[i]] - wanted[5:]).max() < 1e-9


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_default_learns_the_hidden_grid_and_its_edges(walk, dimensions, tmp_path):
    data, cells = walk
    figures = train_crane(data, tmp_path, dimensions=dimensions, steps=400, seed=SEED)
    assert min(figures.values()) > 30
    model = load_model(tmp_path)
    assert explained(model.path.numpy(), cells).min() > 0.98
    corner = model.draw(drive(model, np.array([LEFT] * 9 + [UP] * 9))[-1:]).numpy()
    assert metrics.psnr(corner, spot((0, 4))) > 30
    tour = np.asarray(Image.open(tmp_path / "frame10.png")).transpose(2, 0, 1)
    assert metrics.psnr(tour, spot((0, 4))) > 30
    assert Image.open(tmp_path / "intrinsic.png").width > 100


def test_the_assignment_preset_learns(walk, tmp_path, run):
    command = (
        "train",
        "crane",
        walk[0].folder,
        "--out",
        tmp_path,
        "--preset",
        "assignment",
        "--seed",
        SEED,
    )
    run(*command, "--steps", 10)
    assert storage.read_tensors(tmp_path / storage.WEIGHTS)[1]["psnr"]["reconstruction"] > 28
    sizes = [tuple(layer.weight.shape) for layer in load_model(tmp_path).observation.layers]
    assert sizes == [(12, 4), (12, 12), (3, 12)]


def test_a_finished_run_goes_on_when_its_steps_are_raised(walk, tmp_path):
    first = train_crane(walk[0], tmp_path, steps=5)
    assert train_crane(walk[0], tmp_path, steps=5) == first
    assert train_crane(walk[0], tmp_path, steps=60)["reconstruction"] > first["reconstruction"]


def test_training_resumes_exactly_after_ctrl_c(walk, tmp_path, monkeypatch):
    train_crane(walk[0], tmp_path / "whole", steps=10)
    learn = Descent.learn

    def interrupted(self, step, fraction):
        if step == 4:
            signal.raise_signal(signal.SIGINT)
        return learn(self, step, fraction)

    monkeypatch.setattr(Descent, "learn", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_crane(walk[0], tmp_path / "broken", steps=10)
    train_crane(walk[0], tmp_path / "broken", steps=10)
    assert torch.equal(load_model(tmp_path / "whole").path, load_model(tmp_path / "broken").path)


@pytest.mark.parametrize("seed", range(3))
def test_the_shipped_dream_keeps_up_with_the_real_crane_for_1000_actions(seed):
    model, cell = load_model("crane"), np.array(CENTRE)
    actions = np.random.default_rng(seed).integers(4, size=1000)
    for action in actions:
        cell = (cell + MOVES[action]).clip(0, (24, 20))
    dreamed = model.draw(drive(model, actions)[-1:]).numpy()[0].transpose(1, 2, 0)
    assert metrics.pooled_psnr(dreamed, picture_at(*cell, (48, 64))) > 35


def test_the_shipped_dream_stops_at_every_edge():
    dream, real = gym.make("CraneDream-v0"), gym.make("Crane-v0")
    dream.reset()
    real.reset()
    for action in (LEFT, UP, RIGHT, DOWN, LEFT):
        for _ in range(28):
            assert metrics.pooled_psnr(dream.step(action)[0], real.step(action)[0]) > 33


def test_a_state_is_inferred_from_a_picture_between_cells():
    model = load_model("crane")
    state = model.path[:2].mean(0, keepdim=True) + 0.02
    found = model.start(model.draw(state)[:, None], torch.zeros(1, 1))["state"]
    assert torch.allclose(found, state, atol=0.01)


def test_a_large_rendering_is_the_same_picture_in_more_detail():
    env = gym.make("CraneDream-v0", render_mode="rgb_array", render_size=(192, 256))
    small, _ = env.reset()
    blocks = env.render().reshape(48, 4, 64, 4, 3)
    assert metrics.pooled_psnr(blocks.mean((1, 3)).astype(np.uint8), small) > 30
    assert np.ptp(blocks, axis=(1, 3)).max() > 50
