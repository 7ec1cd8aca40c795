"""cameras.json: the layout that 3DGS tools share, plus the principal point, the split and what was refined."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rasterizer import Camera
from runs.run import RunCamera
from utils.atomic_write import write_bytes
from utils.json_file import read_json, whole_number
from utils.user_error import UserError

_ROTATION_TOLERANCE = 1e-2


def write_cameras(path: Path, cameras: Sequence[RunCamera]) -> None:
    lines = [json.dumps(_entry(index, named)) for index, named in enumerate(cameras)]
    write_bytes(path, ("[\n" + ",\n".join(lines) + "\n]\n").encode())


def read_cameras(path: Path) -> list[RunCamera]:
    """From this layout, or from a camera path that nerfstudio's viewer saved."""
    entries = read_json(path)
    if isinstance(entries, dict) and "camera_path" in entries:
        entries = _nerfstudio_entries(path, entries)
    if isinstance(entries, dict) and "frames" in entries:
        raise UserError(
            f"'{path}' is a capture's transforms.json, not a camera path. A run that was trained on it renders "
            "those views with path=train and path=test."
        )
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UserError(
            f"'{path}' is not a list of cameras. Give it the layout of a run's cameras.json, or save a path in the "
            "viewer here or in nerfstudio's."
        )
    cameras = []
    for index, entry in enumerate(entries):
        try:
            name = str(entry.get("img_name", f"{index:05d}"))
            given = _camera(entry | entry["given"]) if "given" in entry else None
            exposure = _gains(entry["exposure"]) if "exposure" in entry else None
            cameras.append(RunCamera(name, _camera(entry), bool(entry.get("held_out", False)), given, exposure))
        except KeyError as error:
            raise UserError(
                f"camera {index} in '{path}' has no {error}. A run's cameras.json shows the keys."
            ) from None
        except (TypeError, ValueError, OverflowError) as error:
            raise UserError(f"camera {index} in '{path}' is not valid: {error}.") from error
    return cameras


def _entry(index: int, named: RunCamera) -> dict[str, Any]:
    entry = {"id": index, "img_name": named.name, "held_out": named.held_out, **_numbers(named.camera)}
    if named.given is not None:
        entry["given"] = _numbers(named.given)
    if named.exposure is not None:
        entry["exposure"] = named.exposure
    return entry


def _numbers(camera: Camera) -> dict[str, Any]:
    camera_to_world = torch.linalg.inv(camera.world_to_camera.cpu().double())
    return {
        **{key: getattr(camera, key) for key in ("width", "height", "fx", "fy", "cx", "cy")},
        "position": camera_to_world[:3, 3].tolist(),
        "rotation": camera_to_world[:3, :3].tolist(),
    }


def _nerfstudio_entries(path: Path, saved: dict[str, Any]) -> list[dict[str, Any]]:
    """Its cameras have y up and z backward, and a vertical field of view in degrees."""
    if (kind := str(saved.get("camera_type", "perspective"))).lower() != "perspective":
        raise UserError(f"'{path}' is a nerfstudio path of {kind} cameras. Save it with the perspective camera type.")
    entries = []
    try:
        size = {"width": saved["render_width"], "height": saved["render_height"]}
        for frame in saved["camera_path"]:
            pose = torch.tensor(frame["camera_to_world"], dtype=torch.float64).view(-1, 4)[:3]
            rotation = pose[:, :3] * pose.new_tensor([1, -1, -1])
            focal = size["height"] / 2 / math.tan(math.radians(frame["fov"]) / 2)
            lens = size | {"fx": focal, "fy": focal}
            entries.append(lens | {"position": pose[:, 3].tolist(), "rotation": rotation.tolist()})
    except (KeyError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        raise UserError(f"'{path}' is not a whole nerfstudio camera path ({error!r}). Save it again.") from error
    print(f"'{path}' is in nerfstudio's own frame. That fits a PLY which nerfstudio exported, but no run trained here.")
    return entries


def _gains(stored: Any) -> tuple[float, ...]:
    gains = tuple(map(float, stored)) if isinstance(stored, list) else ()
    if len(gains) != 3 or not all(0 < gain < math.inf for gain in gains):
        raise ValueError(f"its exposure is {stored!r}; give three gains above 0, for red, green and blue")
    return gains


@np.errstate(all="ignore")
def _camera(entry: dict[str, Any]) -> Camera:
    rotation, position = (np.array(entry[key], np.float64) for key in ("rotation", "position"))
    if rotation.shape != (3, 3) or position.shape != (3,):
        raise ValueError("rotation must be 3 rows of 3 numbers, and position 3 numbers")
    if not np.abs(rotation @ rotation.T - np.eye(3)).max() < _ROTATION_TOLERANCE or np.linalg.det(rotation) < 0:
        raise ValueError("its rotation is scaled, sheared or mirrored")
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3] = np.linalg.inv(rotation)
    world_to_camera[:3, 3] = -world_to_camera[:3, :3] @ position
    width, height = (whole_number(entry[side]) or entry[side] for side in ("width", "height"))
    cx, cy = entry.get("cx", width / 2), entry.get("cy", height / 2)
    return Camera(torch.from_numpy(world_to_camera), entry["fx"], entry["fy"], cx, cy, width, height)
