"""Poses and points for a folder of photos, with pycolmap."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from scene.file_finder import list_photos, natural_order
from scene.photo_file import read_lens_identity
from scene.prepare.settings import PrepareSettings
from scene.prepare.stage import stage
from utils.user_error import UserError

_FEATURE_SIDE_PX = 1600
_NEIGHBOUR_GAPS = (1, 2, 3, 4, 6, 8, 16, 32)
_LOOP_PHOTOS = 40  # of a sequence are all matched with each other, which finds the places that it returns to
_PHOTOS_AT_ONCE, _PAIRS_AT_ONCE = 64, 500  # pycolmap reports no progress within a call
_SEED = 0  # each stage that draws samples takes its own; the order in which threads finish still varies


def solve_poses(capture: Path, scratch: Path, settings: PrepareSettings, *, sequential: bool) -> tuple[int, int]:
    """Write sparse/0 for images/; return how many photos were registered, and of how many."""
    import pycolmap

    pycolmap.logging.minloglevel = int(pycolmap.logging.FATAL)
    images, database = capture / "images", scratch / "database.db"
    names = sorted(list_photos(images), key=natural_order)
    _find_features(database, images, names, settings.camera_model)
    _match(database, names, photo_pairs(len(names), sequential=sequential))
    mapper = _map_globally if settings.mapper == "global" else _map_incrementally
    models = mapper(database, images, len(names))
    best = max(models.values(), key=lambda model: model.num_reg_images(), default=None)
    if best is None or best.num_reg_images() < 3:
        raise UserError(
            f"no poses could be solved for the {len(names)} photos. Take sharp photos of a still, textured scene that "
            "overlap by about two thirds, and walk around it instead of turning on the spot."
        )
    (capture / "sparse" / "0").mkdir(parents=True)
    best.write(capture / "sparse" / "0")
    return best.num_reg_images(), len(names)


def photo_pairs(count: int, *, sequential: bool) -> list[tuple[int, int]]:
    """Which photos to match, in an order that keeps each batch of pairs among few photos."""
    spread = range(0, count, (count - 1) // _LOOP_PHOTOS + 1 if sequential else 1)
    pairs = {(first, second) for first in spread for second in spread if first < second}
    pairs |= {(first, first + gap) for gap in _NEIGHBOUR_GAPS for first in range(count - gap)}
    return sorted(pairs, key=lambda pair: (pair[0] // 32, pair[1] // 32, pair))


def _find_features(database: Path, images: Path, names: list[str], camera_model: str) -> None:
    import pycolmap

    # Photos from one lens share a camera, which is far better constrained than a camera each.
    groups = defaultdict(list)
    for name in names:
        groups[Path(name).parent, read_lens_identity(images / name)].append(name)
    extraction = pycolmap.FeatureExtractionOptions(max_image_size=_FEATURE_SIDE_PX)
    with stage(f"Finding features in {len(names)} photos", len(names)) as bar:
        for group in groups.values():
            reader = pycolmap.ImageReaderOptions(camera_model=camera_model)
            for start in range(0, len(group), _PHOTOS_AT_ONCE):
                batch = group[start : start + _PHOTOS_AT_ONCE]
                pycolmap.extract_features(database, images, batch, pycolmap.CameraMode.SINGLE, reader, extraction)
                with pycolmap.Database.open(database) as opened:
                    if image := next(filter(None, map(opened.read_image_with_name, batch)), None):
                        reader.existing_camera_id = image.camera_id
                bar.update(len(batch))


def _match(database: Path, names: list[str], pairs: list[tuple[int, int]]) -> None:
    import pycolmap

    # A list of pairs cannot hold names with spaces, so the photos go by their numbers meanwhile.
    numbers = {name: str(index) for index, name in enumerate(names)}
    _rename(database, numbers)
    listing = database.with_name("pairs.txt")
    pairing = pycolmap.ImportedPairingOptions(match_list_path=listing)
    verification = pycolmap.TwoViewGeometryOptions(ransac={"random_seed": _SEED})
    with stage(f"Matching {len(pairs):,} pairs", len(pairs), "pair") as bar:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = pairs[start : start + _PAIRS_AT_ONCE]
            listing.write_text("".join(f"{first} {second}\n" for first, second in batch))
            pycolmap.match_image_pairs(database, pairing_options=pairing, verification_options=verification)
            bar.update(len(batch))
    _rename(database, {number: name for name, number in numbers.items()})


def _rename(database: Path, new_names: dict[str, str]) -> None:
    import pycolmap

    with pycolmap.Database.open(database) as opened:
        for image in opened.read_all_images():
            image.name = new_names[image.name]
            opened.update_image(image)


def _map_globally(database: Path, images: Path, count: int) -> Any:
    import pycolmap

    with stage(f"Solving {count} poses at once"):
        # A video's frames state no focal length.
        pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(random_seed=_SEED))
        options = pycolmap.GlobalPipelineOptions(random_seed=_SEED)
        return pycolmap.global_mapping(database, images, database.with_name("models"), options)


def _map_incrementally(database: Path, images: Path, count: int) -> Any:
    import pycolmap

    options = pycolmap.IncrementalPipelineOptions(min_model_size=min(10, max(3, count // 2)), random_seed=_SEED)
    with stage(f"Solving {count} poses in turn", count) as bar:
        return pycolmap.incremental_mapping(
            database,
            images,
            database.with_name("models"),
            options,
            initial_image_pair_callback=lambda: bar.update(2 - bar.n),
            next_image_callback=bar.update,
        )
