"""The XML file that Metashape's Export Cameras writes. Its camera axes are COLMAP's."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, parse

import numpy as np

from scene.formats.reconstruction import Reconstruction, Shot, pose_from_camera_to_world
from scene.lens import Lens, unknown_model
from scene.limits import MAX_VIEWS, MAX_XML_BYTES, check_count, checked_size
from scene.panorama import Panorama
from utils.text_file import open_text
from utils.user_error import UserError

_MODELS = {"frame": "BROWN", "fisheye": "BROWN_FISHEYE", "equidistant_fisheye": "BROWN_FISHEYE"}
_OFFSET_TAGS = ("rotation", "location")  # which a sensor without an offset may have, empty
_EXPORT_AGAIN = "Export it again with File > Export > Export Cameras."


def is_metashape_file(path: Path) -> bool:
    if path.suffix.lower() != ".xml" or path.name.startswith(".") or not path.is_file():
        return False
    with open_text(path) as file:
        return "<chunk" in file.read(4096)


def read_metashape(path: Path) -> Reconstruction:
    """Chunks and their components each have a frame of their own, so only the one with the most photos is read."""
    groups: dict[tuple[Element, str | None], list[tuple[Element, Element]]] = defaultdict(list)
    listed = 0
    for chunk in _read_document(path).iter("chunk"):
        by_id = {camera.get("id", ""): camera for camera in chunk.iterfind("cameras//camera")}
        for camera in chunk.iterfind("cameras//camera"):
            listed += 1
            # In a rig only the master has a pose.
            is_slave = camera.find("transform") is None and camera.get("master_id")
            posed = by_id.get(camera.get("master_id", ""), camera) if is_slave else camera
            if posed.find("transform") is not None and camera.get("enabled") not in ("false", "0"):
                groups[chunk, posed.get("component_id")].append((camera, posed))
    check_count(path, listed, MAX_VIEWS, "cameras")
    if not groups:
        raise UserError(f"'{path}' has no aligned camera. Align the photos in Metashape, then use Export Cameras.")
    (chunk, component_id), cameras = max(groups.items(), key=lambda group: len(group[1]))

    sensors = {sensor.get("id"): sensor for sensor in chunk.iterfind("sensors/sensor")}
    to_world, shots = _frame_to_world(chunk, component_id, path), []
    for camera, posed in cameras:
        label, sensor = camera.get("label", ""), sensors.get(camera.get("sensor_id"))
        where, posed_sensor = f"camera {label!r} of '{path}'", sensors.get(posed.get("sensor_id"))
        if sensor is None or posed_sensor is None:
            raise UserError(f"{where} uses a sensor that the file does not list. {_EXPORT_AGAIN}")
        with np.errstate(all="ignore"):  # a pose that is not finite is reported later
            camera_to_world = to_world @ _numbers(posed, "transform", np.eye(4), where)
            if posed is not camera:
                to_posed = pose_from_camera_to_world(_sensor_to_rig(posed_sensor, where)[:3], where)
                camera_to_world = camera_to_world @ to_posed @ _sensor_to_rig(sensor, where)
        shots.append(Shot(label, pose_from_camera_to_world(camera_to_world, where), _read_lens(sensor, where)))

    result = Reconstruction(path, shots, notes=[f"poses are from Metashape's {path.name}"])
    if len(groups) > 1:
        result.notes.append(f"using the largest of {len(groups)} separately aligned components")
    if left_out := listed - sum(map(len, groups.values())):
        result.notes.append(f"{left_out} cameras are disabled or have no pose, and were left out")
    return result


def _read_document(path: Path) -> Element:
    checked_size(path, MAX_XML_BYTES)
    try:
        with open_text(path) as file:
            return parse(file).getroot()
    except (ParseError, ValueError) as error:
        raise UserError(f"'{path}' is not valid XML: {error}. {_EXPORT_AGAIN}") from None


def _frame_to_world(chunk: Element, component_id: str | None, path: Path) -> np.ndarray:
    """[3, 4]: the rotation, scale and translation that markers or GPS gave the component, or else its chunk."""
    owners = [each for each in chunk.iterfind("components/component") if each.get("id") == component_id] + [chunk]
    transform = next((found for owner in owners if (found := owner.find("transform")) is not None), Element("none"))
    where = f"the chunk of '{path}'"
    linear = _numbers(transform, "rotation", np.eye(3), where) * _numbers(transform, "scale", np.ones(1), where)
    return np.column_stack([linear, _numbers(transform, "translation", np.zeros(3), where)])


def _sensor_to_rig(sensor: Element, where: str) -> np.ndarray:
    """[4, 4], in the chunk's own unit. The rig's axes are those of its master sensor, which states no offset."""
    offset = np.eye(4)
    offset[:3, :3] = _numbers(sensor, "rotation", np.eye(3), where)
    offset[:3, 3] = _numbers(sensor, "location", np.zeros(3), where)
    return offset


def _read_lens(sensor: Element, where: str) -> Lens | Callable[[int, int], Lens]:
    calibrations = {each.get("class"): each for each in sensor.iterfind("calibration")}
    calibration = calibrations.get("adjusted", next(iter(calibrations.values()), Element("none")))
    kind = calibration.get("type") or sensor.get("type", "frame")
    if kind == "spherical":
        return partial(Panorama.of_size, where=where)
    if kind not in _MODELS:
        raise unknown_model(where, repr(kind[:60]))

    def number(name: str) -> float:
        return float(_numbers(calibration, name, np.zeros(1), where)[0])

    size = next((each for owner in (calibration, sensor) for each in owner.iterfind("resolution")), Element("none"))
    try:
        width, height = int(size.get("width", "")), int(size.get("height", ""))
        focal_x = number("f") + number("b1")
        skew = number("b2") / focal_x
        center = width / 2 + number("cx"), height / 2 + number("cy")
    except (ValueError, ZeroDivisionError, OverflowError):
        raise UserError(
            f"{where} has no calibration with a <resolution> and an <f>. "
            "Optimize the cameras in a current Metashape, and export them again."
        ) from None
    coefficients = map(number, ("k1", "k2", "k3", "k4", "p2", "p1", "p3", "p4"))  # Metashape's p1 is OpenCV's p2
    parameters = [focal_x, number("f"), *center, *coefficients, skew]
    return Lens.from_parameters(_MODELS[kind], width, height, parameters, where)


def _numbers(parent: Element, tag: str, default: np.ndarray, where: str) -> np.ndarray:
    """The numbers in a child element, in the shape of `default`."""
    text = parent.findtext(tag)
    if text is None or (not text and tag in _OFFSET_TAGS):
        return default
    try:
        return np.array(text.split(), np.float64).reshape(default.shape)
    except ValueError:
        amount = "a number" if default.size == 1 else f"{default.size} numbers"
        raise UserError(f"<{tag}> of {where} is {text!r:.60}, not {amount}. {_EXPORT_AGAIN}") from None
