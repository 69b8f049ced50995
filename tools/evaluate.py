"""eendream evaluate"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

import eendream
from eendream import storage
from eendream.errors import InputError, require_seed
from eendream.tools.cli import EnvKwargs, given, print_table, run


@dataclass(kw_only=True)
class Evaluation:
    seed: int = 0
    json: Path | None = None
    """Also write the figures to this file."""
    overwrite: bool = False
    """Replace output files that exist."""

    def picture_path(self, wanted: Path | None, name: str, *endings: str) -> Path:
        if wanted is None:
            usual = (self.json or Path(name)).with_suffix(".png")
            return usual if self.overwrite else storage.unused_name(usual)
        if wanted.suffix.lower() not in endings:
            raise InputError(f"Cannot draw to {wanted}: its name must end in {', '.join(endings)}.")
        storage.require_new(None if self.overwrite else wanted)
        return wanted


@dataclass(kw_only=True)
class ModelEvaluation(Evaluation):
    model: tyro.conf.Positional[str]
    data: tyro.conf.Positional[Path]
    samples: int = 512
    """Start states, spread evenly over the data's test episodes."""
    plot: Path | None = None
    """A PNG, SVG or PDF. By default a new PNG beside the JSON file, or in this folder."""
    device: str = "auto"

    def options(self, name: str) -> dict[str, Any]:
        self.plot = self.picture_path(self.plot, name, ".png", ".svg", ".pdf")
        return given(self, "json", "overwrite", "plot")

    def show(self, axis: str, label: str, figures: dict[str, Any]) -> None:
        from eendream.evaluation.plots import plot_curves

        curves = figures["psnr"]
        print(f"PSNR in dB on {figures['samples']} test samples, z {figures['latent']}")
        print_table(axis, figures[axis], curves)
        path = Path(str(self.plot))
        plot_curves(path, (label, "PSNR (dB)"), {x: (figures[axis], curves[x]) for x in curves})
        print(f"Plot: {path}")


@dataclass(kw_only=True)
class Psnr(ModelEvaluation):
    """Best-of-k PSNR, beside the deterministic model and copying the last frame."""

    k: int = 32
    """The most draws."""
    latent: Literal["sampled", "uniform"] = "sampled"

    def run(self) -> dict[str, Any]:
        figures = eendream.evaluate_psnr(**self.options("psnr"))
        self.show("k", "draws of z (k)", figures)
        return figures


@dataclass(kw_only=True)
class Rollout(ModelEvaluation):
    """PSNR by horizon under the recorded actions, and measures of what PSNR hides."""

    horizon: int = 20
    latent: Literal["sampled", "uniform", "encoded", "zero"] = "sampled"
    outcome_samples: int = 8192
    """Steps on which reward and end are checked. They are rare, so this takes more."""

    def run(self) -> dict[str, Any]:
        from eendream.evaluation.metrics import outcome_lines

        figures = eendream.evaluate_rollout(**self.options("rollout"))
        (self.show_channels if "channels" in figures else self.show_pictures)(figures)
        print(*outcome_lines(figures), sep="\n")
        return figures

    def show_pictures(self, figures: dict[str, Any]) -> None:
        self.show("horizon", "steps ahead", figures)
        for name, errors in figures["changed_pixel_error"].items():
            print(f"Error on changed pixels, {name}: {errors[0]:.1f} first, {errors[-1]:.1f} last")
        recorded, other = figures["action_psnr"].values()
        print(f"One step at z = 0: {recorded:.2f} dB, and {other:.2f} dB with a wrong action")

    def show_channels(self, figures: dict[str, Any]) -> None:
        from eendream.evaluation.channels import draw_channels

        print(f"Open-loop RMSE over {self.horizon} steps of test episodes, in each value's unit")
        print_table("", figures["channels"], figures["rmse"], ".4g")
        opened = eendream.load_model(self.model), eendream.Episodes(self.data)
        draw_channels(Path(str(self.plot)), *opened, self.horizon, self.seed)
        print(f"Plot: {self.plot}")


