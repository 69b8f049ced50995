"""Training an agent in a dream or a real environment, within a budget and resumably."""

import json
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter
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
from eendream.agents.evaluate import mean_return
from eendream.agents.learners import (
    LEARNING_RATE,
    SMALL_RATE,
    Algorithm,
    TrainingEnvs,
    make_envs,
    make_learner,
)
from eendream.agents.network import stored_weights
from eendream.budget import Budget
from eendream.envs.make import (
    Arguments,
    EnvLike,
    find_spec,
    has_twin,
    is_dream,
    make_twin,
    short_horizon,
)
from eendream.errors import InputError, require_range, require_seed
from eendream.evaluation.plots import plot_curves
from eendream.models.stored import ModelLike, model_digest, model_name
from eendream.models.wrappers import Pessimistic, StepFunction
from eendream.recipe import Recipe
from eendream.training.logger import Logger
from eendream.training.run_folder import RunFolder

REPORTS = 10  # in one budget
REAL_SHARE = 0.03  # real steps that a report takes for each step of training


class NoRewards(InputError):
    """The dream has none."""


class CurveFormat(KVWriter):
    """Passes what Stable-Baselines3 logs on to our curves."""

    def __init__(self, folder: Path) -> None:
        self.curves = Logger(folder)

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        self.curves.add(step, **key_values)


class Callback(BaseCallback):
    """Keeps the budget, saves the run, and plots its returns beside those in the real `twin`.

    The twin only shows an agent that exploits its dream. It neither trains nor picks anything.
    """

    def __init__(
        self, folder: RunFolder, envs: TrainingEnvs, name: str, twin: gym.Env | None
    ) -> None:
        super().__init__()
        self.folder, self.out, self.budget = folder, folder.path, folder.budget
        self.envs, self.name, self.twin, self.curves = envs, name, twin, folder.notes
        self.period = int(REPORTS * self.budget.fraction)

    def _on_step(self) -> bool:
        self.budget.advance(self.envs.num_envs)
        return self.budget.running

    def _on_rollout_start(self) -> None:
        if self.envs.episode_returns:
            self.budget.show(episode_return=float(np.mean(self.envs.episode_returns)))
            self.logger.record(f"return/{self.name}", np.mean(self.envs.episode_returns))
        self.report()
        if self.budget.save_due():
            self.save()

    def report(self) -> None:
        period, steps = int(REPORTS * self.budget.fraction), self.budget.steps_done
        if not self.envs.episode_returns or (period == self.period and not self.budget.spent):
            return
        self.period = period
        figures = {"steps": steps, self.name: float(np.mean(self.envs.episode_returns))}
        if self.twin is not None:
            agent = PolicyAgent(self.envs.recipe, self.model.policy)
            since = steps - self.curves.get("steps", [0])[-1]
            figures["real"] = mean_return(agent, self.twin, round(REAL_SHARE * since), seed=period)
            self.logger.record("return/real", figures["real"])
        for name, value in figures.items():
            self.curves.setdefault(name, []).append(value)
        storage.write_json(self.out / "returns.json", self.curves)
        returns = {x: (self.curves["steps"], ys) for x, ys in self.curves.items() if x != "steps"}
        labels = "training steps", "mean return of an episode"
        plot_curves(self.out / "returns.png", labels, returns)

    def save(self) -> None:
        self.folder.save(stored_weights(self.model.policy))


