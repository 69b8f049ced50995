"""Training an agent in a dream or a real environment, within a budget and resumably."""

import json
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.logger import Logger as SB3Logger

from eendream import storage
from eendream.agents.agent import (
    AgentLike,
    PolicyAgent,
    agent_name,
    agent_recipe,
    imported,
    load_agent,
)
from eendream.agents.callback import MOST_TRIAL_STEPS, Callback, CurveFormat
from eendream.agents.defaults import defaults_for
from eendream.agents.learners import Algorithm, TrainingEnvs, make_envs, make_learner
from eendream.agents.network import Network
from eendream.agents.warm_up import warm_up
from eendream.budget import Budget
from eendream.een.whole_game import knows_lives
from eendream.envs.make import (
    Arguments,
    EnvLike,
    find_source,
    find_spec,
    has_twin,
    is_dream,
    make_twin,
    short_horizon,
)
from eendream.episodes import Data, Episodes, favouring_newest, open_data
from eendream.errors import InputError, require_range, require_seed
from eendream.models.stored import ModelLike, model_digest, model_name
from eendream.models.wrappers import Pessimistic, StepFunction
from eendream.recipe import ATARI
from eendream.training.run_folder import RunFolder

DATA_HORIZONS = 50, 250  # the limits on the steps of a dream that starts anywhere in the data
# Once glibc has freed a block of this size, it keeps smaller ones for reuse. Or else each update
# gets its memory anew from the system, which takes a third of its time.
LARGE_BLOCK = 30 * 2**20


class NoRewards(InputError):
    """The dream has none."""