@dataclass(kw_only=True)
class AgentScore(Evaluation):
    """An agent's unclipped score over whole games, beside a random policy's."""

    agent: tyro.conf.Positional[str]
    """A shipped name, an agent's folder, an SB3 zip, MODULE:FUNCTION, planner or random."""
    env_id: tyro.conf.Positional[str]
    episodes: int = 30
    """Whole games. In a dream of an Atari game, single lives."""
    model: str | None = None
    """The model, for a dream's id or for the planner."""
    env_kwargs: EnvKwargs = None

    def run(self) -> dict[str, Any]:
        from eendream.agents.agent import agent_recipe
        from eendream.agents.evaluate import score_agent
        from eendream.envs.make import is_dream

        options: dict[str, Any] = {"like": agent_recipe(self.agent, self.model)}
        options["env_kwargs"] = given(self).get("env_kwargs")
        models = {self.agent: self.model}
        models.setdefault(
            "random", None if self.agent == "planner" and not is_dream(self.env_id) else self.model
        )
        scored = {
            agent: score_agent(agent, self.env_id, self.episodes, self.seed, model=model, **options)
            for agent, model in models.items()
        }
        print(f"Mean score over {self.episodes} {scored['random']['unit']}")
        for name, figures in scored.items():
            line = f"{name}: {figures['mean']:.1f}"
            if figures["interval"]:
                line += " (95% interval {:.1f} to {:.1f})".format(*figures["interval"])
            if "reached" in figures:
                line += f", reached {figures['reached']:.1%} of the goals"
                line += f" in {figures['moves_over_shortest']:.2f} times the fewest moves"
            if "beyond_data" in figures:
                line += f", {figures['beyond_data']:.1%} of its plans began beyond the data"
            print(f"{line}, {1000 * figures['seconds_per_move']:.1f} ms a move")
        return scored[self.agent] | {"random": scored["random"]}


@dataclass(kw_only=True)
class Twin(Evaluation):
    """A dream against the real thing under simple policies, and what is wrong with it."""

    model: tyro.conf.Positional[str]
    episodes: int = 12
    """For each policy."""
    steps: int = 150
    """The most in one episode."""
    picture: Path | None = None
    """A PNG with a real and a dreamed episode of each policy. By default a new one."""

    def run(self) -> dict[str, Any]:
        from eendream.agents.compare import MEASURES, evaluate_twin

        path = self.picture = self.picture_path(self.picture, "twin", ".png")
        figures = evaluate_twin(**given(self, "json", "overwrite"))
        print(f"{'real / dream':26}" + "".join(f"{name:>18}" for name in MEASURES))
        for policy, measures in figures["policies"].items():
            pairs = ("{real:.1f} / {dream:.1f}".format(**x) for x in measures.values())
            print(f"{policy:26}" + "".join(f"{pair:>18}" for pair in pairs))
        print(*figures["faults"] or ["These policies find no fault in the dream."], sep="\n")
        print(f"Picture: {path}")
        return figures


@dataclass(kw_only=True)
class Rank(Evaluation):
    """Order agents by their return in a dream, without the real environment."""

    env_id: tyro.conf.Positional[str]
    agents: tyro.conf.Positional[list[str]]
    episodes: int = 64
    model: str | None = None
    """For EENDream-v0, or in place of the shipped one."""
    env_kwargs: EnvKwargs = None

    def run(self) -> dict[str, Any]:
        ranking = eendream.rank_agents(**given(self, "json", "overwrite"))
        print(f"Mean return over {self.episodes} dreamed episodes, with its 95% interval")
        for place, figures in enumerate(ranking, 1):
            line = "{}. {agent}: {mean:.1f} ({interval[0]:.1f} to {interval[1]:.1f})"
            if "uncertainty" in figures:
                line += ", uncertainty {uncertainty:.2f}, {beyond_data:.0%} beyond the data"
            print(line.format(place, **figures))
        return {"ranking": ranking}


def main(arguments: list[str]) -> None:
    kinds: Any = {"psnr": Psnr, "rollout": Rollout, "twin": Twin, "agent": AgentScore, "rank": Rank}
    options: Any = tyro.extras.subcommand_cli_from_dict(
        kinds, args=arguments, prog="eendream evaluate"
    )
    require_seed(options.seed)
    if not options.overwrite:
        storage.require_new(options.json)
    figures = options.run()
    if options.json:
        storage.write_json(options.json, figures)


if __name__ == "__main__":
    raise SystemExit(run(main))
