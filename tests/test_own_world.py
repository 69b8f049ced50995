"""Environments that eendream knows nothing about."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from toys import SEED, TINY_VECTOR

from eendream import InputError, storage
from eendream.agents.agent import load_agent
from eendream.agents.clone import train_clone
from eendream.agents.collect import record
from eendream.budget import Budget
from eendream.een.presets import preset_for
from eendream.een.train import train_een
from eendream.envs.make import find_source, make_twin
from eendream.episodes import Episodes
from eendream.models import load_model
from eendream.models.wrappers import Pessimistic
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.shards import write_episodes


class Echo(gym.Env):
    """Shows the top of its observation space, and tells the action that it got."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.high, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.observation_space.high, 0.0, False, False, {"got": np.array(action).tolist()}


@pytest.mark.parametrize(
    "seen, actions, frame_shape, action, got",
    [
        (
            spaces.Box(0, 255, (30, 50, 3), np.uint8),
            spaces.Discrete(3, start=-1),
            (3, 30, 50),
            0,
            -1,
        ),
        (spaces.Box(0, 1, (3, 30, 50)), spaces.MultiDiscrete([2, 3]), (3, 30, 50), 5, [1, 2]),
        (spaces.Box(0, 9, (10, 10), np.int64), spaces.MultiBinary(2), (1, 10, 10), 2, [1, 0]),
        (
            spaces.Box(-1, 1, (100, 400, 4)),
            spaces.Box(0, 2, (2, 1)),
            (3, 42, 168),
            [1, 7],
            [[1], [2]],
        ),
    ],
)
def test_any_picture_and_any_action(seen, actions, frame_shape, action, got, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Echo-v0", lambda: Echo(seen, actions))
    monkeypatch.setitem(gym.registry, "Echo-v0", spec)
    recipe = find_source("Echo-v0").recipe
    env = make_twin(recipe)
    assert recipe.frame_shape == frame_shape and (env.reset(seed=0)[0] == 255).all()
    assert env.step(action)[4]["got"] == got


@pytest.mark.parametrize(
    "source, options, shape",
    [
        ("ALE/Pong-v5", "", (4, 84, 84)),
        ("Pendulum-v1", "", (3,)),
        ("Pendulum-v1", "--pixels --grey --frame-size 30x18", (4, 18, 30)),
        ("FrozenLake-v1", "--frame-size 24x24", (12, 24, 24)),
    ],
)
def test_from_an_id_to_an_agent_in_it(source, options, shape, tmp_path, run):
    data, model, agent = (tmp_path / name for name in ("data", "model", "agent"))
    steps = {"ALE/Pong-v5": 1300, "Pendulum-v1": 450}.get(source, 60)
    run("collect", source, "--steps", steps, "--out", data, *options.split())
    run("train", "een", data, "--out", model, "--steps", 2, "--batch", 4)
    dream, real = (gym.make(x, model=model) for x in ("EENDream-v0", "EENReal-v0"))
    assert (
        dream.observation_space == real.observation_space and real.observation_space.shape == shape
    )
    assert dream.action_space == real.action_space == gym.make(source).action_space
    if source == "Pendulum-v1":  # Pong's games are long, and the lake has paid nothing yet
        run("train", "agent", "EENDream-v0", "--model", model, "--out", agent, "--steps", 64)
        run("evaluate", "agent", agent, source, "--episodes", 1, "--json", tmp_path / "a.json")
        assert json.loads((tmp_path / "a.json").read_text())["steps"] > 0


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """A point goes where it is pushed. On the right it also jumps by 2 or -2. It pays its place."""
    folder, rng = tmp_path_factory.mktemp("walk"), np.random.default_rng(0)
    recipe = Recipe("walk", "none", (1,), 1, ("PUSH",), bounds=((-1.0, 1.0),))
    with write_episodes(folder, recipe, {}) as writer:
        for place, push in zip(
            rng.uniform(-5, 5, (2000, 1)), rng.uniform(-1, 1, (2000, 1)), strict=True
        ):
            writer.begin(place)
            after = place + push + (place > 0) * rng.choice([-2, 2])
            writer.add(push, after, after[0], after[0] > 4)
    return Episodes(folder)


def test_a_vector_dream_has_chance_only_where_the_world_has(walk, tmp_path):
    train_een(walk, tmp_path, TINY_VECTOR, Budget(steps=700), seed=SEED)
    envs, pushes = gym.make_vec("EENDream-v0", 200, model=tmp_path), np.full((200, 1), 0.5)
    envs.reset(seed=0, options={"observations": np.float32([[-3]])})
    assert (np.abs(envs.step(pushes)[0] + 2.5) < 0.4).mean() > 0.95
    envs.reset(seed=0, options={"observations": np.float32([[3]])})
    places, rewards, ends, *_ = envs.step(pushes)
    low, high = np.abs(places[:, 0] - 1.5) < 0.4, np.abs(places[:, 0] - 5.5) < 0.4
    assert min(low.mean(), high.mean()) > 0.25 and (low | high).mean() > 0.9
    assert np.abs(rewards - places[:, 0]).mean() < 0.2 and ends[high].all() and not ends[low].any()


def test_a_pessimistic_dream_ends_far_from_its_data(tmp_path, run):
    run("collect", "CartPole-v1", "--steps", 2000, "--out", tmp_path / "data")
    train_een(
        Episodes(tmp_path / "data"), tmp_path / "model", TINY_VECTOR, Budget(steps=300), seed=SEED
    )
    env = gym.make("EENDream-v0", model=Pessimistic(load_model(tmp_path / "model"), 0.99))
    for place, ends in (0, False), (2.4, True), (-2.4, True):
        env.reset(options={"observations": np.float32([[place, 0, 0, 0]])})
        observation, reward, ended, *_ = env.step(1)
        assert (reward, ended) == (not ends, ends)
        assert ends or observation == pytest.approx([0, 0.195, 0, -0.293], abs=0.01)


def test_a_clone_takes_the_recorded_actions(tmp_path):
    recipe, rng = Recipe("sign", "none", (1,), 1, ("LOW", "HIGH")), np.random.default_rng(0)
    with write_episodes(tmp_path / "data", recipe, {}) as writer:
        for place in rng.uniform(99, 101, (200, 1)):
            writer.begin(place)
            writer.add(place[0] > 100, 200 - place, 0.0, True)
    train_clone(Episodes(tmp_path / "data"), tmp_path / "agent", Budget(steps=100), seed=SEED)
    logits = load_agent(tmp_path / "agent", recipe).logits(np.float32([[99.6], [100.4]]))
    assert logits.argmax(1).tolist() == [0, 1]


def test_the_defaults_follow_the_data(walk, breakout_data, tmp_path):
    rng, presets = np.random.default_rng(0), {}
    for actions in NO_ACTIONS, ("A", "B"):
        recipe = Recipe("noise", "none", (3, 60, 60), 4, actions)
        with write_episodes(tmp_path / actions[0], recipe, {}) as writer:
            writer.begin(rng.integers(256, size=recipe.frame_shape))
            writer.add(0, rng.integers(256, size=recipe.frame_shape), 0.0, False)
        presets[actions[0]] = preset_for(Episodes(tmp_path / actions[0]))
    assert (preset_for(walk).model.backbone, presets["NONE"].model.backbone) == ("vector", "conv")
    assert (preset_for(breakout_data).batch, presets["A"].batch) == (56, 8)


class Dawn(gym.Env):
    """Its picture gets 10 brighter a step, on a `scale` of its own. It notes its actions."""

    def __init__(self, shape=(16, 16), scale=1, boxed=False):
        self.observation_space = spaces.Box(0, 255, shape)
        self.action_space = spaces.Box(-1, 1, (1,), np.int32)
        self.scale, self.boxed = scale, boxed

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        self.time += 1
        picture = np.full(self.observation_space.shape, 10 * self.time * self.scale, np.float32)
        reward = action if self.boxed else float(action[0])
        return picture, reward, self.time == 20, False, {}


def recorded(factory, folder, **framing):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(gym.registry, "Dawn", gym.envs.registration.EnvSpec("Dawn", factory))
        return record("Dawn", folder, 20, **framing)


@pytest.mark.parametrize("shape, depth", [((16, 16), 4), ((16, 16), 3), ((16, 16, 3), 4)])
def test_of_a_stack_the_newest_frame_is_recorded(shape, depth, tmp_path, capsys):
    data = recorded(lambda: gym.wrappers.FrameStackObservation(Dawn(shape), depth), tmp_path)
    assert data.frames(np.array([6]))[0, :, 0, 0].tolist() == [60] * (*shape, 1)[2]
    assert "21, from its observations, as the newest of each stack" in capsys.readouterr().out


def test_pixels_that_do_not_fit_their_space_are_refused_until_told(tmp_path):
    with pytest.raises(InputError, match="though their space says 0 to 255"):
        recorded(lambda: Dawn(scale=1 / 255), tmp_path)
    data = recorded(lambda: Dawn(scale=1 / 255), tmp_path, pixel_range=(0, 1))
    assert (data.frames(np.array([6])) == 60).all()


@pytest.mark.parametrize("boxed", [False, True])
def test_whole_actions_are_stored_as_they_were_taken(boxed, tmp_path):
    steps = recorded(lambda: Dawn(boxed=boxed), tmp_path).rows[1:]
    assert steps["action"].ravel().tolist() == steps["reward"].tolist()
    assert set(steps["reward"]) == {-1, 0, 1}


@pytest.mark.parametrize("method, result", [("reset", np.zeros((16, 16))), ("step", (0, 0, 0, {}))])
def test_a_slip_in_the_api_is_named(method, result, tmp_path, monkeypatch):
    monkeypatch.setattr(Dawn, method, lambda *_, **__: result)
    with pytest.raises(InputError, match=rf"The {method}\(\) of .* must return"):
        recorded(Dawn, tmp_path)


def test_other_names_of_an_environment():
    assert find_source("CartPole").recipe.source == "CartPole-v1"
    assert find_source("BreakoutNoFrameskip-v4") == find_source("breakout")


def test_a_model_that_starts_from_another_knows_the_new_range(walk, tmp_path):
    with write_episodes(tmp_path / "far", walk.recipe, {}) as writer:
        for place in np.linspace(40, 50, 11)[:, None]:
            writer.begin(place)
            writer.add([0.0], place, 1.0, False)
    train_een(walk, tmp_path / "old", TINY_VECTOR, Budget(steps=1))
    options = {"budget": Budget(steps=1), "start_from": tmp_path / "old"}
    train_een(Episodes(tmp_path / "far"), tmp_path / "new", TINY_VECTOR, **options)
    old, new = (gym.make("EENDream-v0", model=tmp_path / name) for name in ("old", "new"))
    for env in old, new:
        env.reset(options={"observations": np.float32([[45]])})
    assert new.step([0.0])[4]["uncertainty"] < 1 < old.step([0.0])[4]["uncertainty"]


def test_an_agent_in_a_real_environment_takes_a_frame_size(tmp_path, run):
    framing = "--frame-size", "40x30", "--grey"
    run("train", "agent", "CartPole-v1", *framing, "--steps", 32, "--out", tmp_path)
    assert storage.read_recipe(tmp_path, "agent").frame_shape == (1, 30, 40)
