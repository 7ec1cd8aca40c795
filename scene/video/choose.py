"""Choosing a video's frames in one pass.

How far the picture moves in all is known only at the end, and a long video does not fit in memory. So each thread
measures the frames of its segment, and holds on to the sharpest few. Only a pan that is too quick for those has its
segment decoded a second time.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from av import VideoFrame

from scene.prepare.stage import stage
from scene.video.frames import ChosenFrame
from scene.video.measure import positions, sharpness, small_luma, thumbnail
from scene.video.spread import spread
from scene.video.video_file import Decoded, VideoFile
from utils.thread_map import thread_map
from utils.user_error import UserError

_LEAST_FRAMES = 3
_HELD_PER_CHOSEN = 3
_SAMPLES_PER_HELD = 4  # the frames whose motion is measured
_SPARE_FRAMES = 200
_LEAST_SEGMENT_FRAMES = 96  # opening a decoder costs as much as about ten frames


@dataclass(frozen=True, eq=False)
class _Sample:
    number: int
    sharpness: float
    grey: np.ndarray
    picture: VideoFrame | np.ndarray | None  # as decoded, or as sRGB if that is smaller; None unless it is held


def choose_frames(video: Path, count: int, max_size: int) -> list[ChosenFrame]:
    """At most `count` sharp frames, spread by how far the picture has moved. `max_size` 0 keeps the full size."""
    file = VideoFile(video)
    total = file.frame_count
    if total < _LEAST_FRAMES:
        raise UserError(f"'{video}' has fewer than {_LEAST_FRAMES} frames. Give a video or a folder of photos.")
    if file.format.hdr_name:
        print(f"The video is HDR ({file.format.hdr_name}); its frames are tone-mapped to sRGB")
    frames_per_held = max(1, total / (_HELD_PER_CHOSEN * count))
    may_skip = frames_per_held >= _SAMPLES_PER_HELD
    # Each segment adds one held frame, and the packets of two to a thread are in memory.
    segment_frames = max(_LEAST_SEGMENT_FRAMES, math.ceil(min(4 * frames_per_held, frames_per_held + _SPARE_FRAMES)))

    def hold(sample: _Sample) -> _Sample:
        if isinstance(frame := sample.picture, VideoFrame) and _is_smaller_as_srgb(frame, max_size):
            return replace(sample, picture=file.format.pixels(frame, max_size))
        return sample

    def sample_segment(frames: Iterator[Decoded]) -> list[_Sample]:
        samples = []
        for _, block in groupby(frames, key=lambda decoded: decoded[0] // frames_per_held):
            parts = groupby(block, key=lambda decoded: decoded[0] * _SAMPLES_PER_HELD // frames_per_held)
            found = [_sharpest(part) for _, part in parts]
            best = max(found, key=lambda sample: sample.sharpness)
            samples += [hold(sample) if sample is best else replace(sample, picture=None) for sample in found]
            bar.update(min(round(frames_per_held), total - bar.n))
        return samples

    def finish(number: int) -> ChosenFrame:
        picture = pictures.pop(number)
        return ChosenFrame(
            number, file.format.pixels(picture, max_size) if isinstance(picture, VideoFrame) else picture
        )

    def cut_segment(frames: Iterator[Decoded]) -> list[ChosenFrame]:
        wanted = islice((decoded for decoded in frames if decoded[0] in missing), len(missing))
        return [ChosenFrame(number, file.format.pixels(frame, max_size)) for number, frame in wanted]

    with stage(f"Choosing up to {min(count, total)} sharp frames of {total:,}", total, "frame") as bar:
        chosen = _chosen(file.map_segments(sample_segment, segment_frames, may_skip=may_skip), count)
        if len(chosen) < min(count, _LEAST_FRAMES):
            raise UserError(
                f"the picture in '{video}' hardly moves: its {total:,} frames show {len(chosen)} different views, and "
                f"at least {_LEAST_FRAMES} are needed. Film while you walk around the scene."
            )
        pictures = {number: picture for number, picture in chosen.items() if picture is not None}
        missing = chosen.keys() - pictures.keys()
        del chosen
        frames = list(thread_map(finish, list(pictures)))
        if missing:
            frames += file.map_segments(cut_segment, segment_frames, only=missing)
    return sorted(frames, key=lambda frame: frame.number)


def _sharpest(frames: Iterator[Decoded]) -> _Sample:
    samples = (_Sample(number, sharpness(grey := small_luma(frame)), grey, frame) for number, frame in frames)
    best = max(samples, key=lambda sample: sample.sharpness)
    return replace(best, grey=thumbnail(best.grey))


def _is_smaller_as_srgb(frame: VideoFrame, max_size: int) -> bool:
    """By enough to pay for converting a frame that may not be chosen."""
    scale = min(1, max_size / max(frame.width, frame.height)) or 1
    return 2 * 24 * scale**2 < frame.format.padded_bits_per_pixel


def _chosen(samples: list[_Sample], count: int) -> dict[int, VideoFrame | np.ndarray | None]:
    if not samples:
        return {}
    places = positions([sample.grey for sample in samples])
    is_held = [sample.picture is not None for sample in samples]
    kept = spread(places, [sample.sharpness for sample in samples], is_held, count)
    return {samples[index].number: samples[index].picture for index in kept}
