"""An extracted thing as an asset: stood upright, circled by the camera, and drawn over nothing."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from apps.editing.crops import ring_about
from apps.editing.motion import box_of
from apps.rendering.settings import PATH_FILE, RenderSettings
from apps.rendering.strips import render_strips
from gaussian_model.transform import transformed
from rasterizer import Camera
from runs.cameras_file import read_cameras
from runs.run import Run, RunCamera
from semantics.objects.boxes import Box
from semantics.up_direction import up_of
from utils.pictures import to_bytes
from utils.result_folder import ResultFolder
from utils.thread_map import thread_map

ASSET_KEY = "asset"  # true in the config of a run that holds only an extracted thing
RGBA_FOLDER = "rgba"
_ORBIT_PX = 640


def is_asset(run: Run) -> bool:
    return run.config.get(ASSET_KEY) is True


def stood_upright(run: Run, box: Box) -> Run:
    """With the box's centre at the origin, its length along x, and -y up as in COLMAP's frame and most viewers."""
    length, width, up = box.rotation.T
    rotation = torch.stack([length, -up, width])
    matrix = torch.eye(4, dtype=torch.float64)
    matrix[:3, :3], matrix[:3, 3] = rotation, -rotation @ box.center
    return with_up_along_minus_y(run, matrix)


def with_up_along_minus_y(run: Run, matrix: Tensor) -> Run:
    """The model and its cameras under a rigid float64 [4, 4] that stands them so."""

    def carried(camera: Camera) -> Camera:
        return replace(camera, world_to_camera=camera.world_to_camera.cpu().double() @ matrix.inverse())

    model = transformed(run.model, matrix)
    if model.objects is not None:
        model = replace(model, objects=replace(model.objects, up=model.objects.up.new_tensor([0, -1, 0])))
    cameras = [
        replace(each, camera=carried(each.camera), given=each.given and carried(each.given)) for each in run.cameras
    ]
    return replace(run, model=model, cameras=cameras)


def staged(run: Run, settings: RenderSettings) -> Run:
    """For an orbit, with a ring of cameras about the thing in place of the capture's."""
    if settings.path not in ("auto", "orbit"):
        return run
    up = up_of(run) if settings.up is None else torch.nn.functional.normalize(torch.tensor(settings.up).double(), dim=0)
    box = box_of(run.model, torch.ones_like(run.model.invented), up)
    ring = ring_about(box.center, 0.55 * float(box.size.norm()) or 1.0, up, _ORBIT_PX)
    return replace(run, cameras=[RunCamera(f"{number:02d}", camera, False) for number, camera in enumerate(ring)])


@torch.no_grad()
def write_rgba_frames(run: Run, folder: Path) -> Path:
    """Beside the frames of a render, for its cameras. Colours are not multiplied by alpha, as PNG asks."""
    model = replace(run.model, features=None, decoder=None, background=(0.0, 0.0, 0.0))

    def pixels_of(camera: Camera) -> np.ndarray:
        strips = list(render_strips(model, camera))
        rgb, alpha = torch.cat([each.rgb for each in strips], dim=1), torch.cat([each.alpha for each in strips])
        return to_bytes(torch.cat([rgb / alpha.clamp_min(1e-4), alpha[None]]).permute(1, 2, 0))

    def save(frame: tuple[Path, np.ndarray]) -> None:
        frame[0].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(frame[1]).save(frame[0], compress_level=1)

    with ResultFolder(folder, RGBA_FOLDER).writing() as stage:
        shots = read_cameras(folder / PATH_FILE)
        list(thread_map(save, ((stage / RGBA_FOLDER / f"{each.name}.png", pixels_of(each.camera)) for each in shots)))
    return folder / RGBA_FOLDER
