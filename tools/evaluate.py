"""eendream evaluate"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from eendream import metrics, storage
from eendream.episodes import Episodes
from eendream.errors import InputError, require_range, require_seed
from eendream.models import load_model
from eendream.plots import plot_curves
from eendream.protocol import WorldModel
from eendream.tools.cli import print_table, run

MOST_SAMPLES = 10_000_000


@dataclass(kw_only=True)
class Evaluation:
    seed: int = 0
    json: Path | None = None
    """Also write the figures to this file."""
    overwrite: bool = False
    """Replace output files that exist."""


@dataclass(kw_only=True)
class ModelEvaluation(Evaluation):
    model: tyro.conf.Positional[str]
    data: tyro.conf.Positional[Path]
    samples: int = 512
    """Start states, spread evenly over the data's test episodes."""
    plot: Path | None = None
    """A PNG, SVG or PDF. By default a new PNG beside the JSON file, or in this folder."""
    device: str = "auto"

    def open(self) -> tuple[WorldModel, Episodes]:
        require_range("samples", self.samples, 1, MOST_SAMPLES)
        if self.plot and self.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(
                f"Cannot plot to {self.plot}: its name must end in .png, .svg or .pdf."
            )
        if not self.overwrite:
            storage.require_new(self.plot)
        model, data = load_model(self.model, self.device), Episodes(self.data)
        model.recipe.require_same(data.recipe, f"Model {self.model}", str(self.data))
        self.notices = metrics.overlap_notice(model, data, "test")
        return model, data

    def show(self, name: str, axis: str, label: str, figures: dict[str, Any]) -> None:
        curves = figures["psnr"]
        figures["notices"] = self.notices
        head = f"PSNR in dB on {figures['samples']} test samples, z {figures['latent']}"
        print(*self.notices, head, sep="\n")
        print_table(axis, figures[axis], curves)
        usual = (self.json or Path(name)).with_suffix(".png")
        path = self.plot or (usual if self.overwrite else storage.unused_name(usual))
        plot_curves(path, (label, "PSNR (dB)"), {x: (figures[axis], curves[x]) for x in curves})
        print(f"Plot: {path}")


@dataclass(kw_only=True)
class Psnr(ModelEvaluation):
    """Best-of-k PSNR, beside the deterministic model and copying the last frame."""

    k: int = 32
    """The most draws."""
    latent: Literal["sampled", "uniform"] = "sampled"

    def run(self) -> dict[str, Any]:
        require_range("k", self.k, 1, 4096)
        figures = metrics.best_of_k(*self.open(), self.samples, self.k, self.latent, self.seed)
        self.show("psnr", "k", "draws of z (k)", figures)
        return figures


@dataclass(kw_only=True)
class Rollout(ModelEvaluation):
    """PSNR by horizon under the recorded actions, and measures of what PSNR hides."""

    horizon: int = 20
    latent: Literal["sampled", "uniform", "encoded", "zero"] = "sampled"
    outcome_samples: int = 8192
    """Steps on which reward and end are checked. They are rare, so this takes more."""

    def run(self) -> dict[str, Any]:
        require_range("horizon", self.horizon, 1, 100_000)
        require_range("outcome-samples", self.outcome_samples, 1, MOST_SAMPLES)
        model, data = self.open()
        figures = metrics.rollout_errors(
            model, data, "test", self.samples, self.horizon, self.latent, self.seed, "rollouts"
        )
        figures |= metrics.one_step_outcomes(
            model, data, "test", self.outcome_samples, self.latent, self.seed, "outcomes"
        )
        figures["action_psnr"] = metrics.action_effect(model, data, "test", self.samples, self.seed)
        self.show("rollout", "horizon", "steps ahead", figures)
        for name, errors in figures["changed_pixel_error"].items():
            print(f"Error on changed pixels, {name}: {errors[0]:.1f} first, {errors[-1]:.1f} last")
        print(*metrics.outcome_lines(figures), sep="\n")
        recorded, other = figures["action_psnr"].values()
        print(f"One step at z = 0: {recorded:.2f} dB, and {other:.2f} dB with a wrong action")
        return figures


@dataclass(kw_only=True)
class AgentScore(Evaluation):
    """An agent's unclipped score over whole games, beside a random policy's."""

    agent: tyro.conf.Positional[str]
    """A shipped name, an agent's folder, an SB3 zip, planner or random."""
    env_id: tyro.conf.Positional[str]
    episodes: int = 30
    """Whole games. In a dream of an Atari game, single lives."""
    model: str | None = None
    """The model, for a dream's id or for the planner."""

    def run(self) -> dict[str, Any]:
        from eendream.agents.agent import agent_recipe, load_agent
        from eendream.agents.evaluate import score_agent
        from eendream.envs.make import find_spec, is_dream, make_env, recipe_of

        like = agent_recipe(self.agent, self.model)
        only_plans = self.agent == "planner" and not is_dream(find_spec(self.env_id))
        with make_env(self.env_id, None if only_plans else self.model, like) as env:
            agents = {x: load_agent(x, recipe_of(env), self.model) for x in (self.agent, "random")}
            scored = {x: score_agent(agents[x], env, self.episodes, self.seed) for x in agents}
        print(f"Mean score over {self.episodes} {scored['random']['unit']}")
        for name, figures in scored.items():
            line = f"{name}: {figures['mean']:.1f}"
            if figures["interval"]:
                line += " (95% interval {:.1f} to {:.1f})".format(*figures["interval"])
            if "reached" in figures:
                line += f", reached {figures['reached']:.1%} of the goals"
                line += f" in {figures['moves_over_shortest']:.2f} times the fewest moves"
            print(f"{line}, {1000 * figures['seconds_per_move']:.1f} ms a move")
        return scored[self.agent] | {"random": scored["random"]}


def main(arguments: Sequence[str]) -> None:
    options = tyro.extras.subcommand_cli_from_dict(
        {"psnr": Psnr, "rollout": Rollout, "agent": AgentScore},
        args=arguments,
        prog="eendream evaluate",
    )
    require_seed(options.seed)
    if not options.overwrite:
        storage.require_new(options.json)
    figures = options.run()
    if options.json:
        storage.write_json(options.json, figures)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
