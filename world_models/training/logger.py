"""A run's curves, for TensorBoard."""

import time
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from eendream import storage


class Logger:
    """Torch's `SummaryWriter` writes from a thread, where a full disk gives only tracebacks."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"

    def add(self, step: int, prefix: str = "", **figures: float) -> None:
        values = [Summary.Value(tag=prefix + x, simple_value=figures[x]) for x in figures]
        event = Event(step=step, wall_time=time.time(), summary=Summary(value=values))
        with storage.naming(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
