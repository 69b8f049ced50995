"""The one batched dream under every kind of dream environment."""

import os
from typing import Any, NamedTuple

import numpy as np
import torch

from eendream import storage
from eendream.een.whole_game import WholeGame
from eendream.envs.base import Size
from eendream.envs.snapshot import Snapshot
from eendream.envs.sources import SOURCES, Source
from eendream.episodes import Data, open_data
from eendream.errors import InputError, require_range
from eendream.latent_actions.moves import Moves
from eendream.models import open_model
from eendream.models.protocol import Encoded, Latent, State, WorldModel, put_rows, require_frames
from eendream.models.rollouts import draw_latent, observed_state, on_device, real_state
from eendream.models.stored import ModelLike, model_name
from eendream.models.wrappers import StepFunction, with_task

LATENT_MODES = ("sampled", "uniform", "encoded", "zero", "action")
MOST_ENVIRONMENTS = 16_384

# A forked worker, as Gymnasium's async batch makes, would wait for torch's threads for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


class Outcome(NamedTuple):
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # the recording that z is encoded from has ended
    info: dict[str, np.ndarray]  # z, and the uncertainty if the model has one


def open_world(given: ModelLike, source: Source | None, device: str | None = None) -> WorldModel:
    """A model that must fit a source, with that source's task."""
    model = open_model(given, device)
    if source is not None:
        model = model if source.task is None else source.task(model)
        wanted = source.recipe_like(model.recipe)
        model.recipe.require_same(wanted, model_name(given), source.env_id)
    return model


