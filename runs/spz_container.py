"""The header and compression of an `.spz`: gzip around everything up to version 3, zstd after the header in 4."""

import gzip
import io
import math
import struct
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard

from utils.atomic_write import atomic_write
from utils.deflate import deflated
from utils.user_error import UserError

_MAGIC = b"NGSP"
_HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, SH degree, fraction bits, flags, streams
MAX_GAUSSIANS = 100_000_000
# Where x, y and z point: left or right, up or down, forward or back.
PLY_AXES, SPECIFIED_AXES = "RDF", "RUB"  # those that converters keep, and those of the format's description
# As the reference library stores and loads them. In its names, 9 and 10 are swapped with 15 and 16.
_AXES = ("LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF", "LBU", "RBU", "LFU", "RFU", "LBD", "RBD", "LFD", "RFD")
_AXES_EXTENSION = 0xADBE0003  # holds a place in _AXES, from 1; 0 names none
_EXTENSION = struct.Struct("<II")  # type, bytes that follow
_MAX_EXTENSIONS = 1000
_VERSION_4_REST = struct.Struct("<I12x")  # of the header: where the index starts. Extensions lie between the two
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_INDEX_ENTRY_BYTES = 16
_READ_BYTES = 1 << 22
# A gzip header that names no system. Our versions up to 0.2.0 wrote it, and stored the specified axes without saying
# so. Niantic's library and splat-transform name their system, as zlib does.
_GZIP_OF_NO_SYSTEM = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


@dataclass(frozen=True)
class PackedSpz:
    version: int
    fraction_bits: int
    antialiased: bool
    axes: str | None  # if the file tells them
    planes: list[np.ndarray]  # uint8 [N, width]: positions, alphas, colours, scales, rotations, higher SH


def pack_spz(path: Path, packed: PackedSpz) -> None:
    """Of version 3, whose gzip has a checksum."""
    count, sh_degree = len(packed.planes[0]), math.isqrt(packed.planes[-1].shape[1] // 3)
    flags = _ANTIALIASED * packed.antialiased | _HAS_EXTENSIONS * (packed.axes is not None)
    parts = [_HEADER.pack(_MAGIC, 3, count, sh_degree, packed.fraction_bits, flags, 0)]
    parts += [plane.tobytes() for plane in packed.planes]
    if packed.axes is not None:
        parts.append(_EXTENSION.pack(_AXES_EXTENSION, 4) + (_AXES.index(packed.axes) + 1).to_bytes(4, "little"))
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.writelines(deflated(b"".join(parts), gzip=True))


def unpack_spz(path: Path) -> PackedSpz:
    try:
        with path.open("rb") as file:
            start = file.peek(len(_GZIP_OF_NO_SYSTEM))
            stream = gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file
            packed = _unpack(path, stream)  # type: ignore[arg-type]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"'{path}' is cut short or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise UserError(f"cannot read '{path}': {error.strerror}.") from error
    if packed.axes is None and packed.version == 3 and start.startswith(_GZIP_OF_NO_SYSTEM):
        return replace(packed, axes=SPECIFIED_AXES)
    return packed


def _unpack(path: Path, stream: BinaryIO) -> PackedSpz:
    magic, version, count, degree, fraction_bits, flags, streams = _HEADER.unpack(_take(stream, _HEADER.size))
    if magic != _MAGIC or degree > 4 or fraction_bits > 64:
        raise UserError(f"'{path}' does not begin as an .spz file does. Copy it again, or give the model's PLY.")
    if version not in (2, 3, 4):
        raise UserError(f"'{path}' is .spz version {version}, but only 2 to 4 are read. Give the model's PLY.")
    if count > MAX_GAUSSIANS:
        raise UserError(f"'{path}' claims {count:,} Gaussians, but at most {MAX_GAUSSIANS:,} are read. Copy it again.")
    widths = (9, 1, 3, 3, 3 if version == 2 else 4, 3 * ((degree + 1) ** 2 - 1))
    sizes = [count * width for width in widths]
    if version == 4:
        (index_at,) = _VERSION_4_REST.unpack(_take(stream, _VERSION_4_REST.size))
        extensions: BinaryIO = io.BytesIO(_take(stream, index_at - stream.tell()))
        parts = _take_frames(stream, streams, sizes)
    else:
        parts, extensions = [_take(stream, size) for size in sizes], stream
    axes = _read_axes(path, extensions) if flags & _HAS_EXTENSIONS else None
    if stream.read(1):  # which also makes gzip compare its checksum
        raise EOFError("it holds more than its header says")
    planes = [np.frombuffer(part, np.uint8).reshape(count, width) for part, width in zip(parts, widths, strict=True)]
    return PackedSpz(version, fraction_bits, bool(flags & _ANTIALIASED), axes, planes)


def _read_axes(path: Path, extensions: BinaryIO) -> str | None:
    number, others = 0, []
    while start := extensions.read(_EXTENSION.size):
        kind, size = _EXTENSION.unpack(start + _take(extensions, _EXTENSION.size - len(start)))
        if kind == _AXES_EXTENSION and size == 4 and not number:
            number = int.from_bytes(_take(extensions, size), "little")
        else:
            others.append(f"{kind:#010x}")
            extensions.seek(size, io.SEEK_CUR)
        if len(others) > _MAX_EXTENSIONS:
            raise UserError(f"'{path}' has more than {_MAX_EXTENSIONS:,} extensions. Give the model's PLY.")
    if number > len(_AXES):
        raise UserError(f"'{path}' is in coordinate system {number}, but only 1 to 16 are known. Give the model's PLY.")
    if others:
        print(f"'{path}' has extensions that are left out: {', '.join(sorted(set(others)))}.")
    return _AXES[number - 1] if number else None


def _take_frames(stream: BinaryIO, frames: int, sizes: list[int]) -> list[bytearray]:
    """Consecutive zstd frames, after an index that is not needed to read them all."""
    stream.seek(frames * _INDEX_ENTRY_BYTES, io.SEEK_CUR)
    reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    try:
        parts = [_take(reader, size) for size in sizes]
        if reader.read(1):  # which also compares the last frame's checksum, if it has one
            raise EOFError("it holds more than its header says")
        return parts
    except zstandard.ZstdError as error:
        raise EOFError(error) from error


def _take(stream: BinaryIO, size: int) -> bytearray:
    """In chunks, so that a header's claim alone allocates nothing."""
    data = bytearray()
    while len(data) < size:
        if not (chunk := stream.read(min(size - len(data), _READ_BYTES))):
            raise EOFError(f"{size - len(data):,} or more bytes are missing")
        data += chunk
    return data
