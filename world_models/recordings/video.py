"""Streaming the frames of a video or a GIF."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from eendream.errors import InputError
from eendream.recordings.recording import LARGEST_PICTURE, Recording, Steps

VIDEOS = (".mp4", ".avi", ".gif", ".mov", ".mkv", ".webm")
# ffmpeg goes by a file's content, and a playlist among its other formats would open further files.
READING = ["-protocol_whitelist", "file", "-format_whitelist", "mov,avi,gif,matroska"]
READING += ["-max_pixels", str(LARGEST_PICTURE)]
# Each stored frame once, where ffmpeg would repeat or drop some to keep a rate.
EACH_FRAME = ["-map", "0:v:0", "-fps_mode", "passthrough", "-enc_time_base", "demux"]


def read_video(path: Path, steps: Steps) -> Recording:
    def frames() -> Iterator[np.ndarray]:
        pixels = imageio_ffmpeg.read_frames(
            path.absolute(), input_params=READING, output_params=EACH_FRAME
        )
        width, height = next(pixels)["size"]
        for picture in pixels:
            yield np.frombuffer(picture, np.uint8).reshape(height, width, 3)

    return Recording(path, _counted(path), frames, steps)


def _counted(path: Path) -> int:
    """Decodes the whole file, so that damage shows before anything is written."""
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", "-xerror", *READING]
    command += ["-i", str(path.absolute()), *EACH_FRAME, "-progress", "-", "-f", "null", "-"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    counts = re.findall(r"^frame=(\d+)", done.stdout, re.MULTILINE)
    if done.returncode or not counts or "partial file" in done.stderr:
        cause = re.sub(r"\[.*?\] ", "", done.stderr.partition("\n")[0])
        raise InputError(f"{path} is cut off, damaged, too large or no video ({cause}).")
    return int(counts[-1])
