"""H.264 MP4 files that browsers and phones play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np

from utils.atomic_write import atomic_write

MAX_WIDTH_PX = 3840  # hardware decoders stop at about 4K
MAX_HEIGHT_PX = 2160
_BT709 = 1  # FFmpeg's code for the colour space that players assume


@contextmanager
def write_video(path: Path, width: int, height: int, fps: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that appends a uint8 RGB frame. Frames of another size are fitted inside, on black."""
    shrink = min(1, MAX_WIDTH_PX / width, MAX_HEIGHT_PX / height)
    width, height = (max(2, (round(side * shrink) + 1) // 2 * 2) for side in (width, height))  # 4:2:0 needs even sides
    with (
        atomic_write(path) as partial,
        av.open(str(partial.absolute()), "w", options={"movflags": "faststart"}) as file,
    ):
        stream = file.add_stream("libx264", rate=fps, options={"crf": "18", "preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        context = stream.codec_context
        context.colorspace = context.color_primaries = context.color_trc = _BT709

        def append(picture: np.ndarray) -> None:
            frame = av.VideoFrame.from_ndarray(_fitted(picture, width, height), format="rgb24")
            file.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709")))

        yield append
        file.mux(stream.encode())


def _fitted(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    rows, columns = picture.shape[:2]
    if not (0 <= width - columns <= 1 and 0 <= height - rows <= 1):
        scale = min(width / columns, height / rows)
        rows, columns = max(1, round(rows * scale)), max(1, round(columns * scale))
        picture = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA)
    top, left = (height - rows) // 2, (width - columns) // 2
    return np.pad(picture, ((top, height - rows - top), (left, width - columns - left), (0, 0)))
