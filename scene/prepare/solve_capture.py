"""From a new capture's photos and masks to its COLMAP model."""

from pathlib import Path

import torch

from scene.capture import View
from scene.file_finder import list_photos
from scene.formats.reconstruction import Reconstruction
from scene.make_views import make_views
from scene.panorama import has_panorama_shape, wraps_around
from scene.photo_file import read_lens_identity
from scene.poses.given import picture_of
from scene.poses.keypoints import LONGEST_SIDE_PX, PhotoPixels
from scene.poses.solve import PhotoLens, SolveOptions, solve_poses
from scene.prepare.gather_masks import copy_masks, unposed_shot
from scene.prepare.photo_tags import stated_focal
from scene.prepare.settings import MOST_PHOTOS_IN_ALL_PAIRS, PrepareSettings
from scene.prepare.solved_model import MODEL_FOLDER, write_warnings
from scene.prepare.source import Source
from scene.prepare.write_model import write_model
from scene.settings import SceneSettings
from utils.thread_map import thread_map
from utils.user_error import UserError

_CHECKED_PHOTOS = 8


def solve_capture(
    source: Source, capture: Path, settings: PrepareSettings, device: torch.device, *, with_tracks: bool
) -> tuple[int, int]:
    """Add masks/ and sparse/0 to images/; return how many photos were registered, and of how many."""
    warnings = copy_masks(source, capture)
    unposed = Reconstruction(capture, [unposed_shot(name) for name in list_photos(capture / "images")])
    masks = "none" if source.masks == "none" else "auto"
    views = make_views(capture, unposed, SceneSettings(masks=masks, alpha="ignore", depth=False))
    _refuse_panoramas(source, views)

    is_many = settings.matching == "auto" and len(views) > MOST_PHOTOS_IN_ALL_PAIRS
    is_sequential = is_many or settings.matching == "sequential"
    options = SolveOptions(settings.camera_model, is_sequential, settings.mapper == "incremental")
    solution = solve_poses(thread_map(_picture, views), _photo_lenses(views), options, device)

    sizes = [(view.camera.width, view.camera.height) for view in views]
    write_model(capture / MODEL_FOLDER, solution, [view.name for view in views], sizes, with_tracks=with_tracks)
    write_warnings(capture / MODEL_FOLDER, warnings + solution.warnings)
    return sum(lens is not None for lens in solution.lenses), len(views)


def _refuse_panoramas(source: Source, views: list[View]) -> None:
    sample = views[:: len(views) // _CHECKED_PHOTOS + 1]
    wide = [view for view in sample if has_panorama_shape(view.camera.width, view.camera.height)]
    if 2 * sum(wraps_around(_picture(view).rgb) for view in wide) > len(sample):
        raise UserError(
            f"'{source.path}' holds 360-degree panoramas, whose poses are not solved here. Solve them in COLMAP, with "
            "its camera model EQUIRECTANGULAR, or in Metashape as spherical, and train on that capture. Or cut them "
            "into perspective photos, as 'ffmpeg -i PANORAMA -vf v360=e:flat:yaw=90 PHOTO' does."
        )


def _picture(view: View) -> PhotoPixels:
    return picture_of(view.shrunk_to(LONGEST_SIDE_PX))


def _photo_lenses(views: list[View]) -> list[PhotoLens]:
    """Photos from one lens share a camera, which is far better constrained than a camera each."""
    groups: dict[tuple[Path, str, float | None], int] = {}
    lenses = []
    for view in views:
        focal = stated_focal(view.path)
        group = groups.setdefault((view.path.parent, read_lens_identity(view.path), focal), len(groups))
        lenses.append(PhotoLens(view.name, group, focal))
    return lenses
