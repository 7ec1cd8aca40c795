"""What a photo's copy says about itself: its device and lens, and never where it was taken.

A place can stand in EXIF, XMP, IPTC, a maker's note, a comment, or a second picture or video after the first. So all
is dropped that is not known to be needed.
"""

import math
import re
import struct
import zlib
from numbers import Real
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Interop
from PIL.ExifTags import Base as Tag

from scene.photo_file import JPEG_START, opened_photo, unreadable

_DEVICE_TAGS = Tag.Make, Tag.Model
_LENS_TAGS = (
    *(Tag.FocalLength, Tag.FocalLengthIn35mmFilm, Tag.DigitalZoomRatio, Tag.FocalPlaneResolutionUnit),
    *(Tag.LensMake, Tag.LensModel, Tag.LensSpecification),
)
_PIXEL_TAGS = Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution, Tag.ExifImageWidth, Tag.ExifImageHeight
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_UNITS_MM: dict[float, float] = {2: 25.4, 3: 10, 4: 1, 5: 0.001}  # by FocalPlaneResolutionUnit
_LEAST_FOCAL, _MOST_FOCAL = 0.15, 60  # 5 mm and 2,000 mm on film

_PNG_START = b"\x89PNG\r\n\x1a\n"
_JPEG_MARKER = re.compile(b"\xff[\xc0-\xcf\xd9-\xfe]")  # neither a restart nor an escape, which belong to a scan
_JFIF, _EXIF, _SCAN, _END = 0xE0, 0xE1, 0xDA, 0xD9
_JPEG_COLOR_SEGMENTS = {_JFIF: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_PNG_PICTURE_CHUNKS = b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"sBIT", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP"


def lens_exif(path: Path, scale: float = 1, *, is_transposed: bool = False, is_srgb: bool = False) -> bytes:
    """For a copy that is `scale` times the size, and may have been rotated, or made sRGB. Empty without such tags."""
    with opened_photo(path) as image:  # a TIFF's tags are read on first use
        exif, kept = image.getexif(), Image.Exif()
        kept.update({tag: exif[tag] for tag in _DEVICE_TAGS if isinstance(exif.get(tag), str)})
        details = exif.get_ifd(IFD.Exif)
        color_space = exif.get_ifd(IFD.Interop).get(Interop.InteropIndex) if IFD.Interop in details else None
    lens: dict[int, Any] = {tag: details[tag] for tag in _LENS_TAGS if tag in details}
    sources = [_PIXEL_TAGS[index ^ is_transposed] for index in range(len(_PIXEL_TAGS))]
    for tag, source in zip(_PIXEL_TAGS, sources, strict=True):
        if isinstance(value := details.get(source), Real):
            lens[tag] = round(value * scale) if isinstance(value, int) else float(value) * scale
    if color_space and not is_srgb:  # how cameras state Adobe RGB
        lens[IFD.Interop] = {Interop.InteropIndex: color_space}
    if lens:
        kept[IFD.Exif] = lens
    return kept.tobytes() if kept else b""


def stated_focal(path: Path) -> float | None:
    """The focal length in long sides of the photo, where its tags give one that a lens can have."""
    with opened_photo(path) as image:
        size, details = image.size, image.getexif().get_ifd(IFD.Exif)
    number = {tag: float(value) for tag, value in details.items() if isinstance(value, Real) and float(value) > 0}.get
    focal = number(Tag.FocalLengthIn35mmFilm, 0) / _FILM_DIAGONAL_MM * math.hypot(*size) / max(size)
    if not focal:
        pixels_per_mm = number(Tag.FocalPlaneXResolution, 0) / _UNITS_MM.get(number(Tag.FocalPlaneResolutionUnit, 2), 1)
        side_px = max(number(Tag.ExifImageWidth, 0), number(Tag.ExifImageHeight, 0)) or max(size)
        focal = number(Tag.FocalLength, 0) * pixels_per_mm / side_px
    return focal if _LEAST_FOCAL < focal < _MOST_FOCAL else None


def retagged(path: Path) -> bytes | None:
    """A JPEG or PNG with its pixels and colour profile as they are, and only `lens_exif`. None for other formats."""
    data = path.read_bytes()
    if data.startswith(JPEG_START):
        return _retagged_jpeg(path, data, lens_exif(path))
    return _retagged_png(path, data, lens_exif(path)) if data.startswith(_PNG_START) else None


def _retagged_jpeg(path: Path, data: bytes, exif: bytes) -> bytes:
    parts, position, code = [], 2, 0
    while marker := _JPEG_MARKER.search(data, position):
        start = marker.start()
        if code == _SCAN:
            parts.append(data[position:start])
        if (code := data[start + 1]) == _END:
            if exif:
                parts.insert(parts[0][1] == _JFIF, struct.pack(">BBH", 0xFF, _EXIF, 2 + len(exif)) + exif)
            return b"".join([data[:2], *parts, marker[0]])
        position = start + 2 + int.from_bytes(data[start + 2 : start + 4], "big")
        if code < _JFIF or (code in _JPEG_COLOR_SEGMENTS and data.startswith(_JPEG_COLOR_SEGMENTS[code], start + 4)):
            parts.append(data[start:position])
    raise unreadable(path, "it is truncated")


def _retagged_png(path: Path, data: bytes, exif: bytes) -> bytes:
    parts, start = [], len(_PNG_START)
    while (kind := data[start + 4 : start + 8]) != b"IEND":
        if not kind:
            raise unreadable(path, "it is truncated")
        end = start + 12 + int.from_bytes(data[start : start + 4], "big")
        if kind in _PNG_PICTURE_CHUNKS:
            parts.append(data[start:end])
        start = end
    if exif:
        parts.insert(1, _png_chunk(b"eXIf", exif.removeprefix(b"Exif\0\0")))
    return b"".join([_PNG_START, *parts, _png_chunk(b"IEND", b"")])


def _png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
