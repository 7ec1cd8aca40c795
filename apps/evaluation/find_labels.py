"""Where a scene's labels are."""

from collections.abc import Sequence
from pathlib import Path

from apps.evaluation.class_images import CLASS_FOLDER
from apps.evaluation.rooms.scan_files import scans_in
from utils.user_error import UserError

_MASK_FOLDER = "test_mask"


def given_labels(labels: str, scene: str | None, *, only_classes: bool) -> Path:
    """`labels` is the scene's label folder, a capture that holds one, or a folder with one for each scene."""
    folder = Path(labels).expanduser()
    if not folder.is_dir():
        raise UserError(
            f"labels '{folder}' is not a folder. Give one with frame_*.json, <view>/<phrase>.png, {CLASS_FOLDER}/, "
            "boxes.json or a ScanNet scan."
        )
    if scene:
        folder = _first_folder([folder / "label" / scene, folder / scene, folder / "rooms" / scene]) or folder
    return folder if scans_in(folder) else _first_folder(_inside(folder, only_classes)) or folder


def own_labels(capture: Path, *, only_classes: bool) -> Path | None:
    """Those inside the capture, or LERF-OVS's in label/<scene> beside it, which is where a download puts them."""
    if scans_in(capture):
        return capture
    beside = [place.parent / "label" / place.name for place in (capture.absolute(), capture.resolve())]
    return _first_folder(_inside(capture, only_classes) + ([] if only_classes else beside))


def _inside(capture: Path, only_classes: bool) -> list[Path]:
    return [capture / CLASS_FOLDER] if only_classes else [capture / _MASK_FOLDER, capture / CLASS_FOLDER]


def _first_folder(places: Sequence[Path]) -> Path | None:
    return next((place for place in places if place.is_dir()), None)