class Dreams:
    """A batch of dreams of one model. All chance comes from the generator that a call is given."""

    def __init__(
        self,
        count: int,
        model: ModelLike | None = None,
        latent: str = "sampled",
        data: Data | None = None,
        starts: np.ndarray | None = None,
        device: str | None = None,
        moves: int | None = None,
        imitates: str | None = None,
        whole_game: bool = False,
        reward_fn: StepFunction = None,
        terminated_fn: StepFunction = None,
    ) -> None:
        require_range("num_envs", count, 1, MOST_ENVIRONMENTS)
        if model is None and imitates is not None:
            model = storage.shipped("model")[str(SOURCES[imitates].model)]
        if model is None:
            raise InputError("Say which model to dream with, as in model='runs/mine'.")
        if latent not in LATENT_MODES:
            raise InputError(f"latent must be one of {', '.join(LATENT_MODES)}, not {latent!r}.")
        if (latent == "encoded" or starts is not None) and data is None:
            raise InputError("latent='encoded', like starts=, needs data=: recorded episodes.")
        if moves is not None and latent != "action":
            raise InputError("moves= needs latent='action'.")
        if whole_game and (data is not None or latent == "action"):
            raise InputError("whole_game goes with neither data= nor latent='action'.")
        self.count, self.latent = count, latent
        self.model = open_world(model, SOURCES[imitates] if imitates else None, device)
        if whole_game:
            self.model = WholeGame(self.model)
        self.model = with_task(self.model, reward_fn, terminated_fn)
        self.moves = Moves(self.model, moves) if latent == "action" else None
        self.recipe = (self.moves or self.model).recipe
        self.data = None if data is None else open_data(data)
        if self.data is not None:
            self.model.recipe.require_same(self.data.recipe, model_name(model), self.data.name)
            usable = self.data.positions(None, self.model.predicted)
            self.data_starts = np.intersect1d(self.data.starts, usable)
            if starts is not None:
                if not (np.ndim(starts) == 1 and np.isin(starts, usable).all()):
                    raise InputError("starts= must be a list of the data's positions.")
                self.data_starts = np.asarray(starts, np.int64)
        self._positions = np.zeros(count, np.int64)  # in the data
        self.state: State = {}

    @torch.no_grad()
    def reset(
        self,
        rng: np.random.Generator,
        which: np.ndarray | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        """Put all dreams, or those numbered in `which`, in the states that `options` asks for."""
        count, options = self.count if which is None else len(which), options or {}
        if count == 0:
            return
        if "state" in options:
            fresh = self._fitted(options["state"], count)
        elif "observations" in options:
            if self.latent == "encoded":
                raise InputError("latent='encoded' follows its data, so it takes no observations.")
            seen, taken = options["observations"], options.get("actions")
            if self.moves is not None:
                taken = self.model.recipe.blank_actions(max(len(seen) - 1, 0))
            state = observed_state(self.model, seen, taken)
            fresh = self._fitted(Snapshot(state, np.zeros(1, np.int64)), count)
        else:
            fresh = self._starts(rng, count, options.get("start"))
        require_frames(self.model, fresh.state, count)
        if which is None:
            self.state, self._positions = fresh.state, fresh.positions
        else:
            self._positions[which] = fresh.positions
            put_rows(self.state, which, fresh.state)

    @torch.no_grad()
    def step(self, actions: np.ndarray, rng: np.random.Generator) -> Outcome:
        self._require_reset()
        truncated, taken = np.zeros(self.count, bool), on_device(self.model, actions)
        latent: Latent
        if self.moves is not None:
            taken, latent = self.moves.inputs(actions)
        elif self.latent == "encoded" and self.data is not None:
            ahead = self.model.predicted
            last = self.data.stops[self.data.episode_of(self._positions)] - 1 - ahead
            truth = self.data.future(self._positions, ahead).frames
            truncated = self._positions >= last
            self._positions = np.minimum(self._positions + 1, last)
            latent = Encoded(on_device(self.model, truth))
        else:
            latent = draw_latent(self.model, self.latent, self.count, rng)
        prediction = self.model.step(self.state, taken, latent)
        require_frames(self.model, prediction.state, self.count)
        info = {"z": prediction.z, "uncertainty": self.model.uncertainty(self.state, taken)}
        self.state = prediction.state
        rewards, ends = (
            x.cpu().numpy().ravel() for x in (prediction.rewards, prediction.terminated)
        )
        arrays = {name: x.cpu().numpy() for name, x in info.items() if x is not None}
        return Outcome(rewards.astype(float), ends.astype(bool), truncated, arrays)

    def snapshot(self) -> Snapshot:
        self._require_reset()
        return Snapshot(self.state, self._positions)[:]

    def observations(self, which: Any = slice(None), tensor: bool = False) -> Any:
        """A new array (dreams, *observation shape), or a new tensor on the model's device."""
        frames = self.state["frames"][which]
        if tensor:
            return self.recipe.observation(frames).clone(memory_format=torch.contiguous_format)
        return self.recipe.observation(frames.cpu().numpy()).copy()

    def pictures(self, size: Size | None) -> list[np.ndarray]:
        return self.model.pictures(self.state, size)

    def infos(self) -> dict[str, np.ndarray]:
        """A learned state that is small enough to read, and a whole game's lives."""
        names = {"state", "lives"} & set(self.state)
        return {name: self.state[name].cpu().numpy().copy() for name in names}

    def _require_reset(self) -> None:
        if not self.state:
            raise InputError("Call reset() first.")

    def _starts(self, rng: np.random.Generator, count: int, wanted: int | None) -> Snapshot:
        choices = self.model.start_count if self.data is None else len(self.data_starts)
        if choices == 0:
            raise InputError("The model has no start states. Train it, or give data=.")
        starts = rng.integers(choices, size=count)
        if wanted is not None:
            if np.ndim(wanted) or wanted % 1:
                raise InputError(f"options['start'] must be one whole number, not {wanted!r}.")
            require_range("options['start']", wanted, 0, choices - 1)
            starts[:] = wanted
        if self.data is None:
            return Snapshot(self.model.stored_start(on_device(self.model, starts)), 0 * starts)
        positions = self.data_starts[starts]
        return Snapshot(real_state(self.model, self.data, positions), positions)

    def _fitted(self, saved: Snapshot, count: int) -> Snapshot:
        """A copy on our device, with a state for each of `count` dreams."""

        def layout(state: State) -> dict[str, torch.Size]:
            return {name: value.shape[1:] for name, value in state.items()}

        example = self.state or self.model.stored_start(on_device(self.model, np.zeros(1, int)))
        if not isinstance(saved, Snapshot) or layout(saved.state) != layout(example):
            raise InputError("options['state'] must come from snapshot() of a dream like this one.")
        if len(saved) not in (1, count):
            raise InputError(f"options['state'] holds {len(saved)} dreams. Give 1 or {count}.")
        copy = saved[np.arange(count) % len(saved)]
        state = {name: value.to(self.model.device) for name, value in copy.state.items()}
        return Snapshot(state, copy.positions)
