"""COLMAP's cameras.txt, images.txt and points3D.txt."""

import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from scene.formats.reconstruction import ColmapImage
from scene.lens import Lens
from scene.limits import MAX_LINE_BYTES, MAX_MODEL_BYTES, MAX_POINTS, MAX_VIEWS, check_count, checked_size
from scene.panorama import EQUIRECTANGULAR, Panorama
from utils.text_file import open_text
from utils.user_error import UserError

_STATED_COUNT = re.compile(r"#\s*Number of (?:cameras|images|points):\s*(\d{1,18})")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")


def read_cameras(path: Path) -> dict[int, Lens]:
    lenses: dict[int, Lens] = {}
    with _table(path, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS", MAX_VIEWS, "cameras") as table:
        for line in table:
            camera_id, model, width, height, *parameters = line.partition("#")[0].split()
            where = f"camera {camera_id} of '{path}'"
            model, size = model.upper(), (_whole(width), _whole(height))
            if model == EQUIRECTANGULAR:
                lens: Lens = Panorama.of_size(*size, where)
            else:
                lens = Lens.from_parameters(model, *size, [*map(float, parameters)], where)
            if lenses.setdefault(_whole(camera_id), lens) != lens:
                raise UserError(f"{where} is listed twice, with different values. Keep one of the two lines.")
            table.count += 1
    return lenses


def read_images(path: Path) -> list[ColmapImage]:
    images = []
    with _table(path, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", MAX_VIEWS, "photos") as table:
        after_image = False
        for line in table:
            fields = line.split(None, 9)
            # The line of keypoints may be blank or left out, so lines cannot simply be taken in pairs.
            if after_image and _are_keypoints(fields):
                after_image = False
                continue
            _, qw, qx, qy, qz, tx, ty, tz, camera_id, name = fields
            images.append(ColmapImage(name, [*map(float, (qw, qx, qy, qz, tx, ty, tz))], _whole(camera_id)))
            table.count += 1
            after_image = True
    return images


def read_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    positions, colors = array("d"), array("B")
    with _table(path, "POINT3D_ID X Y Z R G B, with colours in 0..255", MAX_POINTS, "points") as table:
        for line in table:
            _, x, y, z, red, green, blue, *_ = line.split(None, 7)
            positions.extend((float(x), float(y), float(z)))
            colors.extend((_whole(red), _whole(green), _whole(blue)))
            table.count += 1
    return np.array(positions, np.float64).reshape(-1, 3), np.array(colors, np.uint8).reshape(-1, 3)


def _are_keypoints(fields: list[str]) -> bool:
    """Keypoints are triples of numbers; a photo's line has nine numbers and a name."""
    if len(fields) < 10:
        return len(fields) % 3 == 0
    rest = fields[9].rsplit(None, 1)
    return len(rest) == 2 and _NUMBER.fullmatch(rest[1]) is not None


def _whole(text: str) -> int:
    """An integer, also where a script wrote it as 800.0."""
    value = float(text)
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


class _Table:
    """The lines of a file that are neither blank nor comments. The reader counts its records in `count`."""

    def __init__(self, path: Path, limit: int, things: str) -> None:
        self.path, self.limit, self.things = path, limit, things
        self.line, self.line_number, self.count, self.stated_count = "", 0, 0, 0

    def __iter__(self) -> Iterator[str]:
        with open_text(self.path) as file:
            while line := file.readline(MAX_LINE_BYTES):
                self.line, self.line_number = line.strip(), self.line_number + 1
                if len(line) == MAX_LINE_BYTES:
                    raise ValueError("endless line")
                if self.line.startswith("#"):
                    if stated := _STATED_COUNT.match(self.line):
                        self.stated_count = int(stated[1])
                elif self.line.strip("\x1a"):  # the end-of-file mark that Windows' copy command appends
                    yield self.line
                    check_count(self.path, self.count, self.limit, self.things)


@contextmanager
def _table(path: Path, layout: str, limit: int, things: str) -> Iterator[_Table]:
    checked_size(path, MAX_MODEL_BYTES)
    table = _Table(path, limit, things)
    try:
        yield table
    except (ValueError, OverflowError):
        raise UserError(
            f"line {table.line_number} of '{path}' is {table.line[:100]!r}; expected {layout}, separated by spaces and "
            "with decimal points. Mend the line, or export the model again."
        ) from None
    if table.count < table.stated_count:
        raise UserError(
            f"'{path}' holds {table.count:,} {things}, but its header says {table.stated_count:,}, so it is probably "
            "truncated. Copy it again, or delete the '# Number of' line if you removed the rest on purpose."
        )
