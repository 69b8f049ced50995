"""Torch functions on ONNX Runtime, which has far less cost a call, and needs no GIL."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from eendream.runtime.tracing import trace

# Or it would report to its makers. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()

Result = TypeVar("Result")


class Traced:
    """A function of tensors as one of arrays. Its first call traces it, with its weights then."""

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        self.function = function
        self.session: onnxruntime.InferenceSession | None = None

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        if self.session is None:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # the caller's threads share a batch better
            options.enable_mem_pattern = False  # it would keep a plan for each count of tiles
            options.log_severity_level = 3
            examples = [torch.from_numpy(np.zeros((2, *x.shape[1:]), x.dtype)) for x in arrays]
            graph = trace(self.function, examples).SerializeToString()
            self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return self.session.run(None, {f"input{n}": x for n, x in enumerate(arrays)})


class TracedModule:
    """A small module with one output, traced anew whenever its weights have changed."""

    def __init__(self) -> None:
        self.versions: list[tuple[int, int]] | None = None

    def __call__(self, module: nn.Module, *arrays: np.ndarray) -> np.ndarray:
        tensors = (*module.parameters(), *module.buffers())
        versions = [(x.data_ptr(), 0 if x.is_inference() else x._version) for x in tensors]
        if versions != self.versions:
            self.traced, self.versions = Traced(lambda *inputs: [module(*inputs)]), versions
        return self.traced(*arrays)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return TracedModule, ()


def in_parts(work: Callable[[slice], Result], count: int, least: int, most: int) -> list[Result]:
    """Share rows among torch's number of threads, from `least` to `most` of them at a time."""
    threads = torch.get_num_threads()
    size = min(max(math.ceil(count / threads), least), most)
    parts = [slice(start, start + size) for start in range(0, count, size)]
    if len(parts) < 2 or threads == 1:
        return list(map(work, parts))
    # A pool for each call costs little, and leaves no threads to break a fork.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, parts))