def train_agent(
    env_id: EnvLike,
    out: str | Path,
    budget: Budget,
    *,
    model: ModelLike | None = None,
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
) -> None:
    """`env_id` may also be an environment, or a factory, which gives 16 side by side.

    `learner_kwargs` go to Stable-Baselines3. With `compare`, an agent in a dream is also tried in
    that dream's real twin, for the plot. A `pessimistic` one gains nothing beyond the data.
    """
    require_seed(seed)
    require_range("rate", rate or 0, 0, 1)
    require_range("discount", discount or 0, 0, 1)
    options = (env_kwargs or {}) | ({} if model is None else {"model": model})
    given: dict[str, Any] = {"reward_fn": reward_fn, "terminated_fn": terminated_fn}
    task, dream = {x: imported(given[x]) for x in given if given[x]}, is_dream(env_id)
    if task and not dream:
        raise InputError("reward_fn and terminated_fn are for dreams.")
    small = dream if start_from is None else _is_small(start_from)
    envs = make_envs(env_id, options | task, device, discount, small)
    rate = (SMALL_RATE if envs.small else LEARNING_RATE) if rate is None else rate
    out, recipe = Path(out).expanduser(), envs.recipe
    algorithm = algorithm or ("ppo" if dream else "a2c")
    learner = make_learner(algorithm, envs, budget, rate, seed, device, learner_kwargs)
    name = find_spec(env_id).id if isinstance(env_id, str) and "-v" in env_id else recipe.source
    settings: dict[str, Any] = {"algorithm": algorithm.upper(), "env_id": name, "seed": seed}
    settings["model"] = model_digest(model)
    settings["start_from"] = _inherit(learner.policy, start_from, recipe)
    given |= {"env_kwargs": env_kwargs, "learner_kwargs": learner_kwargs, "discount": discount}
    settings |= json.loads(json.dumps({x: given[x] for x in given if given[x]}, default=agent_name))
    storage.require_resumable(out, "agent", settings)
    if dream and not envs.get_attr("dreams", 0)[0].model.rewarding:
        raise NoRewards(
            f"{env_id if model is None else model_name(model)} never gives a reward, so there is "
            "nothing to learn. Train its model on data that has some."
        )
    twin = judge = None
    if dream and pessimistic:
        dreams = envs.get_attr("dreams", 0)[0]
        dreams.model = judge = Pessimistic(dreams.model, envs.discount)
    if compare and dream and not task and has_twin(recipe):
        with suppress(InputError):  # a dream needs no simulator, so its twin's may be missing
            twin = make_twin(recipe, short_horizon(str(env_id)))
    folder = RunFolder(out, learner.policy, learner.policy.optimizer, budget, {})
    config = {"recipe": asdict(recipe), "small": envs.small, "command": command}
    with folder.open("agent", config | {"settings": settings}):
        if budget.spent:
            return
        learner.num_timesteps = budget.steps_done
        learner.set_random_seed((seed + budget.steps_done) % 2**31)  # a resumed run plays anew
        learner.set_logger(SB3Logger(None, [CurveFormat(out)]))
        callback = Callback(folder, envs, "dream" if dream else "real", twin)
        with budget.spending(algorithm.upper()), closing(envs):
            learner.learn(10**12, callback, reset_num_timesteps=False)
            callback.report()
            callback.save()
    if judge and judge.steps:
        print(f"{judge.steps_beyond / judge.steps:.1%} of the agent's steps lay beyond the data.")
    if len(envs.outcomes) < 2:
        print("Every step had the same reward, so the agent has had nothing to learn from.")


def _is_small(agent: AgentLike) -> bool:
    if not isinstance(agent, str | Path) or agent_recipe(agent) is None:
        return getattr(getattr(agent, "policy", None), "small", False)
    return storage.read_config(storage.find(agent, "agent"), "agent").get("small", False)


def _inherit(policy: Any, start: AgentLike, recipe: Recipe) -> str | None:
    """Take over a trained agent's weights, and return what tells them apart."""
    if start is None:
        return None
    old = load_agent(start, recipe)
    if not (isinstance(old, PolicyAgent) and type(old.policy) is type(policy)):
        raise InputError(
            f"Training can start only from an agent that it made, not {agent_name(start)}."
        )
    policy.load_state_dict(old.policy.state_dict())
    return storage.digest(start, "agent") if isinstance(start, str | Path) else agent_name(start)
