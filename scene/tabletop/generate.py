"""Writing the tabletop as a capture."""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from scene.tabletop import FEATURE_FOLDER, INSTANCE_FOLDER
from scene.tabletop.features import feature_map, phrase_table
from scene.tabletop.lighting import Lighting
from scene.tabletop.photograph import TracedView, Viewpoint, photograph, walk_around
from scene.tabletop.still_life import FLOOR, LABELS, PROPS, Prop

HOLDOUT_EVERY = 8  # the default split, whose held-out views get the masks
POINTS_PER_VIEW = 200
POINT_NOISE = 0.003
MIN_MASK_FRACTION = 0.004  # of the picture; less of an object than this is not labelled
Z_UP_TO_Y_DOWN = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # COLMAP's usual frame, which viewers show upright


def write_capture(
    folder: Path, views: int = 48, width: int = 320, height: int = 240, props: Sequence[Prop] = PROPS
) -> None:
    for subfolder in ("images", "sparse/0", FEATURE_FOLDER, INSTANCE_FOLDER):
        (folder / subfolder).mkdir(parents=True)
    viewpoints = walk_around(views, width, height)
    stems = [f"view_{index:03}" for index in range(views)]
    lighting = Lighting(props)

    def write_view(index: int) -> np.ndarray:
        picture, random = photograph(viewpoints[index], lighting), np.random.RandomState(index)
        _write_png(folder / "images" / f"{stems[index]}.png", picture.rgb[..., ::-1])
        np.save(folder / FEATURE_FOLDER / f"{stems[index]}.npy", feature_map(picture.labels, random).transpose(2, 0, 1))
        np.save(folder / INSTANCE_FOLDER / f"{stems[index]}.npy", picture.instances.astype(np.uint8))
        if index % HOLDOUT_EVERY == 0:
            _write_masks(folder / "test_mask" / stems[index], picture.labels)
        return _sparse_points(picture, random)

    with ThreadPoolExecutor(min(2, os.cpu_count() or 1)) as pool:  # more threads only queue for the interpreter
        written = pool.map(write_view, range(views))
        points = np.concatenate(list(tqdm(written, "Ray tracing the built-in scene", views, unit="view")))
    _write_colmap(folder / "sparse/0", stems, viewpoints, points)
    (folder / "phrases.json").write_text(json.dumps({phrase: row.tolist() for phrase, row in phrase_table().items()}))


def _write_masks(folder: Path, labels: np.ndarray) -> None:
    folder.mkdir(parents=True)
    for label, phrase in enumerate(LABELS[:FLOOR]):
        mask = labels == label
        if mask.mean() >= MIN_MASK_FRACTION:
            _write_png(folder / f"{phrase}.png", mask.astype(np.uint8) * 255)


def _write_png(path: Path, pixels: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(".png", pixels)[1].tobytes())


def _sparse_points(picture: TracedView, random: np.random.RandomState) -> np.ndarray:
    """[P, 6], position and colour. As in structure from motion, they favour edges and are slightly off."""
    weights = 1 + 4 * picture.edges.ravel()
    pixels = random.choice(len(weights), POINTS_PER_VIEW, p=weights / weights.sum())
    positions = picture.points.reshape(-1, 3)[pixels] + random.normal(0, POINT_NOISE, (len(pixels), 3))
    return np.hstack([positions @ Z_UP_TO_Y_DOWN.T, picture.rgb.reshape(-1, 3)[pixels]])


def _write_colmap(folder: Path, stems: list[str], viewpoints: list[Viewpoint], points: np.ndarray) -> None:
    width, height, focal = viewpoints[0].width, viewpoints[0].height, viewpoints[0].focal_px
    (folder / "cameras.txt").write_text(f"1 PINHOLE {width} {height} {focal:g} {focal:g} {width / 2} {height / 2}\n")
    with (folder / "images.txt").open("w") as file:
        for number, (stem, viewpoint) in enumerate(zip(stems, viewpoints, strict=True), 1):
            rotation = cv2.Rodrigues(viewpoint.axes @ Z_UP_TO_Y_DOWN.T)[0][:, 0]
            angle = np.linalg.norm(rotation)
            quaternion = [np.cos(angle / 2), *rotation / angle * np.sin(angle / 2)]
            pose = [*quaternion, *-viewpoint.axes @ viewpoint.position[:, 0]]
            file.write(f"{number} {' '.join(f'{value:.8f}' for value in pose)} 1 {stem}.png\n\n")
    numbered = np.column_stack([np.arange(len(points)) + 1, points])
    np.savetxt(folder / "points3D.txt", numbered, "%d %.5f %.5f %.5f %d %d %d 0")
