"""Learning from few real steps: collect, train the model, train the agent in it, and again."""

import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eendream import storage
from eendream.agents.agent import load_agent
from eendream.agents.callback import plot_returns
from eendream.agents.collect import MOST_STEPS, collect
from eendream.agents.learners import KEPT_NOISE
from eendream.agents.rank import rank_agents
from eendream.agents.train import NoRewards, train_agent
from eendream.budget import Budget
from eendream.een.presets import Preset, find_preset, preset_for
from eendream.een.train import fit_statistics, train_een
from eendream.envs.make import Arguments, EnvLike, find_source
from eendream.envs.sources import Source
from eendream.episodes import Episodes
from eendream.errors import require_range, require_seed
from eendream.models import load_model
from eendream.training.run_folder import CHECKPOINT

PICTURE_MODEL_SHARE, VECTOR_MODEL_SHARE = 2 / 3, 1 / 2  # of the minutes
USUAL_STEPS, FEWEST_STEPS, USUAL_ROUNDS = 2000, 250, 20  # real steps a round; the most rounds
DREAMED_PICTURES, DREAMED_VECTORS = 96, 1024  # for each update, to much the same shares
TRIAL_EPISODES, FINALISTS = 16, 4
VECTOR_DISCOUNT = 0.997  # at 0.99, a gait that is a little quicker is worth a fall

Summary = dict[str, Any]


