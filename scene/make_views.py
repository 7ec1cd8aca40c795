"""Matched photos to views: each one's size, intrinsics and side of the split."""

import math
from pathlib import Path

import torch

from rasterizer import Camera
from scene.capture import View
from scene.file_finder import examples
from scene.formats.reconstruction import Reconstruction
from scene.hold_out import held_out_names
from scene.lens import Lens
from scene.limits import MAX_PHOTO_PIXELS, MAX_PHOTO_SIDE_PX
from scene.match_borders import with_borders
from scene.match_depth import with_depth
from scene.match_frames import match_frames
from scene.match_masks import match_masks
from scene.match_photos import MatchedPhoto, match_photos
from scene.photo_file import read_other_orientation, read_size
from scene.photo_recipe import PhotoRecipe
from scene.settings import SceneSettings, size_at_resolution
from scene.thin_out import thinned
from utils.user_error import UserError

_LARGE_VIEW_PIXELS = 4_000_000
_MAX_STRETCH = 0.01
_PATCH_PX, _MAX_NETWORK_SIDE_PX = 14, 1036  # VGGT and its kin stretch a photo to a whole number of patches


def make_views(root: Path, reconstruction: Reconstruction, settings: SceneSettings) -> list[View]:
    if reconstruction.video and settings.images is None:
        photos = match_frames(reconstruction.video, reconstruction, settings.max_views)
    else:
        photos = _with_usable_lens(match_photos(root, reconstruction, settings.images), reconstruction)
        photos = thinned(photos, settings.max_views, reconstruction)
    masks = match_masks(root, photos, settings.masks, reconstruction)
    held_out = held_out_names(root, photos, settings, reconstruction)
    red, green, blue = settings.background

    stored_sizes = [read_size(photo.path) for photo in photos]
    views, rescaled, stretched, rotated, undistorted = [], 0, 0, 0, 0
    for photo, mask_path, stored_size in zip(photos, masks, stored_sizes, strict=True):
        stated, size, orientation = _fit_to_camera(photo, *stored_size)
        if mask_path is not None:
            check_mask(mask_path, photo, size, orientation)
        lens = stated.resized(*size)
        try:
            pinhole = lens.pinhole()
        except UserError as error:
            raise UserError(f"photo '{photo.name}' of '{reconstruction.source}': {error}") from None
        pinhole = pinhole.resized(*_view_size(pinhole.width, pinhole.height, settings))
        pose = torch.from_numpy(photo.shot.world_to_camera)
        camera = Camera(pose, pinhole.fx, pinhole.fy, pinhole.cx, pinhole.cy, pinhole.width, pinhole.height)
        recipe = PhotoRecipe(lens, orientation, mask_path, settings.alpha == "ignore", (red, green, blue))
        views.append(View(photo.name, camera, photo.name in held_out, photo.path, recipe))
        uniform = _same_shape(size, (stated.width, stated.height))
        rescaled += uniform and lens != stated
        stretched += not uniform
        rotated += orientation != 1
        undistorted += lens.distorted and not views[-1].face

    for count, note in (
        (rescaled, "differ in size from their camera by a uniform factor; the intrinsics were rescaled"),
        (stretched, "differ slightly in shape from their camera; each axis of the intrinsics was rescaled by itself"),
        (rotated, "match their camera only under their EXIF rotation, which was applied"),
        (undistorted, "have lens distortion, which is removed"),
    ):
        if count:
            reconstruction.notes.append(f"{count} photos {note}")
    pixels = max(view.camera.width * view.camera.height for view in views)
    if pixels > _LARGE_VIEW_PIXELS and settings.size is None and settings.resolution is None:
        factor = math.ceil((settings.downscale or 1) * math.sqrt(pixels / _LARGE_VIEW_PIXELS))
        reconstruction.notes.append(
            f"views of {pixels / 1e6:.0f} megapixels train slowly; scene.downscale={factor} makes them smaller"
        )
    if settings.masks != "none":
        views = with_borders(views, stored_sizes, reconstruction)
    return with_depth(root, views, [photo.shot.depth for photo in photos], settings, reconstruction)


def _with_usable_lens(photos: list[MatchedPhoto], reconstruction: Reconstruction) -> list[MatchedPhoto]:
    """Where each photo has its own camera, a few calibrations may have diverged. More than half is an error later."""
    diverged = [photo.name for photo in photos if isinstance(lens := photo.shot.lens, Lens) and lens.diverged]
    if not diverged or 2 * len(diverged) > len(photos):
        return photos
    reconstruction.warnings.append(
        f"{len(diverged)} photos have a lens calibration that has diverged, and were skipped: {examples(diverged)}"
    )
    return [photo for photo in photos if photo.name not in diverged]


def _fit_to_camera(photo: MatchedPhoto, width: int, height: int) -> tuple[Lens, tuple[int, int], int]:
    """The lens as stated, the photo's size as that lens saw it, and the EXIF orientation that gives that size."""
    lens = photo.shot.lens if isinstance(photo.shot.lens, Lens) else photo.shot.lens(width, height)
    if _is_resized((width, height), lens):
        return lens, (width, height), 1
    cause = "It was probably cropped or undistorted after the poses were solved"
    if _is_resized((height, width), lens):
        if (orientation := read_other_orientation(photo.path)) >= 5:
            return lens, (height, width), orientation
        cause = "It was probably rotated after the poses were solved"
    raise UserError(
        f"photo '{photo.path}' is {width} x {height}, but its camera is {lens.width} x {lens.height}. {cause}; "
        "use the original file."
    )


def _is_resized(size: tuple[int, int], lens: Lens) -> bool:
    """Whether a photo of this size is the camera's whole picture, perhaps stretched a little to fit a network."""
    if _same_shape(size, (lens.width, lens.height)):
        return True
    across, down = lens.width / size[0], lens.height / size[1]
    stretch = max(across / down, down / across) - 1
    if lens.width % _PATCH_PX == lens.height % _PATCH_PX == 0 and max(lens.width, lens.height) <= _MAX_NETWORK_SIDE_PX:
        return stretch < max(_MAX_STRETCH, min(3 * _MAX_STRETCH, 0.55 * _PATCH_PX / min(lens.width, lens.height)))
    # A photo of nearly its camera's size was not resized: it lost or gained a border.
    return stretch < _MAX_STRETCH and abs(across - 1) > 0.05


def _same_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one size is the other times a uniform factor, with each side rounded either way."""
    return abs(size[0] * other[1] - size[1] * other[0]) < max(sum(size), sum(other))


def check_mask(path: Path, photo: MatchedPhoto, size: tuple[int, int], orientation: int) -> None:
    width, height = read_size(path)
    if not (_same_shape((width, height), size) or (orientation != 1 and _same_shape((height, width), size))):
        raise UserError(
            f"mask '{path}' is {width} x {height}, but photo '{photo.name}' is {size[0]} x {size[1]}. "
            "Give it the photo's shape, or set scene.masks=none."
        )


def _view_size(width: int, height: int, settings: SceneSettings) -> tuple[int, int]:
    rule = settings.resolution
    if settings.size is not None:
        width, height = settings.size
    elif rule is None:
        width, height = (round(side / (settings.downscale or 1)) for side in (width, height))
    else:
        width, height = size_at_resolution(width, height, rule)
    if min(width, height) < 1 or max(width, height) > MAX_PHOTO_SIDE_PX or width * height > MAX_PHOTO_PIXELS:
        key = "size" if settings.size is not None else "downscale" if rule is None else "resolution"
        raise UserError(f"scene.{key} is {getattr(settings, key)}, which makes views of {width} x {height}. Change it.")
    return width, height
