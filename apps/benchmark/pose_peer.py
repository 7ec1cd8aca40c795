"""Poses with pycolmap: SIFT, one OPENCV camera for each size of photo, and its global mapper."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from scene.file_finder import list_photos, natural_order
from scene.photo_file import read_size
from scene.poses.matching import sequence_candidates
from scene.prepare.solved_model import MODEL_FOLDER
from utils.user_error import UserError

_FEATURE_SIDE_PX = 1600
_SEED = 0  # each stage that draws samples takes its own; the order in which threads finish still varies


def solve_with_pycolmap(capture: Path, *, is_sequence: bool) -> None:
    """Write sparse/0 for images/, whose names have no spaces. A build with CUDA finds and matches on the GPU."""
    import pycolmap

    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    images, database, listing = capture / "images", capture / "database.db", capture / "pairs.txt"
    names, by_size = sorted(list_photos(images), key=natural_order), defaultdict(list)
    for name in names:
        by_size[read_size(images / name)].append(name)
    reader = pycolmap.ImageReaderOptions(camera_model="OPENCV")
    extraction = pycolmap.FeatureExtractionOptions(max_image_size=_FEATURE_SIDE_PX)
    for group in by_size.values():
        pycolmap.extract_features(database, images, group, pycolmap.CameraMode.SINGLE, reader, extraction)

    listing.write_text("".join(f"{names[a]} {names[b]}\n" for a, b in _pairs(len(names), is_sequence)))
    pycolmap.match_image_pairs(
        database,
        pairing_options=pycolmap.ImportedPairingOptions(match_list_path=listing),
        verification_options=pycolmap.TwoViewGeometryOptions(ransac={"random_seed": _SEED}),
    )

    pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(random_seed=_SEED))
    options = pycolmap.GlobalPipelineOptions(random_seed=_SEED)
    models = pycolmap.global_mapping(database, images, capture / "models", options)
    if not models:
        raise UserError(f"pycolmap solved no poses for the {len(names)} photos. Add peer=false to time ours alone.")
    (capture / MODEL_FOLDER).mkdir(parents=True)
    max(models.values(), key=lambda model: model.num_reg_images()).write(capture / MODEL_FOLDER)


def _pairs(count: int, is_sequence: bool) -> list[list[int]]:
    """Our solver's candidates, in an order that keeps each batch of pairs among few photos."""
    pairs = np.argwhere(np.triu(sequence_candidates(count) | (not is_sequence), 1)).tolist()
    return sorted(pairs, key=lambda pair: (pair[0] // 32, pair[1] // 32, pair))