def train_loop(
    env: EnvLike,
    out: str | Path,
    real_steps: int,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    rounds: int | None = None,
    env_kwargs: Arguments = None,
    preset: Preset | str | None = None,
    discount: float | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
    **framing: Any,
) -> None:
    """`out` becomes an agent's folder. Each stage has its own folder there, and resumes.

    Only `collect` touches the real source, so `out/data` holds every real step. `minutes` are for
    all of it: by default 60 for 100,000 real steps, and in proportion. With `steps` of the model's
    training in their place, a run repeats exactly.
    """
    require_seed(seed)
    minutes = 60 * real_steps / 100_000 if minutes is None else minutes
    rounds = min(max(real_steps // USUAL_STEPS, 1), USUAL_ROUNDS) if rounds is None else rounds
    require_range("rounds", rounds, 1, 100)
    require_range("real-steps", real_steps, FEWEST_STEPS * (rounds + 1), MOST_STEPS)
    require_range("minutes", minutes, 0.01 * rounds, 1_000_000)
    if steps is not None:
        require_range("steps", steps, rounds + 1, 10**9)
    source, out = find_source(env, env_kwargs, **framing), Path(out).expanduser()
    plan: dict[str, Any] = {"real_steps": real_steps, "minutes": minutes, "steps": steps}
    plan |= {"rounds": rounds, "discount": discount, "seed": seed}
    if source.recipe.vector and discount is None:
        plan["discount"] = VECTOR_DISCOUNT
    chosen = preset if isinstance(preset, Preset) else find_preset(preset, source.recipe)
    settings = plan | {"env_id": source.env_id, "preset": asdict(chosen)}
    config = {"recipe": asdict(source.recipe), "network": "foveal"}
    with storage.claim(out, "agent", settings):
        storage.write_config(out, "agent", config | {"command": command, "settings": settings})
        Loop(source, out, preset, {"device": device, "command": command}, **plan).run()


@dataclass
class Loop:
    """The first round starts from nothing, so it has twice the real steps and time of another."""

    source: Source
    out: Path
    preset: Preset | str | None
    options: dict[str, Any]  # for both kinds of training
    real_steps: int
    minutes: float
    steps: int | None
    rounds: int
    discount: float | None
    seed: int

    def run(self) -> None:
        done: list[Summary] = []
        for number in range(1, self.rounds + 1):
            path, started = self.out / f"round-{number}" / "summary.json", time.monotonic()
            if not path.exists():
                summary = self._round(number, *(budgets := self._budgets(done)))
                if number == self.rounds:
                    self._choose([*done, summary])
                summary["seconds"] = time.monotonic() - started
                summary["training_seconds"] = sum(x.seconds_done for x in budgets)
                storage.write_json(path, summary)
                for checkpoint in self.out.glob(f"round-{number - 1}/*/{CHECKPOINT}"):
                    checkpoint.unlink()
            done.append(storage.read_json(path))
            # An agent's real return shows only in the next round, as it collects.
            curves = {"steps": [x["real_steps"] for x in done]}
            curves["dream"] = [x.get("dream_return") for x in done]
            curves["real"] = [*(x["collected_return"] for x in done[1:]), None]
            plot_returns(self.out, "real steps", curves)

    def _budgets(self, done: list[Summary]) -> list[Budget]:
        """The next round's, for the model and for the agent."""
        share = (1 if done else 2) / (self.rounds + 1)
        if self.steps is not None:
            dreamed = DREAMED_VECTORS if self.source.recipe.vector else DREAMED_PICTURES
            return [Budget(steps=round(share * self.steps) * x) for x in (1, dreamed)]
        seconds = 60 * self.minutes * share
        if done:  # collecting and judging take time too, and choosing the agent does at the end
            other = done[-1]["seconds"] - done[-1]["training_seconds"]
            left = 60 * self.minutes - sum(x["seconds"] for x in done) - FINALISTS * other
            seconds = max(left / (self.rounds - len(done)) - other, seconds / 4)
        models = VECTOR_MODEL_SHARE if self.source.recipe.vector else PICTURE_MODEL_SHARE
        return [Budget(max(x * seconds / 60, 0.001)) for x in (models, 1 - models)]

    def _round(self, number: int, model_budget: Budget, agent_budget: Budget) -> Summary:
        folder, before = (self.out / f"round-{x}" for x in (number, number - 1))
        old_model, recipe = before / "model", self.source.recipe
        agent: Any = load_agent(before / "agent", recipe) if (before / "agent").exists() else None
        if agent and recipe.continuous:  # it explores with the noise that it was trained with
            agent.policy.log_std.data -= math.log(KEPT_NOISE)
        data, summary = self._collect(number, agent)
        options: dict[str, Any] = self.options | {"seed": (self.seed + number) % 2**31}
        preset = self.preset
        if not isinstance(preset, Preset):
            preset = preset_for(data, preset, newest_first=True)
        earlier: dict[str, Any] = {}
        if number > 1:  # the data moves on as the agent gets better, so the model's scales must too
            start = fit_statistics(load_model(old_model, fast=False), data)
            earlier = {"start_from": start, "follows": old_model}
        train_een(data, folder / "model", preset, model_budget, **earlier, **options)

        options |= {"model": folder / "model", "data": data, "discount": self.discount}
        # Pessimism would keep it from trying what is new. The next round mends what was wrong.
        options |= {"start_from": agent, "compare": False, "pessimistic": False}
        try:
            train_agent("EENDream-v0", folder / "agent", agent_budget, **options)
        except NoRewards:
            if number == self.rounds:
                raise
            print("No reward has come yet, so the next round plays at random too.")
            return summary
        self._keep(number)
        return summary | {"dream_return": self._dreamed(number, number, TRIAL_EPISODES)}

    def _collect(self, number: int, agent: Any) -> tuple[Episodes, Summary]:
        earlier, total = (self.real_steps * x // (self.rounds + 1) for x in (number, number + 1))
        print(f"Round {number} of {self.rounds}: up to {total:,} real steps")
        player, folder = agent or load_agent("random", self.source.recipe), self.out / "data"
        collect(self.source, player, folder, total, self.seed, {"agent": "loop"}, agent is None)
        rows = (data := Episodes(folder)).rows
        new = rows[np.cumsum(~rows["first"]) > earlier * (number > 1)]
        mean = float(new["reward"].sum() / (1 + np.count_nonzero(new["first"])))
        return data, {"real_steps": data.step_count, "collected_return": mean}

    def _choose(self, done: list[Summary]) -> None:
        """A round can make an agent worse. So the last dream picks among the newest agent and
        those that collected the highest returns."""
        ranks = np.argsort([-x["collected_return"] for x in done[1:]], kind="stable") + 1
        trained = [x for x in (self.rounds, *ranks) if "dream_return" in done[x - 1]]
        best = max(
            trained[:FINALISTS], key=lambda x: self._dreamed(x, self.rounds, 2 * TRIAL_EPISODES)
        )
        self._keep(best)
        print(f"The agent of round {best} does best in the last dream: {self.out} holds it.")

    def _keep(self, number: int) -> None:
        weights = storage.read_tensors(self.out / f"round-{number}" / "agent" / storage.WEIGHTS)
        storage.write_tensors(self.out / storage.WEIGHTS, *weights)

    def _dreamed(self, player: int, dream: int, episodes: int) -> float:
        """The mean return of one round's agent in one round's dream."""
        agent, model = self.out / f"round-{player}" / "agent", self.out / f"round-{dream}" / "model"
        return rank_agents([agent], episodes=episodes, model=model)[0]["mean"]
