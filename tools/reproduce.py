"""eendream reproduce"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import tyro

from eendream.budget import MOST_MINUTES, Budget
from eendream.episodes import Episodes
from eendream.errors import InputError, require_range
from eendream.tools.cli import command_line, print_table, run

Method = Literal["een", "deterministic", "gan", "alternating"]


@dataclass(kw_only=True)
class Reproduce:
    """Rerun one domain of the EEN paper: collect, train each method, and draw the figures."""

    domain: tyro.conf.Positional[Literal["breakout", "seaquest", "flappybird", "poke", "driving"]]
    out: Path | None = None
    """By default runs/paper-DOMAIN. The same command resumes the work there."""
    data: tuple[Path, ...] = ()
    """Folders of episodes, such as a converted original data set. By default it collects."""
    minutes: float | None = None
    """For each model: 15, unless --steps is given."""
    steps: int | None = None
    """Give each model this many batches instead."""
    methods: tuple[Method, ...] = get_args(Method)
    features: int | None = None
    """The EEN's feature maps: 64. The deterministic model and the GAN get twice as many."""
    hidden: int | None = None
    """Units in each linear layer of phi: 1,000."""
    batch: int | None = None
    optimizer: Literal["muon", "adam"] = "adam"
    """The paper has Adam. Muon gets much further in a few minutes."""
    rate: float | None = None
    """The learning rate: 0.0005."""
    loss: Literal["l1", "l2"] | None = None
    """l1 for poke, and l2 for the others."""
    k: int = 128
    """The most draws of z."""
    samples: int = 512
    """From the test episodes."""
    seed: int = 0
    device: str = "auto"


def main(arguments: list[str]) -> None:
    options = tyro.cli(Reproduce, args=arguments, prog="eendream reproduce")
    _reproduce(options, command_line("reproduce", arguments))


def _reproduce(options: Reproduce, command: str) -> None:
    from eendream import record, train_een
    from eendream.een.presets import find_preset
    from eendream.envs.sources import SOURCES
    from eendream.evaluation.paper import write_figures
    from eendream.training.devices import tune_for_training

    require_range("k", options.k, 1, 4096)
    require_range("samples", options.samples, 1, 10_000_000)
    if not options.methods:
        raise InputError("Give at least one of --methods.")
    tune_for_training()
    domain, out = options.domain, options.out or Path("runs", f"paper-{options.domain}")
    usual = 15 if options.steps is None else MOST_MINUTES
    minutes = usual if options.minutes is None else options.minutes
    settings = "batch", "rate", "optimizer", "features", "hidden", "loss"
    changes = {setting: getattr(options, setting) for setting in settings}
    name = "paper" if domain == "breakout" else f"paper-{domain}"
    given = Episodes(*options.data) if options.data else None
    source = "flapping" if domain == "flappybird" else domain
    recipe = given.recipe if given else SOURCES[source].recipe
    plans, shared = {}, {x: getattr(options, x) for x in ("seed", "device")}
    for method in options.methods:
        preset = find_preset(name, recipe, method=method, **changes)
        plans[method] = preset, Budget(minutes, options.steps)
    data = given or record(source, out / "data", seed=options.seed)
    data.positions("test")  # too little data should stop us before the training
    for method, (preset, budget) in plans.items():
        print(f"Training {out / method}")
        train_een(data, out / method, preset, budget, command=command, **shared)
    folders: dict[str, Path] = {method: out / method for method in plans}
    results = write_figures(folders, data, out, options.samples, options.k, options.device)
    print(f"Best-of-k PSNR in dB on {results['samples']} held-out samples")
    print_table("k", results["k"], results["psnr"])
    if race := results.get("time_to_loss"):
        times = ", ".join(f"{name} {seconds:.0f} s" for name, seconds in race["seconds"].items())
        print(f"Time to a validation loss of {race['loss']:.3g}: {times}")
    print(f"Figures: {out}")


if __name__ == "__main__":
    raise SystemExit(run(main))
