"""One zlib or gzip stream, compressed on all cores. Its bytes do not depend on their number."""

import struct
import zlib
from collections.abc import Iterator

from utils.thread_map import thread_map

_CHUNK_BYTES = 1 << 20
_ZLIB, _GZIP, _RAW = 15, 31, -15  # as zlib's window bits


def deflated(data: bytes, *, gzip: bool = False, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> Iterator[bytes]:
    """Each chunk ends on a whole byte, so the next one's blocks can follow it. The first brings the header."""

    def compress(start: int) -> bytes:
        compressor = zlib.compressobj(wbits=_RAW if start else _GZIP if gzip else _ZLIB, strategy=strategy)
        return compressor.compress(data[start : start + _CHUNK_BYTES]) + compressor.flush(zlib.Z_SYNC_FLUSH)

    yield from thread_map(compress, range(0, len(data) or 1, _CHUNK_BYTES))
    yield zlib.compressobj(wbits=_RAW).flush()  # an empty last block
    yield struct.pack("<II", zlib.crc32(data), len(data) % 2**32) if gzip else struct.pack(">I", zlib.adler32(data))
