"""eendream play"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tyro

from eendream.agents.agent import load_agent, usual_agent
from eendream.envs.make import stored_recipe
from eendream.errors import InputError, require_seed
from eendream.recipe import NO_ACTIONS
from eendream.tools.cli import run
from eendream.tools.session import Session

MOVES = 5


@dataclass(kw_only=True)
class Play:
    """Drive a dream in a window. The keys are shown there."""

    model: tyro.conf.Positional[str]
    agent: str | None = None
    """Let this agent play. The A key switches between it and you."""
    actions: str = ""
    """Play these first: letters (aaccc), digits (00222) or names (left,up)."""
    data: Path | None = None
    """Replay a recorded episode, with its real frames beside the dream."""
    episode: int = 0
    latent: Literal["sampled", "uniform", "encoded", "zero", "action"] | None = None
    """By default sampled. With action, the default for a model of a video, your keys pick z."""
    moves: int | None = None
    """With action: how many moves to find among the latents, 5 by default."""
    record: Path = Path("recording.mp4")
    """Where the V key records to, as .mp4 or .gif. A name in use gets a number."""
    seed: int = 0


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Play, args=arguments, prog="eendream play")
    require_seed(options.seed)
    if options.record.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"Cannot record to {options.record}: its name must end in .mp4 or .gif.")
    video = stored_recipe(options.model, "model").actions == NO_ACTIONS and options.data is None
    latent = options.latent or ("action" if video or options.moves else "sampled")
    session = Session(
        options.model,
        latent=latent,
        moves=MOVES if latent == "action" and options.moves is None else options.moves,
        script=options.actions,
        data=options.data,
        episode=options.episode,
        seed=options.seed,
    )
    session.agent = load_agent(
        options.agent or usual_agent(session.source), session.recipe, options.model
    )
    session.agent_plays = options.agent is not None

    from eendream.tools.viewer import Viewer  # pygame greets on import, unless `run` has hushed it

    Viewer(session, options.record).run()


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
