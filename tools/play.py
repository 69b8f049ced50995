"""eendream play"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from eendream.errors import InputError, require_seed
from eendream.recipe import NO_ACTIONS
from eendream.tools.cli import run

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


def main(arguments: list[str]) -> None:
    play(**vars(tyro.cli(Play, args=arguments, prog="eendream play")))


def play(model: Any, **settings: Any) -> None:
    """Open the viewer. `settings` are the fields of `Play`, and each may be the object it names."""
    from eendream.agents.agent import load_agent, usual_agent
    from eendream.models.stored import model_recipe
    from eendream.tools.viewer.session import Session

    options = Play(model=model, **settings)
    options.record = Path(options.record)
    require_seed(options.seed)
    if options.record.suffix.lower() not in (".gif", ".mp4"):
        raise InputError(f"Cannot record to {options.record}: its name must end in .mp4 or .gif.")
    video = model_recipe(options.model).actions == NO_ACTIONS and options.data is None
    latent = options.latent or ("action" if video or options.moves else "sampled")
    moves = MOVES if latent == "action" and options.moves is None else options.moves
    replay = {x: getattr(options, x) for x in ("data", "episode", "seed")}
    session = Session(model, latent=latent, moves=moves, script=options.actions, **replay)
    session.agent = load_agent(options.agent or usual_agent(session.recipe), session.recipe, model)
    session.agent_plays = options.agent is not None

    from eendream.tools.viewer.loop import Viewer  # late, so that `run` can hush pygame

    Viewer(session, options.record).run()


if __name__ == "__main__":
    raise SystemExit(run(main))
