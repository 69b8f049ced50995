"""eendream train"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from eendream.budget import MOST_MINUTES, Budget
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.tools.cli import command_line, json_object, run
from eendream.training.devices import tune_for_training


@dataclass(kw_only=True)
class Training:
    out: Path
    """The folder to write. The same command resumes the run there."""
    seed: int = 0


@dataclass(kw_only=True)
class TimedTraining(Training):
    minutes: float | None = None
    """The run's whole budget, over all resumes: 30, or the preset's. Raise it to train on."""
    steps: int | None = None
    """Stop after this many steps instead, if the minutes last."""
    device: str = "auto"
    """auto takes a CUDA GPU where there is one."""

    @contextmanager
    def budget(self, usual_minutes: float = 30) -> Iterator[Budget]:
        minutes = usual_minutes if self.steps is None else MOST_MINUTES
        yield (budget := Budget(minutes if self.minutes is None else self.minutes, self.steps))
        print(f"{budget.steps_done:,} steps have used the budget. Raise it to train on.")


@dataclass(kw_only=True)
class TrainEEN(TimedTraining):
    """Train an Error-Encoding Network on recorded episodes."""

    data: tyro.conf.Positional[list[Path]]
    """One or more folders of episodes."""
    start_from: str | None = None
    """Begin with the weights of this shipped name or folder."""
    preset: str | None = None
    """By default the one for the data: dream, vector or moves. Or paper, paper-seaquest, ..."""
    method: Literal["een", "deterministic", "gan", "alternating"] | None = None
    """paper: a baseline in place of the EEN."""
    batch: int | None = None
    rate: float | None = None
    """The learning rate at its peak."""
    optimizer: Literal["muon", "adam"] | None = None
    loss: Literal["l1", "l2"] | None = None
    predicted: int | None = None
    """paper: frames in one prediction."""
    latent_size: int | None = None
    """paper: the size of z."""
    features: int | None = None
    """paper: feature maps in each layer."""
    hidden: int | None = None
    """paper: units in each linear layer of phi."""
    threshold: int | None = None
    """dream: the smallest error, in grey levels, that z marks."""
    joint: bool = False
    """paper: train z = 0 on, in place of the frozen copy."""
    actions: bool = False
    """paper: tell the model the actions."""
    settings: str | None = None
    """Any other settings of the preset or its model as JSON, such as '{"clock": false}'."""

    def run(self, command: str) -> None:
        from eendream.een.presets import preset_for
        from eendream.een.train import train_een

        if not self.data:
            raise InputError("Give one or more folders of episodes.")
        data = Episodes(*self.data)
        names = (
            "batch",
            "rate",
            "optimizer",
            "method",
            "loss",
            "predicted",
            "latent_size",
            "features",
            "hidden",
            "threshold",
        )
        changes = {name: getattr(self, name) for name in names}
        changes |= {"joint": self.joint or None, "actions": self.actions or None}
        changes |= json_object(self.settings, "--settings") or {}
        preset = preset_for(data, self.preset, **changes)
        with self.budget(preset.minutes) as budget:
            train_een(
                data,
                self.out,
                preset,
                budget,
                start_from=self.start_from,
                seed=self.seed,
                device=self.device,
                command=command,
            )


@dataclass(kw_only=True)
class TrainCrane(Training):
    """Learn a state from pictures by generative backpropagation, then its transitions."""

    data: tyro.conf.Positional[Path]
    preset: str = "default"
    """default or assignment."""
    dimensions: int = 2
    """Of the state."""
    steps: int | None = None
    """By default the preset's."""

    def run(self, command: str) -> None:
        from eendream.crane.train import train_crane

        figures = train_crane(
            Episodes(self.data),
            self.out,
            self.preset,
            dimensions=self.dimensions,
            steps=self.steps,
            seed=self.seed,
            command=command,
        )
        for name, decibels in figures.items():
            print(f"PSNR on the training frames, {name}: {decibels:.1f} dB")


@dataclass(kw_only=True)
class TrainAgent(TimedTraining):
    """Train Stable-Baselines3's A2C or PPO in a dream or a real environment."""

    env_id: tyro.conf.Positional[str]
    model: str | None = None
    """The model, for a dream's id."""
    start_from: str | None = None
    """Begin with the weights of this shipped name or folder."""
    algorithm: Literal["a2c", "ppo"] | None = None
    """By default PPO in a dream, and A2C in a real environment."""
    rate: float | None = None
    """The learning rate at the start, by default 0.0007."""
    discount: float | None = None
    """By default the source's: 0.97 for most games."""
    env_kwargs: str | None = None
    """The environment's arguments as JSON, such as '{"g": 1.62}'."""
    learner_kwargs: str | None = None
    """Stable-Baselines3's arguments as JSON, such as '{"ent_coef": 0}'."""

    def run(self, command: str) -> None:
        from eendream.agents.train import LEARNING_RATE, train_agent

        with self.budget() as budget:
            train_agent(
                self.env_id,
                self.out,
                budget,
                model=self.model,
                algorithm=self.algorithm,
                rate=LEARNING_RATE if self.rate is None else self.rate,
                discount=self.discount,
                env_kwargs=json_object(self.env_kwargs, "--env-kwargs"),
                learner_kwargs=json_object(self.learner_kwargs, "--learner-kwargs"),
                start_from=self.start_from,
                seed=self.seed,
                device=self.device,
                command=command,
            )


@dataclass(kw_only=True)
class TrainClone(TimedTraining):
    """Train a policy to take the actions of recorded episodes."""

    data: tyro.conf.Positional[Path]
    labelled: int | None = None
    """Learn from only so many steps: those that `label` would take."""

    def run(self, command: str) -> None:
        from eendream.agents.clone import train_clone

        with self.budget(usual_minutes=2) as budget:
            options: dict[str, Any] = {"seed": self.seed, "device": self.device, "command": command}
            train_clone(Episodes(self.data), self.out, budget, labelled=self.labelled, **options)


@dataclass(kw_only=True)
class TrainLoop(Training):
    """From nothing: collect with the agent, train the model, train the agent in it, and again."""

    source: tyro.conf.Positional[str]
    real_steps: int
    minutes: float | None = None
    """Of training, in all. By default 60 for 100,000 real steps, and in proportion."""
    rounds: int | None = None
    """By default 4, or fewer for under 8,000 real steps."""
    discount: float | None = None
    env_kwargs: str | None = None
    """The environment's arguments as JSON, such as '{"g": 1.62}'."""
    device: str = "auto"

    def run(self, command: str) -> None:
        from eendream.agents.loop import train_loop

        options = {x: getattr(self, x) for x in ("minutes", "rounds", "discount", "seed", "device")}
        options["env_kwargs"] = json_object(self.env_kwargs, "--env-kwargs")
        train_loop(self.source, self.out, self.real_steps, command=command, **options)


def main(arguments: Sequence[str]) -> None:
    options = tyro.extras.subcommand_cli_from_dict(
        {
            "een": TrainEEN,
            "crane": TrainCrane,
            "agent": TrainAgent,
            "clone": TrainClone,
            "loop": TrainLoop,
        },
        args=arguments,
        prog="eendream train",
    )
    tune_for_training()
    options.run(command_line("train", arguments))
    print(f"Saved in {options.out}")


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
