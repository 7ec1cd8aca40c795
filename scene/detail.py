"""How much fine texture a capture's photos have."""

from concurrent.futures import ThreadPoolExecutor

from scene.capture import View

SAMPLED_PHOTOS = 8
ROW_STEP = 4


def photo_detail(views: list[View]) -> float:
    """The mean difference between neighbours in a row, in levels of 255: about 5 for a room, and 10 for foliage."""
    with ThreadPoolExecutor() as workers:
        details = list(workers.map(_detail_of, views[:: -(-len(views) // SAMPLED_PHOTOS)]))
    return sum(details) / len(details)


def _detail_of(view: View) -> float:
    differences = view.load_photo().rgb[::ROW_STEP].short().diff(dim=1).abs()
    return int(differences.sum()) / max(differences.numel(), 1)
