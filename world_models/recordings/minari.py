"""Episodes from and to Minari's data sets."""

import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from tqdm import tqdm

from eendream import spaces, storage
from eendream.episodes import Episodes
from eendream.errors import InputError, optional_module, require_range
from eendream.pictures import frame_shape_for
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.recordings.recording import LARGEST_ARRAY, Collection, Recording, Steps

INSTALL = "pip install 'minari[hdf5]'"
METADATA, MAIN_FILE = "metadata.json", "main_data.hdf5"
OBSERVATION_KEYS = ("pixels", "image", "observation")
CHUNK_BYTES = 2**27


def data_folder(path: Path) -> Path | None:
    """Where a Minari data set has its files, given its folder or its id."""
    if not path.exists() and "-v" in path.name and not path.suffix:
        path = _home() / path
    if (path / "data" / METADATA).exists():
        return path / "data"
    return path if (path / MAIN_FILE).exists() else None


def read_minari(folder: Path) -> Collection:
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
        space, key = store.observation_space, None
        if isinstance(space, Dict):
            key = next((key for key in OBSERVATION_KEYS if key in space.spaces), None)
        space = space if key is None else space[key]
        if not isinstance(space, Box):
            raise InputError(f"Observations must be pictures or vectors, not {space}.")
        ours = metadata.get("eendream")
        recipe = Recipe.from_json(ours["recipe"]) if ours else _recipe(metadata, space, store)

    def frames(number: int) -> Iterator[np.ndarray]:
        with storage.reading(folder):
            (episode,) = store.get_episodes([number])
            for x in episode["observations"] if key is None else episode["observations"][key]:
                yield x.astype(np.float32).ravel() if recipe.vector else _picture(x, space, ours)

    recordings = []
    with storage.reading(folder):
        for number, episode in enumerate(store.get_episodes(range(store.total_episodes))):
            actions = spaces.our_actions(episode["actions"], store.action_space)
            steps = Steps(folder, actions, episode["rewards"], episode["terminations"])
            recordings.append(Recording(folder, len(actions) + 1, partial(frames, number), steps))
    return Collection(recordings, recipe=recipe, held_out=ours["held_out"] if ours else None)


def export_minari(data: Episodes, dataset_id: str) -> Path:
    """Write to Minari's own folder. Its observations are single frames, kept exactly."""
    minari = optional_module("minari", INSTALL)
    optional_module("h5py", INSTALL)
    from minari.dataset.minari_dataset import parse_dataset_id
    from minari.dataset.minari_storage import MinariStorage

    try:
        parse_dataset_id(dataset_id)
    except (ValueError, TypeError) as error:
        raise InputError(f"'{dataset_id}' is no Minari id such as mine/breakout-v0.") from error
    out, recipe = _home() / dataset_id, data.recipe
    storage.require_new(out)
    data.positions(None)  # Minari takes no empty data set
    starts = np.flatnonzero(data.rows["first"]).tolist()
    spans = [x for x in zip(starts, [*starts[1:], len(data.rows)], strict=True) if x[1] > x[0] + 1]
    ours = {"recipe": asdict(recipe), "held_out": data.held_out(np.array(spans)[:, 0])}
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
    for number, (start, stop) in enumerate(tqdm(spans, "export", leave=False)):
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


def _picture(observation: np.ndarray, space: Box, ours: Any) -> np.ndarray:
    return observation if ours else spaces.picture_in(space, observation)


def _recipe(metadata: dict[str, Any], space: Box, store: Any) -> Recipe:
    """The one that `collect` would have, unless wrappers came between."""
    spec = json.loads(metadata.get("env_spec") or "{}")
    plain = spec and not spec.get("additional_wrappers")
    source = str(spec["id"] if plain else metadata["dataset_id"])
    if spaces.holds_pictures(space):
        shape = frame_shape_for(spaces.picture_in(space, space.low))
        recipe = Recipe(source, spaces.PICTURES, shape, spaces.CONTEXT, NO_ACTIONS)
    else:
        recipe = spaces.vector_recipe(source, space)
    return spaces.with_actions(recipe, store.action_space)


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
            require_range(
                f"The bytes of '{name}'", item.nbytes if is_array else 0, 0, LARGEST_ARRAY
            )
