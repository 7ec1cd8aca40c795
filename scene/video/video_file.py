"""Decoding a video: from its start, or in segments between keyframes, each on its own thread."""

import math
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice, pairwise, takewhile
from pathlib import Path
from typing import TypeVar

from av import Packet, VideoFrame, VideoStream

from scene.video.container import PacketEntry, list_packets, open_video
from scene.video.picture_format import PictureFormat
from utils.thread_map import thread_count, thread_map

Decoded = tuple[int, VideoFrame]  # with its index among the frames that play
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Segment:
    packets: range  # in decoding order; it overlaps the next segment's where the group of pictures is open
    numbers: dict[int | None, int]  # of its own frames, by their pts
    keyframe_time: int | None


class _DependentSegmentError(Exception):
    """A segment did not give its frames: not all that a file calls a keyframe can start a decoder."""


class VideoFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_video(path) as container:
            self._packets = list_packets(path, container)
            self.format = PictureFormat.of(container.streams.video[0])
        self.frame_count = sum(packet.plays for packet in self._packets)  # headers lack it, or count hidden frames
        self._is_divisible = len({packet.pts for packet in self._packets} - {None}) == len(self._packets)

    def decode(self) -> Iterator[Decoded]:
        with open_video(self.path) as container:
            _use_threads(container.streams.video[0], thread_count())
            yield from enumerate(container.decode(video=0))

    def map_segments(
        self,
        work: Callable[[Iterator[Decoded]], list[_Result]],
        least_frames: int,
        only: Set[int] | None = None,
        *,
        may_skip: bool = False,
    ) -> list[_Result]:
        """What `work` makes of each segment's frames, joined in order; with `only`, of segments with those numbers.

        Where the segments end depends on the file and on `least_frames`, and never on the machine. `may_skip` leaves
        out the frames that no other refers to, which are the most compressed.
        """
        segments = _segments(self._packets, least_frames) if self._is_divisible else []
        if len(segments) > 1:
            wanted = [each for each in segments if only is None or not only.isdisjoint(each.numbers.values())]
            threads = min(thread_count(), math.ceil(2 * thread_count() / len(wanted)))
            try:
                decode = partial(self._decode_segment, threads=threads, may_skip=may_skip)
                results = thread_map(lambda job: work(decode(*job)), self._read(wanted))
                return list(chain.from_iterable(results))
            except _DependentSegmentError:
                self._is_divisible = False
        return work(self.decode())

    def _read(self, segments: list[_Segment]) -> Iterator[tuple[_Segment, list[Packet]]]:
        """One reader hands out the packets, because seeking is inexact in many containers."""
        with open_video(self.path) as container:
            packets, position = (packet for packet in container.demux(video=0) if packet.size), 0
            held: list[Packet] = []
            for segment in segments:
                start, stop = segment.packets.start, segment.packets.stop
                held = held[len(held) - max(0, position - start) :]
                held += islice(packets, max(0, start - position), stop - position)
                position = stop
                yield segment, held

    def _decode_segment(
        self, segment: _Segment, packets: Iterable[Packet], *, threads: int, may_skip: bool
    ) -> Iterator[Decoded]:
        with open_video(self.path, probe=False) as container:
            stream, left = container.streams.video[0], dict(segment.numbers)
            _use_threads(stream, threads)
            stream.codec_context.skip_frame = "NONREF" if may_skip else "DEFAULT"
            decoded = (frame for packet in (*packets, None) for frame in stream.codec_context.decode(packet))
            try:
                yield from ((left.pop(frame.pts), frame) for frame in decoded if frame.pts in left)
            except ValueError as error:  # FFmpeg's "invalid data": decoding from the start tells if it is damage
                raise _DependentSegmentError from error
            if left and (not may_skip or segment.keyframe_time in left):
                raise _DependentSegmentError


def _use_threads(stream: VideoStream, threads: int) -> None:
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = threads


def _segments(packets: list[PacketEntry], least_frames: int) -> list[_Segment]:
    starts = [0]
    for index, packet in enumerate(packets):
        if packet.is_keyframe and index - starts[-1] >= least_frames:
            starts.append(index)
    # Frames that follow a keyframe in the file, but play before it, need the segment before as well.
    leading = {start: _leading_frames(packets, start) for start in starts[1:]}
    segments, first = [], 0
    for start, stop in pairwise([*starts, len(packets)]):
        own = [packets[start], *packets[start + 1 + len(leading.get(start, [])) : stop], *leading.get(stop, [])]
        times = sorted(packet.pts or 0 for packet in own if packet.plays)
        end = stop + 1 + len(leading[stop]) if leading.get(stop) else stop
        if times:
            segments.append(_Segment(range(start, end), dict(zip(times, count(first))), packets[start].pts))
        first += len(times)
    return segments


def _leading_frames(packets: list[PacketEntry], keyframe: int) -> list[PacketEntry]:
    following = (packets[index] for index in range(keyframe + 1, len(packets)))
    time = packets[keyframe].pts or 0
    return list(takewhile(lambda packet: not packet.is_keyframe and (packet.pts or 0) < time, following))
