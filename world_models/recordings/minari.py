"""Episodes from and to Minari's data sets."""

import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict

from eendream import layouts, spaces, storage
from eendream.episodes import Data, Episodes, open_data
from eendream.errors import InputError, optional_module, require_range
from eendream.progress import progress
from eendream.recipe import Recipe
from eendream.recordings.recording import LARGEST_ARRAY, Collection, Framing, Recording, Steps
from eendream.splits import frame_splits, spans_of
from eendream.storage.migrations import FORMAT, migrate_export

INSTALL = "pip install 'minari[hdf5]'"
METADATA, MAIN_FILE = "metadata.json", "main_data.hdf5"
OBSERVATION_KEYS = ("pixels", "image", "observation")
SAMPLE_VALUES = 2**24  # in the observations that tell their layout and range
CHUNK_BYTES = 2**27


def data_folder(path: Path) -> Path | None:
    """Where a Minari data set has its files, given its folder or its id."""
    if not path.exists() and "-v" in path.name and not path.suffix:
        path = _home() / path
    if (path / "data" / METADATA).exists():
        return path / "data"
    return path if (path / MAIN_FILE).exists() else None


def read_minari(folder: Path, wanted: Framing) -> Collection:
    optional_module("minari", INSTALL)
    from minari.dataset.minari_storage import MinariStorage

    if folder.is_symlink():
        raise InputError(f"{folder} is a link. Give the folder that it points to.")
    for inner in folder, *(x for x in folder.iterdir() if x.is_dir()):
        storage.require_self_contained(inner)
    with storage.reading(folder / METADATA):
        metadata = storage.read_json(folder / METADATA)
        # Without them Minari would make the environment, and so run code that the file names.
        if "observation_space" not in metadata or "action_space" not in metadata:
            raise InputError("It does not state its spaces.")
    if metadata.get("data_format") == "hdf5":
        _check_hdf5(folder / MAIN_FILE)
    with storage.reading(folder / METADATA):
        store = MinariStorage.read(folder)
        whole, key = store.observation_space, None
        if isinstance(whole, Dict):
            key = next((key for key in OBSERVATION_KEYS if key in whole.spaces), None)
        space = whole if key is None else whole[key]
        if not isinstance(space, Box):
            raise InputError(f"Observations must be pictures or vectors, not {space}.")

    def observations(number: int) -> np.ndarray:
        with storage.reading(folder):
            (episode,) = store.get_episodes([number])
            seen = episode["observations"]
            return np.asarray(seen if key is None else seen[key])

    def frames(number: int) -> Iterator[np.ndarray]:
        for x in observations(number):
            yield x.ravel() if layout == layouts.VECTOR else layouts.picture_in(x, layout)

    found, names = Collection([]), dict(actions="actions", rewards="rewards", ends="terminations")
    with storage.reading(folder):
        for number, episode in enumerate(store.get_episodes(range(store.total_episodes))):
            actions = spaces.our_actions(episode["actions"], store.action_space)
            outcomes = np.asarray(episode["rewards"]), np.asarray(episode["terminations"])
            steps = Steps(folder, actions, *outcomes)
            steps.origins = {key: f"Minari's {name}" for key, name in names.items()}
            steps.unread = [f"observation {x!r}" for x in (whole if key else ()) if x != key]
            steps.unread += [f"info {name!r}" for name in episode.get("infos") or ()]
            read = partial(frames, number)
            found.recordings.append(Recording(folder, len(actions) + 1, read, steps))
        if ours := metadata.get("eendream"):
            first = np.concatenate([np.arange(x.length) == 0 for x in found.recordings])
            ours, found.pixel_range = migrate_export(ours, first), (0, 255)
            found.recipe = Recipe(**ours["recipe"])
            found.splits = frame_splits(ours["held_out"], first)
            layout = layouts.VECTOR if found.recipe.vector else "hwc"
        else:
            samples = [observations(0)]
            while len(samples) < min(store.total_episodes, 8) and samples[0].size < SAMPLE_VALUES:
                samples.append(observations(len(samples)))
            source, arguments = _environment(metadata)
            recipe, layout, found.pixel_range = spaces.recipe_from(
                source, space, np.concatenate(samples), wanted.layout, wanted.pixel_range
            )
            recipe = replace(recipe, env_kwargs=arguments)
            found.recipe = spaces.with_actions(recipe, store.action_space)
    for steps in (recording.steps for recording in found.recordings):
        steps.origins["frames"] = (
            f"Minari's {key or 'observations'}, as {layouts.described(layout)}"
        )
        steps.unread += layouts.unread_part(space.shape, layout)
    return found


