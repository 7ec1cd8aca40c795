"""The labelled points of a scan, in ScanNet's layout (Dai et al., 2017)."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyParseError

from apps.evaluation.rooms.box_file import plain_name
from scene.formats.log_files import as_numbers, inverted_pose
from utils.json_file import read_json
from utils.text_file import read_text
from utils.user_error import UserError, reading

_MESH, _CLASSES, _SEGMENTS = "_vh_clean_2.ply", "_vh_clean_2.labels.ply", "_vh_clean_2.0.010000.segs.json"
_GROUPS = ".aggregation.json", "_vh_clean.aggregation.json"  # whose segments have the same ids


@dataclass(frozen=True)
class Scan:
    points: np.ndarray  # float64 [V, 3]: the mesh's vertices, in the frame of the scan's poses
    classes: np.ndarray | None  # int64 [V]: NYU40 ids, or 0
    instances: np.ndarray  # int64 [V]: an index into `names`, or -1
    names: list[str]  # empty without an aggregation
    axes: np.ndarray  # [3, 3]: its columns run along the walls, and up


def scans_in(folder: Path) -> list[str]:
    """The ids of those that have labels there."""
    ends = "|".join(map(re.escape, (_CLASSES, *_GROUPS)))
    return sorted({found[1] for file in folder.glob("[!.]*") if (found := re.fullmatch(f"(.+?)(?:{ends})", file.name))})


def read_scan(folder: Path) -> Scan:
    scan, *others = scans_in(folder)
    if others:
        raise UserError(f"labels '{folder}' holds both '{scan}' and '{others[0]}'. Give each scan a folder of its own.")
    has_classes = (folder / (scan + _CLASSES)).is_file()
    points, classes = _read_mesh(folder / (scan + (_CLASSES if has_classes else _MESH)), has_classes)
    groups = next((folder / (scan + end) for end in _GROUPS if (folder / (scan + end)).is_file()), None)
    instances, names = np.full(len(points), -1), list[str]()
    if groups is not None:
        instances, names = _read_groups(groups, _read_segments(folder / (scan + _SEGMENTS), len(points)))
    return Scan(points, classes, instances, names, _read_axes(folder / f"{scan}.txt"))


def _read_mesh(file: Path, has_classes: bool) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        with reading(file):
            vertices = PlyData.read(str(file), known_list_len={"face": {"vertex_indices": 3}})["vertex"].data
        points = np.asarray_chkfinite([vertices[axis] for axis in "xyz"], np.float64).T
        classes = vertices["label"].astype(np.int64) if has_classes else None
    except (PlyParseError, ValueError, KeyError, TypeError, OverflowError, MemoryError) as error:
        raise UserError(f"'{file}' is not a scan's mesh ({error}). Copy it again.") from error
    if classes is not None and not ((classes >= 0) & (classes <= 255)).all():
        raise UserError(f"the labels in '{file}' run from {classes.min()} to {classes.max()}; give NYU40's, 0 to 40.")
    return points, classes


def _read_segments(file: Path, vertices: int) -> np.ndarray:
    try:
        segments = np.array(read_json(file)["segIndices"], np.int64)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise UserError(f"'{file}' has no list of whole numbers as segIndices. Copy it again.") from error
    if segments.shape != (vertices,):
        raise UserError(f"'{file}' is for {segments.size:,} vertices, but the mesh has {vertices:,}. Give one scan's.")
    return segments


def _read_groups(file: Path, segments: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A segment of two groups goes to the later one, as in ScanNet's tools, and groups left empty are dropped."""
    instances, names = np.full(len(segments), -1), list[str]()
    try:
        for group in read_json(file)["segGroups"]:
            instances[np.isin(segments, np.array(group["segments"], np.int64))] = len(names)
            names.append(plain_name(group["label"]))
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(f"'{file}' is not an aggregation: at group {len(names) + 1}, {reason}. Mend it.") from error
    kept = np.unique(instances[instances >= 0])
    if not len(kept):
        raise UserError(f"no group in '{file}' has a segment of the mesh. Give one scan's files.")
    return np.where(instances >= 0, kept.searchsorted(instances), -1), [names[number] for number in kept]


def _read_axes(file: Path) -> np.ndarray:
    """The mesh and the poses share a frame, and axisAlignment leads from it to the room's."""
    if not (file.is_file() and (line := re.search(r"axisAlignment\s*=(.*)", read_text(file)))):
        return np.eye(3)
    if (room_to_scan := inverted_pose(as_numbers(line[1].split()))) is None:
        raise UserError(f"axisAlignment in '{file}' is not the 16 numbers of a rigid motion. Mend it, or delete it.")
    return room_to_scan[:3, :3]
