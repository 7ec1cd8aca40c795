"""The header and compression of an `.spz`: gzip around everything up to version 3, zstd after the header in 4."""

import gzip
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from utils.user_error import UserError

MAGIC = b"NGSP"
HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, SH degree, fraction bits, flags, streams
MAX_GAUSSIANS = 100_000_000
_ANTIALIASED, _HAS_EXTENSIONS = 1, 2
_INDEX_ENTRY_BYTES = 16
_PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class PackedSpz:
    version: int
    fraction_bits: int
    antialiased: bool
    planes: list[np.ndarray]  # uint8 [N, width]: positions, alphas, colours, scales, rotations, higher SH


def unpack_spz(path: Path) -> PackedSpz:
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(2)[:2] == b"\x1f\x8b"
            return _unpack(path, gzip.open(file) if is_gzip else file)  # type: ignore[arg-type]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"'{path}' is cut short or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise UserError(f"cannot read '{path}': {error.strerror}.") from error


def _unpack(path: Path, stream: BinaryIO) -> PackedSpz:
    magic, version, count, degree, fraction_bits, flags, streams = HEADER.unpack(_take(stream, HEADER.size))
    if magic != MAGIC or degree > 4 or fraction_bits > 64:
        raise UserError(f"'{path}' does not begin as an .spz file does. Copy it again, or give the model's PLY.")
    if version not in (2, 3, 4):
        raise UserError(f"'{path}' is .spz version {version}, but only 2 to 4 are read. Give the model's PLY.")
    if count > MAX_GAUSSIANS:
        raise UserError(f"'{path}' claims {count:,} Gaussians, but at most {MAX_GAUSSIANS:,} are read. Copy it again.")
    if flags & _HAS_EXTENSIONS:
        print(f"'{path}' has extensions, which are left out. Its axes are taken to be the usual right-up-back.")
    widths = (9, 1, 3, 3, 3 if version == 2 else 4, 3 * ((degree + 1) ** 2 - 1))
    sizes = [count * width for width in widths]
    parts = _take_frames(stream, streams, sizes) if version == 4 else [_take(stream, size) for size in sizes]
    stream.read(1)  # gzip compares its checksum only on reaching the end
    planes = [np.frombuffer(part, np.uint8).reshape(count, width) for part, width in zip(parts, widths, strict=True)]
    return PackedSpz(version, fraction_bits, bool(flags & _ANTIALIASED), planes)


def _take_frames(stream: BinaryIO, frames: int, sizes: list[int]) -> list[bytearray]:
    """Consecutive zstd frames, after an index that is not needed to read them all."""
    import zstandard  # training and every other format do without it

    stream.seek(int.from_bytes(_take(stream, 4), "little") + frames * _INDEX_ENTRY_BYTES)
    reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    try:
        return [_take(reader, size) for size in sizes]
    except zstandard.ZstdError as error:
        raise EOFError(error) from error


def _take(stream: BinaryIO, size: int) -> bytearray:
    """In pieces, so that a header's claim alone allocates nothing."""
    data = bytearray()
    while len(data) < size:
        if not (piece := stream.read(min(size - len(data), _PIECE_BYTES))):
            raise EOFError(f"{size - len(data):,} or more bytes are missing")
        data += piece
    return data