def export_minari(data: Data, dataset_id: str) -> Path:
    """Write to Minari's own folder. Its observations are single frames, kept exactly."""
    minari = optional_module("minari", INSTALL)
    optional_module("h5py", INSTALL)
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.dataset.minari_storage import MinariStorage

    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError) as error:
        raise InputError(f"'{dataset_id}' is no Minari id such as mine/breakout-v0.") from error
    data = open_data(data)
    out, recipe = _home() / dataset_id, data.recipe
    storage.require_new(out)
    data.positions(None)  # Minari takes no empty data set
    starts = np.flatnonzero(data.rows["first"]).tolist()
    spans = [x for x in zip(starts, [*starts[1:], len(data.rows)], strict=True) if x[1] > x[0] + 1]
    held_out = spans_of(np.concatenate([data.frame_splits[start:stop] for start, stop in spans]))
    ours = {"format": FORMAT, "recipe": asdict(recipe), "held_out": held_out}
    space = replace(recipe, context=1, channels_last=not recipe.vector).observation_space()
    staging = out.with_name(storage.PARTIAL + out.name)
    try:
        with storage.naming(out):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            store = MinariStorage.new(
                staging / "data", space, recipe.action_space(), jpeg_encoding=False
            )
            notes = {"dataset_id": dataset_id, "minari_version": minari.__version__}
            store.update_metadata(notes | {"eendream": ours})
            store.update_episodes(_buffers(data, spans))
            store.update_episode_metadata({"total_steps": b - a - 1} for a, b in spans)
            staging.rename(out)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return out


def _home() -> Path:
    return optional_module("minari.storage", INSTALL).get_dataset_path()


def _buffers(data: Episodes, spans: list[tuple[int, int]]) -> Iterator[Any]:
    """A long episode goes in pieces, which Minari joins by their id."""
    from minari.data_collector import EpisodeBuffer

    size = max(CHUNK_BYTES // math.prod(data.recipe.frame_shape), 1)
    for number, (start, stop) in enumerate(progress(spans, "export", leave=False)):
        for first in range(start + 1, stop, size):
            steps = np.arange(first, min(first + size, stop))
            frames = data.frames(np.r_[start, steps] if first == start + 1 else steps)
            rows = data.rows[steps]
            yield EpisodeBuffer(
                number,
                observations=frames if data.recipe.vector else np.moveaxis(frames, 1, -1),
                actions=data.actions(steps),
                rewards=rows["reward"],
                terminations=rows["terminated"],
                truncations=(steps == stop - 1) & ~rows["terminated"],
                infos={},
            )


def _environment(metadata: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The id and arguments that `collect` would have, unless wrappers came between."""
    spec = json.loads(metadata.get("env_spec") or "{}")
    if not spec or spec.get("additional_wrappers"):
        return str(metadata["dataset_id"]), {}
    registered = gym.registry.get(spec["id"])
    usual = registered.kwargs if registered else {}
    return str(spec["id"]), spaces.own_arguments(spec.get("kwargs") or {}, usual) or {}


def _check_hdf5(path: Path) -> None:
    """An HDF5 file can point into other files, and can declare arrays of any size."""
    h5py = optional_module("h5py", INSTALL)
    with storage.reading(path), h5py.File(path, "r") as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        for name, link in links.items():
            item = file[name] if isinstance(link, h5py.HardLink) else None
            is_array = isinstance(item, h5py.Dataset)
            if item is None or (is_array and (item.external or item.is_virtual)):
                raise InputError(f"'{name}' points elsewhere.")
            if is_array:
                require_range(f"The bytes of '{name}'", item.nbytes, 0, LARGEST_ARRAY)