def train_agent(
    env_id: EnvLike,
    out: str | Path,
    budget: Budget,
    *,
    model: ModelLike | None = None,
    data: Data | None = None,
    env_kwargs: Arguments = None,
    algorithm: Algorithm | None = None,
    rate: float | None = None,
    discount: float | None = None,
    learner_kwargs: Arguments = None,
    start_from: AgentLike = None,
    reward_fn: StepFunction | str = None,
    terminated_fn: StepFunction | str = None,
    pessimistic: bool = True,
    compare: bool = True,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
    **framing: Any,
) -> None:
    """`env_id` may also be an environment, or a factory, which gives 16 side by side.

    `learner_kwargs` go to Stable-Baselines3. With `compare`, an agent in a dream is also tried in
    that dream's real twin, for the plot. A `pessimistic` one gains nothing beyond the data.
    With `data`, dreams start anywhere in it and are short. `framing` is as for `record`.
    """
    require_seed(seed)
    require_range("rate", rate or 0, 0, 1)
    require_range("discount", discount or 0, 0, 1)
    options: dict[str, Any] = (env_kwargs or {}) | ({} if model is None else {"model": model})
    given: dict[str, Any] = {"reward_fn": reward_fn, "terminated_fn": terminated_fn}
    task, dream = {x: imported(given[x]) for x in given if given[x]}, is_dream(env_id)
    data = None if data is None else open_data(data)
    if (task or data) and not dream:
        raise InputError("data, reward_fn and terminated_fn are for dreams.")
    like = find_source(env_id, env_kwargs, **framing).recipe if any(framing.values()) else None
    network = _network(start_from, dream)
    envs = make_envs(
        env_id, options | task | _starts(data, discount), device, discount, network, like
    )
    out, recipe = Path(out).expanduser(), envs.recipe
    algorithm = algorithm or ("ppo" if dream else "a2c")
    learner = make_learner(algorithm, envs, budget, rate, seed, device, learner_kwargs)
    if start_from is None or recipe.vector:  # a vector's scales follow the newest data
        warm_up(learner.policy, envs, budget, seed)
    name = find_spec(env_id).id if isinstance(env_id, str) and "-v" in env_id else recipe.source
    settings: dict[str, Any] = {"algorithm": algorithm.upper(), "env_id": name, "seed": seed}
    settings["model"] = model_digest(model)
    settings["start_from"] = _inherit(learner.policy, start_from, envs)
    given["data"] = data and data.describe()
    given |= {"env_kwargs": env_kwargs, "learner_kwargs": learner_kwargs, "discount": discount}
    settings |= json.loads(json.dumps({x: given[x] for x in given if given[x]}, default=agent_name))
    storage.require_resumable(out, "agent", settings)
    trials, judge = dict[str, gym.Env](), None
    if dream:
        dreams = envs.get_attr("dreams", 0)[0]
        horizon = envs.get_attr("max_episode_steps", 0)[0] if data is None else None
        horizon, whole = horizon or short_horizon(str(env_id)), {}
        # A dream's lives also start late in a game, where they are worth more than the twin's.
        games = knows_lives(dreams.model) and not {"data", "latent"} & set(options)
        if recipe.preprocessing == ATARI and (games or options.get("whole_game")):
            horizon, whole = MOST_TRIAL_STEPS, {"whole_game": True}
        if not dreams.model.rewarding:
            raise NoRewards(
                f"{env_id if model is None else model_name(model)} never gives a reward, so there "
                "is nothing to learn. Train its model on data that has some."
            )
        if compare:
            own: dict[str, Any] = {"max_episode_steps": horizon, "device": device, "flat": True}
            own = options | task | own | whole
            trials["dream"] = gym.make(str(env_id), **own)
        if compare and not task and has_twin(recipe):
            with suppress(InputError):  # a dream needs no simulator, so its twin's may be missing
                trials["real"] = make_twin(recipe, horizon, **whole)
        if pessimistic:
            dreams.model = judge = Pessimistic(dreams.model, envs.discount)
    folder = RunFolder(out, learner.policy, learner.policy.optimizer, budget, {})
    config = {"recipe": asdict(recipe), "network": network, "command": command}
    with folder.open("agent", config | {"settings": settings}):
        if budget.spent:
            return
        learner.num_timesteps = budget.steps_done
        learner.set_random_seed((seed + budget.steps_done) % 2**31)  # a resumed run plays anew
        learner.set_logger(SB3Logger(None, [CurveFormat(out)]))
        callback = Callback(folder, envs, "dream" if dream else "real", trials)
        np.empty(LARGE_BLOCK, np.uint8)
        with budget.spending(algorithm.upper()), closing(envs):
            learner.learn(10**12, callback, reset_num_timesteps=False)
    if judge and judge.steps:
        print(f"{judge.steps_beyond / judge.steps:.1%} of the agent's steps lay beyond the data.")
    if len(envs.outcomes) < 2:
        print("Every step had the same reward, so the agent has had nothing to learn from.")


def _starts(data: Episodes | None, discount: float | None) -> dict[str, Any]:
    if data is None:
        return {}
    starts = favouring_newest(data.positions("train"))  # that is where a loop's agent is now
    discount = defaults_for(data.recipe).discount if discount is None else discount
    horizon = int(np.clip(1 / max(1 - discount, 1e-3), *DATA_HORIZONS))  # as far as the agent cares
    return {"data": data, "starts": starts, "max_episode_steps": horizon}


def _network(start: AgentLike, dream: bool) -> Network:
    if isinstance(start, str | Path) and agent_recipe(start) is not None:
        return storage.read_config(storage.find(start, "agent"), "agent")["network"]
    usual: Network = "foveal" if dream else "large"
    return getattr(getattr(start, "policy", None), "network", usual)


def _inherit(policy: Any, start: AgentLike, envs: TrainingEnvs) -> str | None:
    """Take over a trained agent's weights, and return what tells them apart."""
    if start is None:
        return None
    old = load_agent(start, envs.recipe)
    if not (isinstance(old, PolicyAgent) and type(old.policy) is type(policy)):
        raise InputError(
            f"Training can start only from an agent that it made, not {agent_name(start)}."
        )
    envs.adopt(policy, old.policy)
    return storage.digest(start, "agent") if isinstance(start, str | Path) else agent_name(start)
