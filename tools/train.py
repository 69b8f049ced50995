"""eendream train"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

import eendream
from eendream.budget import MOST_MINUTES, Budget
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.tools.cli import EnvKwargs, Framing, command_line, given, run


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
        if not self.data:
            raise InputError("Give one or more folders of episodes.")
        data, changes = Episodes(*self.data), given(self, "data", "preset", "minutes", "steps")
        options = {x: changes.pop(x, None) for x in ("out", "start_from", "seed", "device")}
        changes |= {"joint": self.joint or None, "actions": self.actions or None}
        settings = changes.pop("settings", {})
        preset = eendream.preset_for(data, self.preset, **changes | settings)
        with self.budget(preset.minutes) as budget:
            eendream.train_een(data, preset=preset, budget=budget, command=command, **options)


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
        figures = eendream.train_crane(command=command, **given(self))
        for name, decibels in figures.items():
            print(f"PSNR on the training frames, {name}: {decibels:.1f} dB")


@dataclass(kw_only=True)
class TrainAgent(TimedTraining, Framing):
    """Train Stable-Baselines3's A2C or PPO in a dream or a real environment."""

    env_id: tyro.conf.Positional[str]
    model: str | None = None
    """The model, for a dream's id."""
    data: Path | None = None
    """Start short dreams anywhere in these episodes. They are harder to exploit."""
    start_from: str | None = None
    """Begin with the weights of this shipped name or folder."""
    algorithm: Literal["a2c", "ppo"] | None = None
    """By default PPO in a dream, and A2C in a real environment."""
    rate: float | None = None
    """The learning rate at the start: 0.002 in a dream, and else 0.0007."""
    reward_fn: str | None = None
    """MODULE:FUNCTION of observations, actions and next observations: a dream's reward."""
    terminated_fn: str | None = None
    """Likewise, its ends."""
    pessimistic: bool = True
    """Let the agent gain nothing where a dream is beyond its data."""
    discount: float | None = None
    """By default the source's: 0.985 for Atari games."""
    env_kwargs: EnvKwargs = None
    learner_kwargs: str | None = None
    """Stable-Baselines3's arguments as JSON, such as '{"ent_coef": 0}'."""

    def run(self, command: str) -> None:
        with self.budget() as budget:
            eendream.train_agent(budget=budget, command=command, **given(self, "minutes", "steps"))


@dataclass(kw_only=True)
class TrainClone(TimedTraining):
    """Train a policy to take the actions of recorded episodes."""

    data: tyro.conf.Positional[Path]
    labelled: int | None = None
    """Learn from only so many steps: those that `label` would take."""

    def run(self, command: str) -> None:
        with self.budget(usual_minutes=2) as budget:
            eendream.train_clone(budget=budget, command=command, **given(self, "minutes", "steps"))


@dataclass(kw_only=True)
class TrainLoop(Training, Framing):
    """From nothing: collect with the agent, train the model, train the agent in it, and again."""

    source: tyro.conf.Positional[str]
    real_steps: int
    minutes: float | None = None
    """In all. By default 60 for 100,000 real steps, and in proportion."""
    steps: int | None = None
    """Of the model's training, in place of the minutes. The run then repeats exactly."""
    rounds: int | None = None
    """By default 20, or fewer for under 40,000 real steps."""
    discount: float | None = None
    env_kwargs: EnvKwargs = None
    device: str = "auto"

    def run(self, command: str) -> None:
        eendream.train_loop(self.source, command=command, **given(self, "source"))


def main(arguments: list[str]) -> None:
    kinds: Any = {"een": TrainEEN, "crane": TrainCrane, "agent": TrainAgent}
    kinds |= {"clone": TrainClone, "loop": TrainLoop}
    options: Any = tyro.extras.subcommand_cli_from_dict(
        kinds, args=arguments, prog="eendream train"
    )

    from eendream.training.devices import tune_for_training

    tune_for_training()
    options.run(command_line("train", arguments))
    print(f"Saved in {options.out}")


if __name__ == "__main__":
    raise SystemExit(run(main))
