"""eendream info"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro

from eendream import storage
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.recipe import Recipe
from eendream.tools.cli import run

Lines = dict[str, str]


@dataclass
class Info:
    """Tell what this is, what made it, how good it is, and what of its data it holds."""

    name: tyro.conf.Positional[str]
    """A shipped name, or the folder of a model, an agent or episodes."""


def main(arguments: list[str]) -> None:
    name = tyro.cli(Info, args=arguments, prog="eendream info").name
    folder, shipped = Path(name).expanduser(), storage.shipped("model") | storage.shipped("agent")
    if not (folder / storage.CONFIG).exists():
        if name not in shipped:
            raise InputError(f"There is no model, agent or data set '{name}'. See `eendream list`.")
        folder = shipped[name]
    with storage.reading(folder / storage.CONFIG):
        config = storage.read_config(folder, storage.read_json(folder / storage.CONFIG)["kind"])
        recipe, settings = Recipe(**config["recipe"]), config["settings"]
        origins = {"source": f"{recipe.source} ({recipe.preprocessing})"}
        origins |= {"values": ", ".join(recipe.names)} if recipe.names else {}
        if config["kind"] == "episodes":
            made = ", ".join(f"{key} {value}" for key, value in settings.items())
            text = Episodes(folder).summary(origins | ({"made by": made} if made else {}))
        else:
            lines = origins | _trained(folder, config, recipe)
            head = f"{name}: {lines.pop('kind')}"
            text = "\n".join([head, *(f"  {key:9}{line}" for key, line in lines.items())])
    # A stranger's file must not steer the terminal.
    print("".join(x if x.isprintable() or x == "\n" else "?" for x in text))


def _trained(folder: Path, config: dict[str, Any], recipe: Recipe) -> Lines:
    arrays, notes = storage.read_notes(folder / storage.WEIGHTS, "start_indices", "path")
    notes, data = notes or {}, config["settings"].get("data")
    lines = {"sees": str(recipe.observation_space().shape), "actions": ", ".join(recipe.actions)}
    lines["made by"] = config.get("command") or "a call from Python"
    if "steps" in notes and "seconds" in notes:
        lines["training"] = f"{notes['steps']:,} steps in {notes['seconds'] / 60:.1f} minutes"
    if data:
        player = f", played by {data['agent']}" if "agent" in data else ""
        lines["data"] = f"{data['steps']:,} steps{player}"
    if config["kind"] == "agent":
        return lines | _agent(folder, config["settings"])
    return lines | _model(config["model"]["backbone"], arrays, notes.get("errors") or {})


def _agent(folder: Path, settings: dict[str, Any]) -> Lines:
    lines = {"kind": f"an agent, trained by {settings.get('algorithm', 'the loop')}"}
    lines["quality"] = "not recorded. `eendream evaluate agent` measures it."
    if (folder / "returns.json").exists():
        curves = storage.read_json(folder / "returns.json")
        known = {x: [y for y in curves.get(x, ()) if y is not None] for x in ("dream", "real")}
        last = (f"{values[-1]:.4g} ({name})" for name, values in known.items() if values)
        lines["quality"] = f"its last mean return of an episode was {', '.join(last)}"
    return lines | {"holds": "the mean of some observations, and no single one"}


def _model(backbone: str, arrays: dict[str, Any], errors: dict[str, float]) -> Lines:
    lines = {"kind": f"a world model, with the {backbone} backbone"}
    lines["quality"] = "not recorded. `eendream evaluate rollout` measures it."
    if "changed_pixels" in errors:
        lines["quality"] = (
            "on validation episodes, {changed_pixels:.0%} of copying's error over 8 steps; "
            "errors of {reward:.2f} for reward and {end:.2f} for end, where 0 is best"
        ).format(**errors)
    if "start_indices" in arrays:
        starts, count = arrays["start_indices"], int(arrays["start_indices"].max()) + 1
        lines["holds"] = (
            f"{count:,} frames of its data in {len(starts):,} start states, with their actions; "
            "statistics of the rest; and hashes of its training episodes"
        )
    elif "path" in arrays:
        lines["holds"] = (
            f"states from which it can draw its {len(arrays['path']):,} training frames"
        )
    return lines


if __name__ == "__main__":
    raise SystemExit(run(main))
