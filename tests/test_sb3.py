"""Dreams under Stable-Baselines3, and the batch's other modes."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from toys import MIDDLE

from eendream import InputError
from eendream.envs.sb3 import DreamVecEnv

DREAM = "eendream:EENDream-Breakout-v0"


def test_ppo_learns_from_the_id_alone():
    learner = PPO("CnnPolicy", DREAM, n_steps=16, batch_size=16, n_epochs=1, device="cpu")
    before = learner.policy.action_net.weight.clone()
    assert not torch.equal(learner.learn(16).policy.action_net.weight, before)


def test_the_adapter_resets_in_the_same_step_and_tells_ends_from_the_horizon(tiled):
    envs = DreamVecEnv("EENDream-v0", 2, model=tiled, max_episode_steps=2)
    start = envs.reset()
    stacks, rewards, dones, infos = envs.step(np.array([1, 0]))
    assert dones.tolist() == [True, False] and np.array_equal(stacks[0], start[0])
    assert not np.array_equal(infos[0]["terminal_observation"][-1:], MIDDLE)
    assert infos[0]["episode"] == {"r": rewards[0], "l": 1}
    assert not infos[0]["TimeLimit.truncated"] and "terminal_observation" not in infos[1]
    _, _, dones, infos = envs.step(np.array([0, 0]))
    assert dones.tolist() == [x["TimeLimit.truncated"] for x in infos] == [False, True]


def test_a_learner_bootstraps_at_the_horizon():
    envs = DreamVecEnv(DREAM, 2, max_episode_steps=3)
    learner = PPO("CnnPolicy", envs, learning_rate=0, n_steps=3, batch_size=6, gamma=0.5)
    with torch.no_grad():
        learner.policy.value_net.weight[:], learner.policy.value_net.bias[:] = 0, 8
    assert learner.learn(6).rollout_buffer.rewards.tolist() == [[0, 0], [0, 0], [4, 4]]
    assert evaluate_policy(learner, envs, 2) == (0, 0)


def test_the_adapter_repeats_under_a_seed():
    def play(envs):
        envs.seed(4)
        envs.reset()
        return [envs.step(np.ones(3, int)) for _ in range(5)][-1][0]

    assert np.array_equal(play(DreamVecEnv(DREAM, 3)), play(DreamVecEnv(DREAM, 3)))
    with pytest.raises(InputError, match="no dream"):
        DreamVecEnv("Crane-v0")


@pytest.mark.parametrize("env_id", [DREAM, "CraneDream-v0"])
def test_tensors_hold_what_arrays_do(env_id):
    arrays, tensors = gym.make_vec(env_id, 3), gym.make_vec(env_id, 3, tensors=True)
    assert np.array_equal(arrays.reset(seed=0)[0], tensors.reset(seed=0)[0].numpy())
    for _ in range(3):
        results = tensors.step(torch.ones(3, dtype=torch.int64))[:4]
        for array, tensor in zip(arrays.step(np.ones(3, int)), results, strict=False):
            assert np.array_equal(array, tensor.numpy())
        results[0].zero_()  # it is the caller's own


def test_without_autoreset_only_the_mask_resets(tiled):
    envs = gym.make_vec("EENDream-v0", 2, model=tiled, autoreset_mode="Disabled")
    start, _ = envs.reset(seed=0)
    ended = envs.step(np.array([1, 1]))[0]
    stacks, _ = envs.reset(options={"reset_mask": np.array([True, False])})
    assert np.array_equal(stacks[0], start[0]) and np.array_equal(stacks[1], ended[1])
    assert np.array_equal(envs.reset(options={"reset_mask": np.zeros(2, bool)})[0], stacks)
