"""Run by test_training.py under torchrun: one process gets Ctrl-C, and then both go on."""

import os
import sys
from pathlib import Path

import pytest
import torch.distributed as dist
from toys import TINY_TILED, CtrlC

from eendream.budget import Budget
from eendream.een.train import train_een
from eendream.episodes import Episodes

dist.init_process_group("gloo")
data, out = Episodes(sys.argv[1]), Path(sys.argv[2])
stopped = CtrlC(60, 12)
stopped.at = 5 if os.environ["RANK"] == "1" else 0
with pytest.raises(KeyboardInterrupt):
    train_een(data, out, TINY_TILED, stopped, device="cpu")
assert stopped.steps_done == 5
train_een(data, out, TINY_TILED, Budget(60, 12), device="cpu")
dist.destroy_process_group()
