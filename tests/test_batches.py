"""The batched dream against Gymnasium's own batch of single dreams."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence

from eendream import InputError
from eendream.envs.sb3 import DreamVecEnv


def pair(env_id, mode, **options):
    theirs = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    return [gym.make_vec(env_id, 3, **x, **options) for x in ({"autoreset_mode": mode}, theirs)]


@pytest.mark.parametrize("limit", [-1, 2])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_steps_and_a_partial_reset_give_the_same(mode, limit):
    def play(envs):
        yield envs.reset(seed=0)
        yield envs.step(np.array([0, 1, 2]))
        yield envs.reset(options={"reset_mask": np.array([True, False, False])})
        yield from (envs.step(np.array([2, 1, 0])) for _ in range(3))

    for ours, theirs in zip(
        *map(play, pair("CraneDream-v0", mode, max_episode_steps=limit)), strict=True
    ):
        assert data_equivalence(ours[1:-1], theirs[1:-1])
        assert np.abs(ours[0].astype(int) - theirs[0]).max() <= 1
        infos = ours[-1], theirs[-1]
        for one, other in infos, [info.get("final_info", {}) for info in infos]:
            masks = [
                {x: m.tolist() for x, m in y.items() if x[0] == "_" and m.any()}
                for y in (one, other)
            ]
            assert masks[0] == masks[1]


def test_with_a_list_of_seeds_each_dream_follows_its_own():
    ours, theirs = pair("EENDream-Breakout-v0", "SameStep", max_episode_steps=6)
    assert np.array_equal(ours.reset(seed=[4, 9, 4])[0], theirs.reset(seed=[4, 9, 4])[0])
    for _ in range(10):
        assert np.array_equal(ours.step(np.ones(3, int))[0], theirs.step(np.ones(3, int))[0])


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": [1, 2]},
        {"options": {"reset_mask": np.array([0, 2, 1])}},
        {"options": {"reset_mask": np.array([True])}},
        {"options": {"start": [0, 0, 0]}},
    ],
)
def test_a_wrong_reset_is_refused(arguments):
    envs = gym.make_vec("CraneDream-v0", 3)
    envs.reset(seed=0)
    with pytest.raises(InputError):
        envs.reset(**arguments)


class Elsewhere(torch.Tensor):
    """Like a tensor on a GPU, it goes to numpy only by way of the CPU."""

    def __array__(self, *_, **__):
        raise TypeError("not on the CPU")

    def cpu(self):
        return self.as_subclass(torch.Tensor)


def test_tensors_of_another_device_are_taken_everywhere():
    envs = gym.make_vec("CraneDream-v0", 2, tensors=True)
    envs.reset(seed=0)
    moved = envs.step(torch.tensor([0, 1]).as_subclass(Elsewhere))[0].as_subclass(Elsewhere)
    mask = torch.tensor([True, False]).as_subclass(Elsewhere)
    frames, _ = envs.reset(options={"reset_mask": mask, "observations": [moved[1]]})
    assert (frames[0].float() - frames[1]).abs().mean() < 0.5


def test_the_adapter_takes_only_what_its_learners_can_use():
    assert DreamVecEnv("CraneDream-v0", 2, autoreset_mode="SameStep").reset().shape[0] == 2
    with pytest.raises(InputError, match="needs arrays"):
        DreamVecEnv("CraneDream-v0", 2, tensors=True)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_a_batch_that_cannot_fit_is_refused():
    code = (
        "import resource, gymnasium as gym; resource.setrlimit(resource.RLIMIT_AS, (2**33,) * 2)\n"
    )
    code += "gym.make_vec('eendream:EENDream-FlappyBird-v0', 16_384)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "InputError: 16,384 of these dreams need about 8.4 GiB" in done.stderr
