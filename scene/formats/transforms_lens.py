"""The intrinsics of a transforms.json frame. A key in the frame overrides the one at the top of the file."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from scene.lens import Lens, unknown_model
from scene.panorama import EQUIRECTANGULAR, Panorama
from utils.user_error import UserError

_PERSPECTIVE = ("OPENCV", "FULL_OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "RADIAL", "SIMPLE_RADIAL", "PERSPECTIVE")
_FISHEYE = ("OPENCV_FISHEYE", "FISHEYE", "SIMPLE_FISHEYE", "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE")
_MIN_FOCAL_PER_SIDE = 0.08  # a pinhole camera would see over 160 degrees across the shorter side
_LISTED_COEFFICIENTS = ("k1", "k2", "k3", "k4", "p1", "p2")  # the order of nerfstudio's distortion_params


def read_lens(frame: dict[str, Any], document: dict[str, Any], where: str) -> Lens | Callable[[int, int], Lens]:
    keys = _Keys(frame, document, where)
    stated = str(keys.get("camera_model") or "OPENCV").strip().upper()
    if stated == EQUIRECTANGULAR or keys.get("latlong") or keys.get("equirectangular"):
        return partial(Panorama.of_size, where=where)  # its size says all, whatever focal length a tool gave it
    model, coefficients = _distortion(stated, keys)

    def lens(width: int, height: int) -> Lens:
        fx, fy = _focal_length(keys, "x", width), _focal_length(keys, "y", height)
        if fx is None and fy is None:
            raise UserError(f'{where} has no focal length. Add "fl_x" in pixels or "camera_angle_x" in radians.')
        center = keys.number("cx", width / 2), keys.number("cy", height / 2)
        focal = [value for value in (fx, fy) if value is not None]
        if 0 < min(focal) < _MIN_FOCAL_PER_SIDE * min(width, height):
            raise UserError(
                f"{where} has a focal length of {min(focal):g} for a {width} x {height} photo. "
                "Give it in pixels, not in millimetres or as a fraction of the width."
            )
        return Lens.from_parameters(model, width, height, [focal[0], focal[-1], *center, *coefficients], where)

    def lens_of_photo(width: int, height: int) -> Lens:
        found = lens(width, height)
        if max(abs(found.cx / width - 0.5), abs(found.cy / height - 0.5)) > 0.25:
            raise UserError(
                f"{where} has its principal point at ({found.cx:g}, {found.cy:g}), far from the middle of its "
                f'{width} x {height} photo. Add "w" and "h": the size that its intrinsics are for.'
            )
        return found

    width, height = keys.number("w", keys.number("width")), keys.number("h", keys.number("height"))
    return lens(round(width), round(height)) if width and height else lens_of_photo


class _Keys:
    def __init__(self, frame: dict[str, Any], document: dict[str, Any], where: str) -> None:
        self.scopes, self.where = (frame, document), where

    def first(self, *names: str) -> str | None:
        """The first of these keys that the frame has, or else the file."""
        return next((name for scope in self.scopes for name in names if scope.get(name) is not None), None)

    def get(self, name: str) -> Any:
        return next((scope[name] for scope in self.scopes if scope.get(name) is not None), None)

    def number(self, name: str, default: float = 0.0) -> float:
        value = self.get(name)
        return default if value is None else self.checked(name, value)

    def checked(self, name: str, value: Any) -> float:
        try:
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
        raise UserError(f'"{name}" of {self.where} is {value!r:.60}; make it a number, such as 0.5.')


def _focal_length(keys: _Keys, axis: str, side_px: int) -> float | None:
    name = keys.first(f"fl_{axis}", f"f{axis}", f"camera_angle_{axis}", f"{axis}_fov")
    if name is None:
        return None
    value = keys.number(name)
    if name.startswith("f"):
        return value
    in_degrees = name.endswith("fov")
    angle = math.radians(value) if in_degrees else value
    if not 1e-9 < angle < math.pi:
        unit = "degrees, below 180" if in_degrees else "radians, below 3.14"
        raise UserError(f'"{name}" of {keys.where} is {value:g}; give the field of view in {unit}.')
    return side_px / (2 * math.tan(angle / 2))


def _distortion(stated: str, keys: _Keys) -> tuple[str, list[float]]:
    """The lens model that the keys amount to, and its coefficients."""
    if stated not in _PERSPECTIVE + _FISHEYE:
        raise unknown_model(keys.where, repr(stated[:60]))

    k = {name: keys.number(name) for name in (*_LISTED_COEFFICIENTS, "k5", "k6")}
    if keys.first("distortion_params", "k1") == "distortion_params":
        listed = keys.get("distortion_params")
        if not isinstance(listed, list) or len(listed) != len(_LISTED_COEFFICIENTS):
            raise UserError(f'"distortion_params" of {keys.where} is {listed!r:.60}; give [k1, k2, k3, k4, p1, p2].')
        for name, value in zip(_LISTED_COEFFICIENTS, listed, strict=True):
            k[name] = keys.checked("distortion_params", value)

    if stated in _FISHEYE or keys.get("is_fisheye") in (True, "true", "True"):
        if k["p1"] or k["p2"]:
            return "THIN_PRISM_FISHEYE", [k["k1"], k["k2"], k["p1"], k["p2"], k["k3"], k["k4"], 0, 0]
        return "OPENCV_FISHEYE", [k["k1"], k["k2"], k["k3"], k["k4"]]
    if k["k4"] and stated != "FULL_OPENCV" and keys.first("k5", "k6") is None:
        return "BROWN", [*(k[name] for name in _LISTED_COEFFICIENTS), 0, 0, 0]  # k4 multiplies r^8, as in nerfstudio
    return "FULL_OPENCV", [k[name] for name in ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")]
