"""`evaluate twin` names what is wrong with a dream, and nothing else."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from toys import FORK, block

from eendream import Prediction, WorldModel, evaluate_twin
from eendream.envs.base import FrameEnv
from eendream.tools import evaluate

FRAMES = torch.tensor(np.stack([block(column) for column in range(13)]))


class Walk(FrameEnv):
    """GO pays, and moves the block on. It ends at the far side."""

    def __init__(self):
        super().__init__(FORK, None, None)

    def reset(self, *, seed=None, options=None):
        self.column = 0
        return np.concatenate([block(0)] * 2), {}

    def step(self, action):
        before, self.column = self.column, self.column + action
        return (
            np.concatenate([block(before), block(self.column)]),
            action,
            self.column == 12,
            False,
            {},
        )


class Dream(WorldModel):
    def __init__(self, fault):
        super().__init__(FORK)
        self.fault = fault

    def stored_start(self, indices):
        return {"frames": FRAMES[0 * indices, None].repeat(1, 2, 1, 1, 1)}

    def step(self, state, actions, latent):
        last = state["frames"][:, -1]
        column = (last[:, 0, 6].argmax(1) + actions * (self.fault != "freezes")).clamp(max=12)
        frames = torch.stack([last, FRAMES[column]], dim=1)
        return Prediction({"frames": frames}, actions | (self.fault == "pays"), column == 12)


@pytest.mark.parametrize(
    "fault, said",
    [
        ("pays", "Holding WAIT: the dream pays too much (reward in 100 steps: 100, and really 0)."),
        (
            "freezes",
            "Holding GO: the dream moves too little, or freezes (change in a step: 0, and "
            "really 8).",
        ),
        (
            "freezes",
            "Holding GO: the dream ends too seldom (ends in 100 steps: 0, and really 8.33).",
        ),
    ],
)
def test_a_fault_is_named(fault, said):
    assert said in evaluate_twin(Dream(fault), Walk, episodes=4, steps=40)["faults"]


def test_a_true_dream_has_no_fault():
    assert evaluate_twin(Dream(None), Walk, episodes=4, steps=40)["faults"] == []


def test_the_command_writes_its_figures_and_a_picture(tmp_path, capsys):
    evaluate.main(f"twin breakout --episodes 2 --steps 8 --json {tmp_path}/twin.json".split())
    idle = json.loads((tmp_path / "twin.json").read_text())["policies"]["holding NOOP"]
    assert idle["reward"] == idle["ends"] == {"real": 0, "dream": 0}
    assert "holding FIRE" in capsys.readouterr().out
    assert Image.open(tmp_path / "twin.png").height > 12 * 168
