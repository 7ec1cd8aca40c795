import gzip
import zlib

import numpy as np
import pytest

from utils.deflate import deflated


@pytest.mark.parametrize("size", [0, 5, 2**20, 2**21 + 7])
def test_chunks_make_one_stream_that_any_reader_takes(size):
    data = (np.arange(size) % 251).astype(np.uint8).tobytes()
    assert zlib.decompress(b"".join(deflated(data, strategy=zlib.Z_RLE))) == data
    packed = b"".join(deflated(data, gzip=True))
    assert gzip.decompress(packed) == zlib.decompress(packed, 31) == data
    assert packed[:10] == zlib.compressobj(wbits=31).flush()[:10]
