"""Arrays of whole numbers as text for the page. web/arrays.js reads them."""

import base64
import zlib

import numpy as np

from utils.deflate import deflated


def pack(values: np.ndarray) -> str:
    """Values from 0 to 2^32 - 1, as base64 of zlib of byte planes: all lowest bytes first, and no plane of zeros.

    A plane's bytes share one distribution, which is what deflate's Huffman codes can use.
    """
    width = max(1, -(-int(values.max(initial=0)).bit_length() // 8))
    planes = np.ascontiguousarray(values, f"<u{4 if width > 1 else 1}").reshape(-1, 1).view(np.uint8).T[:width]
    # On noise, a search for repeats is slower than runs alone, and worse.
    return base64.b64encode(b"".join(deflated(bytes([width]) + planes.tobytes(), strategy=zlib.Z_RLE))).decode()


def differences(values: np.ndarray) -> np.ndarray:
    """Along the last axis, from zero, and folded so that 0, -1, 1, -2 become 0, 1, 2, 3."""
    steps: np.ndarray = np.diff(values.astype(np.int64), prepend=0)
    return (steps << 1) ^ (steps >> 63)
