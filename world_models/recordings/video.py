"""Streaming the frames of a video."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from eendream.errors import InputError
from eendream.recordings.recording import LARGEST_PICTURE, Recording, Steps
from eendream.recordings.table import read_table

VIDEOS = (".mp4", ".avi", ".mov", ".mkv", ".webm")
# ffmpeg goes by a file's content, and a playlist among its other formats would open further files.
READING = ["-protocol_whitelist", "file", "-format_whitelist", "mov,avi,matroska"]
READING += ["-max_pixels", str(LARGEST_PICTURE)]
# Each stored frame once, where ffmpeg would repeat or drop some to keep a rate.
EACH_FRAME = ["-map", "0:v:0", "-fps_mode", "passthrough", "-enc_time_base", "demux"]


def read_video(path: Path, table: Path | None) -> Recording:
    def frames() -> Iterator[np.ndarray]:
        pixels = imageio_ffmpeg.read_frames(
            path.absolute(), input_params=READING, output_params=EACH_FRAME
        )
        width, height = next(pixels)["size"]
        for picture in pixels:
            yield np.frombuffer(picture, np.uint8).reshape(height, width, 3)

    length = _counted(path)
    steps = Steps(path) if table is None else read_table(table, length)
    steps.origins["frames"] = "video"
    return Recording(path, length, frames, steps)


def _counted(path: Path) -> int:
    """Decodes the whole file, so that damage shows before anything is written."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", "-xerror", *READING]
    command += ["-i", str(path.absolute()), *EACH_FRAME, "-progress", "-", "-f", "null", "-"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    counts = re.findall(r"^frame=(\d+)", done.stdout, re.MULTILINE)
    cut = re.search("partial file|prematurely", done.stderr) or _cut(path)
    if done.returncode or not counts or cut:
        cause = re.sub(r"\[.*?\] ", "", done.stderr.partition("\n")[0])
        raise InputError(f"{path} is cut off, damaged, too large or no video ({cause}).")
    return int(counts[-1])


def _cut(path: Path) -> bool:
    """An AVI file states its size, and ffmpeg misses a cut that falls between two frames."""
    with path.open("rb") as file:
        head = file.read(8)
    return (
        head[:4] == b"RIFF" and path.stat().st_size < int.from_bytes(head[4:], "little") < 2**32 - 1
    )
