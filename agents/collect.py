"""Recording an agent's play as episodes."""

from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from eendream.agents.agent import Agent, load_agent, usual_agent
from eendream.agents.human import HumanAgent
from eendream.envs.make import find_source, make_twin
from eendream.envs.sources import Source
from eendream.episodes import Episodes
from eendream.errors import require_range, require_seed
from eendream.shards import EpisodeWriter, write_episodes

MOST_STEPS = 100_000_000
MOST_SEATS, STEPS_A_SEAT = 8, 10_000  # an agent is far quicker on a batch
# Each episode draws one of these chances a step to break off from its agent. Calm episodes
# reach the late game; wild ones show misses, idling and actions that the agent avoids.
DETOUR_CHANCES = (0.0, 0.01, 0.03, 0.15)
LONGEST_DETOUR = 60


class Seat:
    """One environment and its running episode. Now and then it holds a random action a while."""

    first: np.ndarray
    steps: list[tuple[Any, np.ndarray, float, bool]]
    chance: float
    detour: int  # steps that are left of it

    def __init__(self, source: Source, explores: bool, rng: np.random.Generator) -> None:
        self.env = make_twin(source.recipe, source.episode_steps)
        self.recipe, self.explores, self.rng = source.recipe, explores, rng
        self._begin(seed=int(rng.integers(2**31)))

    def step(self, action: Any, writer: EpisodeWriter) -> None:
        if self.detour == 0 and self.rng.random() < self.chance:
            self.held = self.recipe.random_actions(self.rng)
            self.detour = min(self.rng.zipf(1.6), LONGEST_DETOUR)
        if self.detour > 0:
            action, self.detour = self.held, self.detour - 1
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
        self.chance, self.detour = self.explores * self.rng.choice(DETOUR_CHANCES), 0


def record(
    source: str,
    out: str | Path,
    steps: int | None = None,
    agent: str | None = None,
    seed: int = 0,
    **framing: Any,
) -> Episodes:
    """`collect` by names. What is None is the source's own choice. It prints what it took."""
    found = find_source(source, **framing)
    name, steps = agent or found.agent, found.steps if steps is None else steps
    player = load_agent(agent or usual_agent(found), found.recipe)
    origins = collect(found, player, Path(out), steps, seed, {"agent": name})
    print((data := Episodes(out)).summary(origins | {"actions": f"the agent {name}"}))
    return data


def collect(
    source: Source, agent: Agent, out: Path, steps: int, seed: int, settings: dict[str, Any]
) -> dict[str, str]:
    """Record until `out` holds `steps` steps, and return the `origins` of its summary.

    `settings` says who played, for a resume.
    """
    require_range("steps", steps, 1, MOST_STEPS)
    require_seed(seed)
    with make_twin(source.recipe) as env:  # a missing simulator should leave no folder behind
        origins = env.get_wrapper_attr("origins")()
    with write_episodes(out, source.recipe, settings | {"seed": seed}) as writer:
        left = steps - writer.steps
        if left <= 0:
            return origins
        rng = np.random.default_rng([seed, writer.steps])  # a resumed run plays new games
        person = isinstance(agent, HumanAgent)
        count = 1 if person else np.clip(left // STEPS_A_SEAT, 1, MOST_SEATS)
        seats = [Seat(source, source.detours and not person, rng) for _ in range(count)]
        try:
            with tqdm(desc="collect", total=steps, initial=writer.steps, mininterval=1) as bar:
                while left > 0:
                    seen = np.stack([seat.observation for seat in seats])
                    actions = agent.act(seen, rng, np.array([not seat.steps for seat in seats]))
                    for seat, action in zip(seats[:left], actions, strict=False):
                        seat.step(action, writer)
                    bar.update(min(left, len(seats)))
                    left -= len(seats)
        finally:
            for seat in seats:
                seat.write(writer)
                seat.env.close()
    return origins
