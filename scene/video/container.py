"""Opening a video file, and listing its packets without decoding them. A file that is cut short is refused here."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.container import InputContainer

from utils.user_error import UserError

_DURATION_SLACK_S = 0.2  # a header's duration may count the padding of the sound
# Before PyAV 19, which has no such argument, a tag that is not in UTF-8 would stop the video from opening.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


class PacketEntry(NamedTuple):
    pts: int | None
    is_keyframe: bool
    plays: bool  # a trimmed video keeps the packets back to a keyframe, and its edit list hides them


@contextmanager
def open_video(video: Path, *, probe: bool = True) -> Iterator[InputContainer]:
    """Probing decodes the first frames, for what the headers do not say of the pictures. A decoder needs none of it."""
    options = {} if probe else {"skip_frame": "all"}
    try:
        with av.open(str(video.absolute()), options=options, **_LENIENT_TAGS) as container:  # "a:b.mp4" is no protocol
            if not container.streams.video:
                raise UserError(f"'{video}' has no pictures. Give a video or a folder of photos.")
            yield container
    except av.FFmpegError as error:
        raise UserError(
            f"cannot read '{video}' as a video: {error.strerror}. Give a whole video file or a folder of photos."
        ) from error


def list_packets(video: Path, container: InputContainer) -> list[PacketEntry]:
    """Those of the first video stream, in decoding order."""
    stream, entries, end_s = container.streams.video[0], [], 0.0
    is_matroska = "matroska" in container.format.name
    for packet in container.demux(list(container.streams) if is_matroska else stream):
        if packet.size and packet.stream is stream:
            entries.append(PacketEntry(packet.pts, packet.is_keyframe, not packet.is_discard))
        if packet.pts is not None and packet.time_base:
            end_s = max(end_s, (packet.pts + (packet.duration or 0)) * float(packet.time_base))

    # FFmpeg takes the end of the file for the end of the video, whatever the header has promised.
    size = video.stat().st_size
    if (indexed := max((entry.pos + entry.size for entry in stream.index_entries), default=0)) > size:
        raise _cut_short(video, f"{size:,} of at least {indexed:,} bytes")
    if is_matroska:  # whose duration is that of the longest stream
        promised_s = (container.duration or 0) / av.time_base
    else:
        promised_s = stream.frames * float(stream.time_base or 0) if container.format.name == "avi" else 0
    if promised_s - end_s > _DURATION_SLACK_S + 1 / float(stream.guessed_rate or 1):
        raise _cut_short(video, f"{end_s:.1f} of its {promised_s:.1f} seconds")
    return entries


def _cut_short(video: Path, amount: str) -> UserError:
    return UserError(f"the video '{video}' is cut short: the file holds {amount}. Copy or download it again.")
