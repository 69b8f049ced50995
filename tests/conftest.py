import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import SEED, TINY_CONV, TINY_TILED, write_fork

from eendream.budget import Budget
from eendream.een.train import train_een
from eendream.episodes import Episodes
from eendream.tools import cli

os.environ["SDL_VIDEODRIVER"] = "dummy"
# Two test processes share two cores. Tests of forks and threads run with two, in processes apart.
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def fork(tmp_path_factory):
    return write_fork(tmp_path_factory.mktemp("fork"), np.random.default_rng(0))


def trained(data, folder, preset, steps):
    train_een(data, folder, preset, Budget(steps=steps), seed=SEED, device="cpu")
    return folder


@pytest.fixture(scope="session")
def tiled(fork, tmp_path_factory):
    return trained(fork, tmp_path_factory.mktemp("tiled"), TINY_TILED, 900)


@pytest.fixture(scope="session", params=["frozen", "joint"])
def conv(request, fork, tmp_path_factory):
    preset = replace(TINY_CONV, model=replace(TINY_CONV.model, joint=request.param == "joint"))
    return trained(fork, tmp_path_factory.mktemp("conv"), preset, 500)


@pytest.fixture(scope="session")
def breakout_data(tmp_path_factory):
    """Games that the shipped model never trained on."""
    folder = tmp_path_factory.mktemp("breakout")
    assert cli.main(["collect", "--steps", "5000", "--seed", "77", "--out", str(folder)]) == 0
    return Episodes(folder)


@pytest.fixture(scope="session")
def original_crane():
    if "EENDREAM_CRANE_DATA" not in os.environ:
        pytest.skip("set EENDREAM_CRANE_DATA to the folder of the assignment's data")
    return Path(os.environ["EENDREAM_CRANE_DATA"])


@pytest.fixture
def run(capsys):
    """Runs a command that must work, and returns what it printed."""

    def call(*arguments):
        assert cli.main([str(argument) for argument in arguments]) == 0
        return capsys.readouterr().out

    return call


@pytest.fixture
def refusal(capsys):
    """Runs a command that must fail, and returns its one message."""

    def call(*arguments):
        capsys.readouterr()
        assert cli.main([str(argument) for argument in arguments]) == 1
        (message,) = capsys.readouterr().err.rpartition("\r")[2].splitlines()  # after any bar
        return message

    return call
