"""Torch functions on ONNX Runtime, which has far less cost a call, and needs no GIL."""

import os
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from eendream.een.tiled.fast.tracing import trace

# Or it would report to its makers. It reads this as it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

onnxruntime.disable_telemetry_events()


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
