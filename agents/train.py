"""Training an agent in a dream or a real environment, within a budget and resumably."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger

from eendream import EEN_HORIZON, checkpoint, storage
from eendream.agents.agent import PolicyAgent, read_policy, write_policy
from eendream.agents.evaluate import mean_return
from eendream.agents.learners import (
    LEARNING_RATE,
    Algorithm,
    Batch,
    make_batch,
    make_learner,
)
from eendream.budget import Budget
from eendream.curves import Curves
from eendream.envs.make import find_spec, has_twin, is_dream, make_twin, recipe_of
from eendream.errors import InputError, require_range, require_seed
from eendream.plots import plot_curves

REPORTS = 10  # in one budget
REAL_SHARE = 0.03  # real steps that a report takes for each step of training


class NoRewards(InputError):
    """The dream has none."""


class CurveFormat(KVWriter):
    """Passes what Stable-Baselines3 logs on to our curves."""

    def __init__(self, folder: Path) -> None:
        self.curves = Curves(folder)

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        self.curves.add(step, **key_values)


class Supervisor(BaseCallback):
    """Keeps the budget, saves the run, and plots its returns beside those in the real `twin`.

    The twin only shows an agent that exploits its dream. It neither trains nor picks anything.
    """

    def __init__(
        self,
        out: Path,
        budget: Budget,
        envs: Batch,
        name: str,
        twin: gym.Env | None,
        curves: dict[str, list[float]],
    ) -> None:
        super().__init__()
        self.out, self.budget, self.envs = out, budget, envs
        self.name, self.twin, self.curves = name, twin, curves
        self.period = int(REPORTS * budget.fraction)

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
            agent = PolicyAgent(recipe_of(self.twin), self.model.policy)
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
        policy = self.model.policy
        write_policy(self.out, policy, self.budget)
        # Last, so that a run that it calls finished has its weights.
        checkpoint.save(self.out, policy, policy.optimizer, self.budget, self.curves)


def train_agent(
    env_id: str,
    out: str | Path,
    budget: Budget,
    *,
    model: str | Path | None = None,
    algorithm: Algorithm | None = None,
    rate: float = LEARNING_RATE,
    discount: float | None = None,
    start_from: str | Path | None = None,
    compare: bool = True,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    """With `compare`, an agent in a dream is also tried in that dream's real twin, for the plot."""
    require_seed(seed)
    require_range("rate", rate, 0, 1)
    require_range("discount", discount or 0, 0, 1)
    out = Path(out)
    spec, envs = find_spec(env_id), make_batch(env_id, model, device, discount)
    recipe = envs.recipe
    algorithm = algorithm or ("ppo" if is_dream(spec) else "a2c")
    learner = make_learner(algorithm, envs, budget, rate, seed, device)
    if start_from is not None:
        learner.policy.load_state_dict(read_policy(start_from, recipe).state_dict())
    twin = None
    if compare and is_dream(spec) and has_twin(recipe):
        with suppress(InputError):  # a dream needs no simulator, so its twin's may be missing
            twin = make_twin(recipe, spec.max_episode_steps or EEN_HORIZON)
    settings: dict[str, Any] = {"algorithm": algorithm.upper(), "env_id": spec.id, "seed": seed}
    settings |= {"model": storage.digest(model, "model")}
    settings |= {"start_from": storage.digest(start_from, "agent")}
    storage.require_resumable(out, "agent", settings)
    if is_dream(spec) and not envs.get_attr("dreams", 0)[0].model.rewarding:
        raise NoRewards(
            f"{model or env_id} never gives a reward, so there is nothing to learn. "
            "Train its model on data that has some."
        )
    with storage.claim(out, "agent", settings):
        curves = checkpoint.restore(out, learner.policy, learner.policy.optimizer, budget) or {}
        if budget.spent:
            return
        config = {"recipe": asdict(recipe), "command": command}
        storage.write_config(out, "agent", config | {"settings": settings})
        checkpoint.save(out, learner.policy, learner.policy.optimizer, budget, curves)
        learner.num_timesteps = budget.steps_done
        learner.set_random_seed((seed + budget.steps_done) % 2**31)  # a resumed run plays anew
        learner.set_logger(Logger(None, [CurveFormat(out)]))
        name = "dream" if is_dream(spec) else "real"
        supervisor = Supervisor(out, budget, envs, name, twin, curves)
        with budget.spending(algorithm.upper()):
            learner.learn(10**12, supervisor, reset_num_timesteps=False)
            supervisor.report()
            supervisor.save()
    if len(envs.outcomes) < 2:
        print("Every step had the same reward, so the agent has had nothing to learn from.")
