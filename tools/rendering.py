"""Writing a dream as a film, a sheet or curves."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from eendream import storage
from eendream.agents.agent import act_in, load_agent, usual_agent
from eendream.envs.base import RENDER_FPS
from eendream.envs.dream import DreamEnv
from eendream.envs.make import find_source, make_twin
from eendream.episodes import Episodes, evenly_spaced, open_data
from eendream.errors import InputError, require_range, require_seed
from eendream.evaluation import pictures
from eendream.evaluation.channels import draw_channels
from eendream.evaluation.metrics import overlap_notice
from eendream.models import WorldModel, open_model
from eendream.models.rollouts import follow
from eendream.models.stored import model_name
from eendream.progress import progress
from eendream.tools.render import Render

SHEET_FRAMES, SHEET_COLUMNS, SHEET_STEPS = 16, 8, 150

Panels = dict[str, np.ndarray]  # pictures by their captions


def _played(options: Render, steps: int) -> Iterator[Panels]:
    dream = DreamEnv(flat=True, model=options.model, latent=options.latent)
    envs: dict[str, Any] = {"dream": dream}
    if options.real:
        own = None if options.real is True else find_source(options.real, like=dream.recipe)
        envs = {"real": make_twin(own or dream.recipe)} | envs
    name = options.agent or usual_agent(dream.recipe)
    plays = {caption: _pictures(env, name, options) for caption, env in envs.items()}
    for _ in range(steps + 1):
        yield {caption: next(play) for caption, play in plays.items()}


def _pictures(env: Any, player: Any, options: Render) -> Iterator[np.ndarray]:
    agent = load_agent(player, env.unwrapped.recipe, options.model)
    size, rng = env.unwrapped.recipe.scaled_size(options.scale), np.random.default_rng(options.seed)
    observation, ended = env.reset(seed=options.seed)[0], False
    for step in itertools.count():
        yield env.unwrapped.picture(size)
        if ended:
            observation, _ = env.reset()
        action = act_in(agent, [env], observation[None], rng, ended or step == 0)[0]
        observation, _, terminated, truncated, _ = env.step(action)
        ended = terminated or truncated


def _replayed(options: Render, steps: int) -> Iterator[Panels]:
    model, data = _opened(options)
    rng = np.random.default_rng(options.seed)
    try:
        usable = data.positions("test", model.predicted)
        for line in overlap_notice(model, data, "test"):
            print(line)
    except InputError:
        print(f"{data.folder} has no held-out episode, so this shows one of the others.")
        usable = data.positions(None, model.predicted)
    episode = data.episode_of(usable) == data.episode_of(rng.choice(usable))
    positions = usable[episode][:steps]
    size = data.recipe.scaled_size(options.scale)

    def real(position: np.ndarray) -> np.ndarray:
        return pictures.resized(pictures.to_rgb(data.frames(position)[0]), size)

    yield {"real": real(positions[:1]), "dream": real(positions[:1])}
    predictions = follow(model, data, positions[:1], len(positions), options.latent, rng)
    for position, prediction in zip(positions[:, None], predictions, strict=True):
        yield {"real": real(position + 1), "dream": model.pictures(prediction.state, size)[0]}


def _composed(panels: Panels, axis: int, note: str = "") -> np.ndarray:
    return pictures.joined([pictures.captioned(x, name + note) for name, x in panels.items()], axis)


def _sheet(moments: list[Panels]) -> np.ndarray:
    shown = evenly_spaced(np.arange(len(moments)), SHEET_FRAMES)
    return pictures.tiled([_composed(moments[x], 0, f" {x}") for x in shown], SHEET_COLUMNS)


def write(options: Render) -> None:
    kind = options.out.suffix.lower()
    if kind not in (".gif", ".mp4", ".png"):
        raise InputError(f"Cannot write {options.out}: its name must end in .gif, .mp4 or .png.")
    steps = (SHEET_STEPS if kind == ".png" else 300) if options.steps is None else options.steps
    require_range("steps", steps, 1, 100_000 if kind == ".mp4" else pictures.LONGEST_GIF)
    require_range("scale", options.scale, 1, 8)
    require_seed(options.seed)
    if not options.overwrite:
        storage.require_new(options.out)
    if options.real and options.data:
        raise InputError("Give --real or --data, not both.")
    if options.data is not None and kind == ".png" and open_data(options.data).recipe.vector:
        draw_channels(options.out, *_opened(options), steps, options.seed)
    else:
        _write_pictures(options, steps)
    print(f"Wrote {options.out}")


def _opened(options: Render) -> tuple[WorldModel, Episodes]:
    model, data = open_model(options.model), open_data(options.data or "")
    model.recipe.require_same(data.recipe, model_name(options.model), data.name)
    return model, data


def _write_pictures(options: Render, steps: int) -> None:
    moments = (_played if options.data is None else _replayed)(options, steps)
    first = next(moments)  # bad input shows here, before the progress bar
    shown = itertools.chain([first], progress(moments, "render", steps, leave=False))
    if options.out.suffix.lower() == ".png":
        pictures.write_picture(options.out, _sheet(list(shown)))
    else:
        with pictures.film(options.out, RENDER_FPS) as append:
            for panels in shown:
                append(_composed(panels, 1))
