"""The `eendream` command, and what all its subcommands share."""

import importlib.metadata
import io
import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import tyro

from eendream.errors import InputError

COMMANDS = {
    "list": "name the shipped models, agents and environments",
    "info": "tell what a model, an agent or a data set is",
    "collect": "record episodes from a real source",
    "convert": "turn videos, images, arrays, logs or a Minari data set into episodes",
    "export": "write episodes as a Minari data set",
    "label": "give a video's episodes the actions that a model's z suggests",
    "train": "train an EEN, a crane model, an agent, or both in a loop",
    "evaluate": "measure a model or an agent",
    "render": "write a dream as a GIF, an MP4 or a PNG sheet",
    "reproduce": "rerun one domain of the EEN paper, with its baselines and figures",
    "play": "drive a dream in a window",
}
EnvKwargs = Annotated[
    str | None,
    tyro.conf.arg(help="""The environment's arguments as JSON, such as '{"g": 1.62}'."""),
]


def command_line(name: str, arguments: Sequence[str]) -> str:
    return shlex.join(["eendream", name, *arguments])


@dataclass(kw_only=True)
class Framing:
    frame_size: str | None = None
    """WIDTHxHEIGHT. By default about as many pixels as 84x84, in the source's proportions."""
    grey: bool = False
    layout: str | None = None
    """An observation's axes, where they are ambiguous: d for a vector; or h, w, c for colour and s
    for a stack, as in shw. For convert, a t in front makes each row of an array an episode."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white, where they are ambiguous."""


def given(options: Any, *without: str) -> dict[str, Any]:
    """The options that have a value, as the library's calls take them."""
    values = {name: x for name, x in vars(options).items() if x is not None and name not in without}
    for name in {"env_kwargs", "learner_kwargs", "settings"} & set(values):
        values[name] = _json_object(values[name], name.replace("_", "-"))
    if (text := values.pop("frame_size", None)) is not None:
        if not (size := re.fullmatch(r"([1-9]\d{0,5})x([1-9]\d{0,5})", text.lower())):
            raise InputError(f"--frame-size must look like 64x48, not '{text}'.")
        values["size"] = int(size[2]), int(size[1])
    return values


def _json_object(text: str, option: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise InputError(f"""--{option} must be a JSON object such as '{{"g": 1.62}}', not {text}""")


def print_table(
    axis: str, xs: Sequence[Any], curves: dict[str, list[float]], digits: str = ".2f"
) -> None:
    width = max(8, *(len(str(x)) for x in xs))
    print(f"{axis:>{width}}" + "".join(f"{curve:>15}" for curve in curves))
    for x, *values in zip(xs, *curves.values(), strict=True):
        print(f"{x:>{width}}" + "".join(f"{value:15{digits}}" for value in values))


def run(command: Callable[[list[str]], None], arguments: list[str] | None = None) -> int:
    """Give the user one message in place of a traceback."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # users' names may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command(sys.argv[1:] if arguments is None else arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(
            "Stopped. If it saved any work, the same command goes on from there.", file=sys.stderr
        )
        return 130
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in COMMANDS:
        return run(importlib.import_module(f"eendream.tools.{name}").main, rest)
    if name == "--version":
        print(f"eendream {importlib.metadata.version('eendream')}")
        return 0
    asked = name in ("-h", "--help")
    lines = [] if asked else [f"error: There is no command '{name}'."]
    lines += ["usage: eendream COMMAND [--help], or eendream --version", ""]
    lines += [f"  {command:11}{summary}" for command, summary in COMMANDS.items()]
    print("\n".join(lines), file=sys.stdout if asked else sys.stderr)
    return 0 if asked else 2
