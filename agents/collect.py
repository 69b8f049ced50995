"""Recording an agent's play as episodes."""

from pathlib import Path
from typing import Any

import numpy as np

from eendream.agents.agent import Agent, AgentLike, act_in, agent_name, load_agent, usual_agent
from eendream.agents.defaults import defaults_for
from eendream.agents.human import HumanAgent
from eendream.agents.user_policy import UserPolicy
from eendream.envs.make import Arguments, EnvLike, find_source, make_twin
from eendream.envs.sources import Source
from eendream.episodes import Episodes
from eendream.errors import require_range, require_seed
from eendream.progress import progress
from eendream.shards import EpisodeWriter, write_episodes

MOST_STEPS = 100_000_000
MOST_WORKERS, STEPS_A_WORKER = 8, 10_000  # an agent is far quicker on a batch
# Each episode draws one of these chances a step to break off from its agent. Calm episodes
# reach the late game; wild ones show misses, idling and actions that the agent avoids.
EXPLORATION_CHANCES = (0.0, 0.01, 0.03, 0.15)
LONGEST_HOLD = 500
LAZY_STARTS = 0.35  # the share of episodes that begin with a hold, of any length up to that
NARROW_STARTS, FEW_ACTIONS = 0.2, 3  # likewise with random play among a few discrete actions


class Worker:
    """One environment and its running episode. Now and then it holds a random action a while."""

    first: np.ndarray
    steps: list[tuple[Any, np.ndarray, float, bool]]
    chance: float
    held_steps: int  # steps that are left of it

    def __init__(self, source: Source, explores: bool, rng: np.random.Generator) -> None:
        self.env = make_twin(source, defaults_for(source.recipe).episode_steps)
        self.recipe, self.explores, self.rng = source.recipe, explores, rng
        self._begin(seed=int(rng.integers(2**31)))

    def step(self, action: Any, writer: EpisodeWriter) -> None:
        if self.held_steps == 0 and self.rng.random() < self.chance:
            self._hold(min(self.rng.zipf(1.75), LONGEST_HOLD))
        if self.held_steps > 0:
            action, self.held_steps = self.rng.choice(self.held), self.held_steps - 1
        action = self.recipe.checked_actions(action)
        self.observation, reward, terminated, truncated, _ = self.env.step(action)
        frame = self.recipe.newest_frame(self.observation)
        self.steps.append((action, frame, float(reward), terminated))
        if terminated or truncated:
            self.write(writer)
            self._begin()

    def write(self, writer: EpisodeWriter) -> None:
        steps, self.steps = self.steps, []
        if steps:
            writer.begin(self.first)
        for step in steps:
            writer.add(*step)

    def _begin(self, seed: int | None = None) -> None:
        self.observation, _ = self.env.reset(seed=seed)
        self.first = self.recipe.newest_frame(self.observation)
        self.steps = []
        self.chance, self.held_steps = self.explores * self.rng.choice(EXPLORATION_CHANCES), 0
        # Doing nothing is the first cheat that an agent tries, so the dream must know its price.
        luck = self.rng.random() if self.explores else 1
        if luck < LAZY_STARTS + NARROW_STARTS * (not self.recipe.continuous):
            count = 1 if luck < LAZY_STARTS else FEW_ACTIONS
            self._hold(int(LONGEST_HOLD ** self.rng.random()), count)

    def _hold(self, steps: int, count: int = 1) -> None:
        self.held, self.held_steps = self.recipe.random_actions(self.rng, count), steps
        if self.recipe.bounds is not None:  # a lazy policy holds a bound, or the middle
            low, high = np.transpose(self.recipe.bounds)
            plain = low + (high - low) * self.rng.integers(3, size=len(low)) / 2
            self.held = np.where(self.rng.random(len(low)) < 0.5, plain, self.held)


def record(
    source: EnvLike,
    out: str | Path,
    steps: int | None = None,
    agent: AgentLike = None,
    seed: int = 0,
    *,
    explore: bool = True,
    env_kwargs: Arguments = None,
    **framing: Any,
) -> Episodes:
    """What is None is the source's own choice. It prints what it took.

    With `explore`, a held random action now and then interrupts the agent.
    """
    found = find_source(source, env_kwargs, **framing)
    usual = defaults_for(found.recipe)
    name = usual.player if agent is None else agent_name(agent)
    player = load_agent(usual_agent(found.recipe) if agent is None else agent, found.recipe)
    steps, settings = usual.steps if steps is None else steps, {"agent": name}
    origins = collect(found, player, Path(out), steps, seed, settings, explore)
    mixed = explore and usual.explores and name not in ("random", "human")
    origins["actions"] = f"the agent {name}" + ", and now and then at random" * mixed
    print((data := Episodes(out)).summary(origins))
    return data


def collect(
    source: Source,
    agent: Agent,
    out: Path,
    steps: int,
    seed: int,
    settings: dict[str, Any],
    explore: bool = True,
) -> dict[str, str]:
    """Record until `out` holds `steps` steps, and return the `origins` of its summary.

    `settings` says who played, for a resume.
    """
    require_range("steps", steps, 1, MOST_STEPS)
    require_seed(seed)
    with make_twin(source) as env:  # a missing simulator should leave no folder behind
        origins = env.get_wrapper_attr("origins")()
    with write_episodes(out, source.recipe, settings | {"seed": seed}) as writer:
        left = steps - writer.steps
        if left <= 0:
            return origins
        rng = np.random.default_rng([seed, writer.steps])  # a resumed run plays new games
        person = isinstance(agent, HumanAgent)
        alone = person or source.single or isinstance(agent, UserPolicy)  # which may have a memory
        count = 1 if alone else np.clip(left // STEPS_A_WORKER, 1, MOST_WORKERS)
        explore = explore and defaults_for(source.recipe).explores and not person
        workers = [Worker(source, explore, rng) for _ in range(count)]
        try:
            with progress(desc="collect", total=steps, initial=writer.steps, mininterval=1) as bar:
                while left > 0:
                    seen = np.stack([worker.observation for worker in workers])
                    first = np.array([not worker.steps for worker in workers])
                    actions = act_in(agent, [x.env for x in workers], seen, rng, first)
                    for worker, action in zip(workers[:left], actions, strict=False):
                        worker.step(action, writer)
                    bar.update(min(left, len(workers)))
                    left -= len(workers)
        finally:
            for worker in workers:
                worker.write(writer)
                worker.env.close()
    return origins
