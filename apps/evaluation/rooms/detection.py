"""Matching ranked instances to labelled ones, and their average precision."""

import numpy as np

RIGHT, WRONG, LEFT_OUT = 1, 0, -1


def match(ious: np.ndarray, least_iou: float, is_wanted: np.ndarray, is_excused: np.ndarray) -> np.ndarray:
    """int [K]: a verdict for each of K instances, best first, from their IoUs [K, T] with the labelled ones.

    Each takes the free label that it overlaps most, a wanted one (bool [T]) before any other. One that takes another
    label is left out. One that takes none is wrong, unless it is excused (bool [K]) and is no second find of a label.
    """
    verdicts, is_free = [], np.ones(ious.shape[1], bool)
    for row, excused in zip(ious, is_excused, strict=True):
        fits = row > least_iou
        if (fits & is_free).any():
            taken = np.where(fits & is_free, row + is_wanted, 0).argmax()
            is_free[taken] = False
            verdicts.append(RIGHT if is_wanted[taken] else LEFT_OUT)
        else:
            verdicts.append(LEFT_OUT if excused and not fits.any() else WRONG)
    return np.array(verdicts, int)


def voc_average_precision(verdicts: np.ndarray, wanted: int) -> float:
    """The area under the precision's envelope (Everingham et al., 2015), as 3D detectors report it."""
    precisions, steps = _curve(verdicts, wanted)
    return float(np.maximum.accumulate(precisions[::-1])[::-1] @ steps)


def scannet_average_precision(verdicts: np.ndarray, wanted: int) -> float:
    """By the trapezoid rule, from a precision of 1 at no recall (Dai et al., 2017)."""
    precisions, steps = _curve(verdicts, wanted)
    return float((precisions + np.append(1, precisions)[:-1]) / 2 @ steps)


def _curve(verdicts: np.ndarray, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """After each instance that counts: the precision, and the recall that it added."""
    is_right = verdicts[verdicts != LEFT_OUT] == RIGHT
    return is_right.cumsum() / np.arange(1, len(is_right) + 1), is_right / wanted
