"""`teacher.masks`: finding each view's masks among a user's files, and bringing them into the view."""

import hashlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path, PurePosixPath

import numpy as np
import torch

from scene.capture import Capture, View
from scene.file_finder import FileFinder, examples
from scene.photo_file import INVERSE_ORIENTATIONS, read_other_orientation, read_size
from scene.photo_recipe import oriented_map
from teachers.masks.coco import open_coco
from teachers.masks.folder import open_folder
from teachers.masks.named_masks import NamedMasks
from teachers.masks.pairing import paired_by_name, paired_by_number
from teachers.targets import Masks, Target
from utils.thread_map import thread_map
from utils.user_error import UserError, reading

_EMPTY = "empty"
_SAME_ASPECT = 0.03


class GivenMasks:
    """Reads a view's masks when asked, from any thread; it keeps no picture in memory."""

    def __init__(self, setting: str, capture: Capture) -> None:
        self._path = _locate(setting, capture)
        self._originals = None if capture.source is None else FileFinder(capture.source)
        photos = list(dict.fromkeys(view.photo_name for view in capture.views))
        with reading(self._path):
            readers = open_folder(self._path, photos) if self._path.is_dir() else open_coco(self._path)
        pairs = paired_by_name(readers, photos)
        if not pairs and (pairs := paired_by_number(readers, photos)):
            print("Masks are paired with photos by their numbers: '{1}' with '{0}'".format(*min(pairs.items())))
        self._readers = {photo: (name, readers[name]) for photo, name in pairs.items()}
        self.views = [view for view in capture.views if view.photo_name in pairs]
        if not any(map(self.has, capture.train_views or capture.views)):  # scoring gives only the held-out ones
            kind = "training" if capture.train_views else "held-out"
            stem = PurePosixPath(photos[0]).with_suffix("")
            raise UserError(
                f"teacher.masks is '{setting}', which has no masks for any {kind} photo (it has "
                f"{examples(list(readers)) or 'none at all'}). Give COCO's JSON, or a folder with '{stem}.png' or "
                f"'{stem}/NAME.png' for photo '{photos[0]}'."
            )
        unused = sorted(set(readers) - set(pairs.values()))
        left_out = f"; no photo fits {examples(unused)}" if unused and len(pairs) < len(photos) else ""
        print(f"Masks {self._path}: for {len(pairs):,} of {len(photos):,} photos{left_out}")

    def has(self, view: View) -> bool:
        return view.photo_name in self._readers

    def load(self, view: View) -> NamedMasks:
        return self._in_view(view)[0]

    def described_by(self, load_target: Callable[[], Target], view: View) -> Masks:
        named, valid = self._in_view(view)
        return named.described_by(load_target(), valid)

    def digests(self, views: list[View]) -> dict[View, str]:
        """Of what the files say, however they are stored. So a faulty one is refused now, and not after training."""

        def digest(view: View) -> str:
            named = self.load(view)
            if not named.masks.any():
                return _EMPTY
            header = ascii((named.names, list(named.masks.shape))).encode()
            return hashlib.sha256(header + np.packbits(named.masks.numpy()).tobytes()).hexdigest()[:16]

        if unclear := [view.name for view in views if self._hides_orientation(view)]:
            print(
                f"warning: EXIF turns {examples(unclear)}, which the shape of a mask does not show. "
                f"Their masks are taken to be {'upright' if self._originals else 'as the pixels are stored'}.",
                file=sys.stderr,
            )
        digests = dict(zip(views, thread_map(digest, views), strict=True))
        if set(digests.values()) <= {_EMPTY}:
            raise UserError(
                f"no photo that gets a target has a mask in '{self._path}'. Id 0 and black are the background, so "
                "give each instance another; or leave teacher.views and teacher.every out."
            )
        return digests

    def _in_view(self, view: View) -> tuple[NamedMasks, torch.Tensor | None]:
        """They take the photo's own way: rotation, undistortion and crop. Also returns the cells that count."""
        name, read = self._readers[view.photo_name]
        named, (width, height) = read(), read_size(view.path)
        rows, columns = named.masks.shape[1:]
        cells = torch.arange(rows * columns).view(rows, columns)
        if not _has_shape(rows, columns, height, width):
            if not (_has_shape(columns, rows, height, width) and (orientation := self._orientation(view)) >= 5):
                raise UserError(
                    f"the masks '{name}' in '{self._path}' have the shape {columns} x {rows}, but photo "
                    f"'{view.photo_name}' is {width} x {height}. Give them its shape, at any size, without padding."
                )
            # A solved capture's photos are upright copies, and any other's are as stored.
            back = INVERSE_ORIENTATIONS.get(orientation, orientation)
            cells = oriented_map(cells, orientation if self._originals else back)
        cells, valid = view.undistort_map(cells)
        return NamedMasks.of(named.masks.flatten(1)[:, cells], named.names), valid

    def _hides_orientation(self, view: View) -> bool:
        orientation = self._orientation(view)
        return orientation in (2, 3, 4) or (orientation >= 5 and _has_shape(1000, 1000, *read_size(view.path)))

    def _orientation(self, view: View) -> int:
        """Of the photo that the user has."""
        if self._originals is None:
            return read_other_orientation(view.path)
        original = self._originals.find(view.name) or self._originals.find(view.name.rpartition(".")[0])
        return 1 if original is None else read_other_orientation(original)


def _locate(setting: str, capture: Capture) -> Path:
    home = capture.root if capture.source is None else capture.source
    places = (Path(setting).expanduser(), home / setting, *([home.parent / setting] if capture.source else []))
    if (path := next(filter(os.path.exists, places), None)) is None:
        raise UserError(f"teacher.masks is '{setting}', which is not here or in '{home}'. Check its name.")
    own = {view.recipe.mask_path.resolve() for view in capture.views if view.recipe.mask_path}
    were_copied = capture.source is not None and path.resolve() in [
        (each / "masks").resolve() for each in (home, home.parent)
    ]
    if any(were_copied or mask.is_relative_to(path.resolve()) for mask in own):
        raise UserError(
            f"teacher.masks is '{setting}', but the capture also reads that folder as the pixels to train on, and "
            "ignores all others. Add scene.masks=none; or, if you want both, give teacher.masks a copy."
        )
    return path


def _has_shape(rows: int, columns: int, height: int, width: int) -> bool:
    return abs(math.log(rows * width / (columns * height))) < _SAME_ASPECT + 1 / min(rows, columns)
