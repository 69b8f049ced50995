"""The GPU path. It is skipped on machines without one."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import LEFT, RIGHT, TINY_TILED

from eendream.budget import Budget
from eendream.een.train import train_een
from eendream.models import load_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("env_id", ["EENDream-Breakout-v0", "CraneDream-v0", "CraneDream-Reach-v0"])
def test_a_dream_on_the_gpu_is_the_one_on_the_cpu(env_id):
    here = gym.make_vec(env_id, 16, max_episode_steps=5)
    there = gym.make_vec(env_id, 16, max_episode_steps=5, device="cuda", tensors=True)
    for envs in here, there:
        envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(4, size=(8, 16)):
        frames, rewards, *_ = there.step(torch.tensor(actions, device="cuda"))
        assert frames.is_cuda and rewards.is_cuda
        assert np.abs(frames.cpu().numpy().astype(int) - here.step(actions)[0]).mean() < 0.1
    there.reset(options={"state": here.unwrapped.snapshot()})
    there.reset(options={"observations": here.reset()[0][:1]})


def test_a_model_learned_on_the_gpu_resumes_and_runs_on_the_cpu(fork, tmp_path):
    for steps in 100, 400:
        train_een(fork, tmp_path, TINY_TILED, Budget(60, steps), device="cuda")
    assert load_model(tmp_path).latents.is_cpu
    envs = gym.make_vec("EENDream-v0", 50, model=tmp_path)
    envs.reset(seed=0, options={"start": 0})
    frames = envs.step(np.ones(50, int))[0][:, -1:].astype(int)
    assert all(np.abs(frames - outcome).max((1, 2, 3)).min() < 50 for outcome in (LEFT, RIGHT))


def test_an_agent_trains_in_a_dream_on_the_gpu(run, tmp_path):
    options = "--out", tmp_path, "--steps", 4200, "--device", "cuda"
    run("train", "agent", "CraneDream-Reach-v0", *options)
    assert "reached" in run("evaluate", "agent", tmp_path, "Crane-Reach-v0", "--episodes", 1)
