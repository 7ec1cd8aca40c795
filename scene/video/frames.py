"""Frames by their numbers, and as photo files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from scene.video.video_file import VideoFile
from utils.thread_map import thread_map
from utils.user_error import UserError

_JPEG = cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444


@dataclass(frozen=True, eq=False)
class ChosenFrame:
    number: int  # its index among the frames that play
    pixels: np.ndarray  # uint8 [H, W, 3] in sRGB, upright, with square pixels

    @property
    def name(self) -> str:
        return f"frame_{self.number:06d}.jpg"

    @staticmethod
    def number_in(name: str) -> int:
        return int(Path(name).stem.removeprefix("frame_"))


def cut_frames(video: Path, numbers: Iterable[int], max_size: int) -> Iterator[ChosenFrame]:
    """Each once, in the order of playing, with the pixels that `choose_frames` gives. Few are in memory at a time."""
    file, missing = VideoFile(video), set(numbers)
    wanted = frozenset(missing)
    decoded = islice(((number, frame) for number, frame in file.decode() if number in wanted), len(wanted))
    for frame in thread_map(lambda each: ChosenFrame(each[0], file.format.pixels(each[1], max_size)), decoded):
        missing.remove(frame.number)
        yield frame
    if missing:
        raise UserError(
            f"the video '{video}' has no frame {min(missing)}: {file.frame_count:,} frames play. "
            "Give the whole, unchanged video."
        )


def write_frames(frames: Iterable[ChosenFrame], folder: Path) -> None:
    """As JPEG files under their names, the same bytes every time."""

    def write(frame: ChosenFrame) -> None:
        _, data = cv2.imencode(".jpg", cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR), _JPEG)
        (folder / frame.name).write_bytes(data.data)

    folder.mkdir(parents=True, exist_ok=True)
    list(thread_map(write, frames))
