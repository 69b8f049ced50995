"""Learning from few real steps: collect, train the model, train the agent in it, and again."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from eendream import storage
from eendream.agents.agent import load_agent
from eendream.agents.collect import MOST_STEPS, collect
from eendream.agents.train import NoRewards, train_agent
from eendream.budget import Budget
from eendream.een.presets import Preset, find_preset, preset_for
from eendream.een.train import train_een
from eendream.envs.make import Arguments, EnvLike, find_source
from eendream.episodes import Episodes
from eendream.errors import require_range, require_seed

MODEL_SHARE = 0.5  # of the minutes
AGENT_RATE = 2e-3  # higher than usual, since each round is short
FEWEST_STEPS = 500  # a round


def train_loop(
    env: EnvLike,
    out: str | Path,
    real_steps: int,
    *,
    minutes: float | None = None,
    rounds: int | None = None,
    env_kwargs: Arguments = None,
    preset: Preset | str | None = None,
    discount: float | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
    **framing: Any,
) -> None:
    """`out` becomes the newest agent's folder. Each stage has its own folder there, and resumes.

    Only `collect` touches the real source, so `out/data` holds every real step. `minutes` are
    those of all training: by default 60 for 100,000 real steps, and in proportion.
    """
    require_seed(seed)
    minutes = 60 * real_steps / 100_000 if minutes is None else minutes
    rounds = min(max(real_steps // 2000, 1), 4) if rounds is None else rounds
    require_range("rounds", rounds, 1, 100)
    require_range("real-steps", real_steps, FEWEST_STEPS * rounds, MOST_STEPS)
    require_range("minutes", minutes, 0.01 * rounds, 1_000_000)
    source, out = find_source(env, env_kwargs, **framing), Path(out).expanduser()
    settings: dict[str, Any] = {"env_id": source.env_id, "real_steps": real_steps}
    settings |= {"minutes": minutes, "rounds": rounds, "seed": seed}
    settings["preset"] = asdict(
        preset if isinstance(preset, Preset) else find_preset(preset, source.recipe)
    )
    config = {
        "recipe": asdict(source.recipe),
        "small": not source.recipe.vector,
        "command": command,
    }
    minutes, data = minutes / rounds, out / "data"
    with storage.claim(out, "agent", settings):
        storage.write_config(out, "agent", config | {"settings": settings})
        for number in range(1, rounds + 1):
            folder = out / f"round-{number}"
            if (folder / "summary.json").exists():
                continue
            before = (out / f"round-{number - 1}" / name for name in ("model", "agent"))
            model, agent = (x if x.exists() else None for x in before)
            steps = real_steps * number // rounds
            print(f"Round {number} of {rounds}: up to {steps:,} real steps")
            player = load_agent(agent or "random", source.recipe)
            collect(source, player, data, steps, seed, {"agent": "loop"})
            episodes = Episodes(data)
            options: dict[str, Any] = {"seed": seed, "device": device, "command": command}
            budget = Budget(MODEL_SHARE * minutes)
            sized = preset if isinstance(preset, Preset) else preset_for(episodes, preset)
            train_een(episodes, folder / "model", sized, budget, start_from=model, **options)
            try:
                options |= {"model": folder / "model", "start_from": agent, "compare": False}
                options |= {"rate": AGENT_RATE, "discount": discount}
                budget = Budget((1 - MODEL_SHARE) * minutes)
                train_agent("EENDream-v0", folder / "agent", budget, **options)
                weights = storage.read_tensors(folder / "agent" / storage.WEIGHTS)
                storage.write_tensors(out / storage.WEIGHTS, *weights)
            except NoRewards:
                if number == rounds:
                    raise
                print("No reward has come yet, so the next round plays at random too.")
            newest = episodes.rows[-(real_steps // rounds) :]
            collected = float(newest["reward"].sum() / max(np.count_nonzero(newest["first"]), 1))
            summary = {"real_steps": episodes.step_count, "collected_return": collected}
            storage.write_json(folder / "summary.json", summary)
