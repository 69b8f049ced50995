"""The processes that train one model together under `torchrun`. Alone, all this does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn

from eendream.errors import InputError


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_rank_0(self) -> bool:
        """Only it writes files and shows progress."""
        return self.rank == 0

    def share(self, batch: int) -> slice:
        """Our rows of a batch."""
        if batch % self.size:
            raise InputError(f"A batch of {batch} does not divide among {self.size} processes.")
        return slice(self.rank * batch // self.size, (self.rank + 1) * batch // self.size)

    def averaging(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the group."""
        if self.size == 1:
            return module
        if self.device.type == "cuda":  # torch has no such layer for CPUs
            module = nn.SyncBatchNorm.convert_sync_batchnorm(module)
        # A stage, or a batch without marks, leaves some weights unused.
        return nn.parallel.DistributedDataParallel(
            module, find_unused_parameters=True, broadcast_buffers=False
        )

    def gather(self, rows: Tensor) -> Tensor:
        """Everyone's rows, in order."""
        if self.size == 1:
            return rows
        ours = rows.to(self.device).contiguous()
        parts = [torch.empty_like(ours) for _ in range(self.size)]
        dist.all_gather(parts, ours)
        return torch.cat(parts)

    def largest(self, *values: float) -> list[float]:
        return self.gather(torch.tensor([values], dtype=torch.float64)).amax(0).tolist()

    def mean(self, *values: float) -> list[float]:
        if not values:
            return []
        return self.gather(torch.tensor([values], dtype=torch.float64)).mean(0).tolist()


@contextmanager
def join_group(device: torch.device) -> Iterator[ProcessGroup]:
    """A process group that the caller has set up is used, and left as it is."""
    if dist.is_initialized():
        yield ProcessGroup(device, dist.get_rank(), dist.get_world_size())
        dist.barrier()  # gloo's threads abort the process if they free our tensors as Python exits
        return
    if not dist.is_torchelastic_launched():
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        if int(os.environ["LOCAL_WORLD_SIZE"]) > (count := torch.cuda.device_count()):
            raise InputError(
                f"Each process needs a GPU of its own, and this machine has {count}. "
                "Lower --nproc-per-node, or give --device cpu."
            )
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        with join_group(device) as group:
            yield group
    finally:
        dist.destroy_process_group()
