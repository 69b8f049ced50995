"""What happens around a learner's steps: its budget, its saves and its plot."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter

from eendream import storage
from eendream.agents.agent import PolicyAgent
from eendream.agents.evaluate import mean_return
from eendream.agents.learners import TrainingEnvs
from eendream.agents.network import loaded, new_policy, policy_for
from eendream.evaluation.plots import plot_curves
from eendream.training.logger import Logger
from eendream.training.run_folder import RunFolder

REPORTS, PLOT_SECONDS = 10, 10  # in one budget; the least between two plots
TRIAL_SHARE, MOST_TRIAL_STEPS = 0.03, 3000  # of a report, for each step of training; in all


class CurveFormat(KVWriter):
    """Passes what Stable-Baselines3 logs on to our curves."""

    def __init__(self, folder: Path) -> None:
        self.curves = Logger(folder)

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        self.curves.add(step, **key_values)


class Callback(BaseCallback):
    """It plots the returns in the `trials` environments, or with none those of training itself.

    Trials only show an agent that exploits its dream. They neither train nor pick anything.
    """

    def __init__(
        self, folder: RunFolder, envs: TrainingEnvs, name: str, trials: dict[str, gym.Env]
    ) -> None:
        super().__init__()
        self.folder, self.out, self.budget = folder, folder.path, folder.budget
        self.envs, self.name, self.trials, self.curves = envs, name, trials, folder.notes
        self.period, self.plotted = int(REPORTS * self.budget.fraction), 0.0

    def _on_step(self) -> bool:
        self.budget.advance(self.envs.num_envs)
        return self.budget.running

    def _on_rollout_start(self) -> None:
        if self.envs.episode_returns:
            self.budget.show(episode_return=float(np.mean(self.envs.episode_returns)))
            self.logger.record("return/training", np.mean(self.envs.episode_returns))
        self._report()
        if self.budget.save_due():
            self.folder.save(self.envs.weights_of(self.model.policy))

    def _on_training_end(self) -> None:
        self._report()
        self.folder.save(self.envs.weights_of(self.model.policy))
        if self.curves:
            plot_returns(self.out, "training steps", self.curves)

    def _report(self) -> None:
        period, steps = int(REPORTS * self.budget.fraction), self.budget.steps_done
        if not self.envs.episode_returns or (period == self.period and not self.budget.spent):
            return
        self.period, recipe = period, self.envs.recipe
        policy = new_policy(recipe, *policy_for(recipe, self.envs.network))
        agent = PolicyAgent(recipe, loaded(policy, self.envs.weights_of(self.model.policy)))
        figures = {"steps": steps, self.name: float(np.mean(self.envs.episode_returns))}
        length = min(TRIAL_SHARE * (steps - self.curves.get("steps", [0])[-1]), MOST_TRIAL_STEPS)
        for name, env in self.trials.items():
            figures[name] = mean_return(agent, env, round(length), seed=period)
        for name, value in figures.items():
            self.curves.setdefault(name, []).append(value)
            self.logger.record(f"return/{name}", value)
        if self.budget.running and self.budget.seconds_done > self.plotted + PLOT_SECONDS:
            self.plotted = self.budget.seconds_done
            plot_returns(self.out, "training steps", self.curves)


def plot_returns(folder: Path, label: str, curves: dict[str, list[Any]]) -> None:
    """Each of the `curves` against their "steps"."""
    storage.write_json(folder / "returns.json", curves)
    returns = {x: (curves["steps"], ys) for x, ys in curves.items() if x != "steps"}
    plot_curves(folder / "returns.png", (label, "mean return of an episode"), returns)
