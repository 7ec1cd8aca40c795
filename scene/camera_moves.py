"""Small moves of cameras, [M, 6]: a turn in radians and a shift in the capture's unit, both in the camera's own axes.

A move takes a point p of the camera's frame to turn(p + shift).
"""

import numpy as np

DAMPING = 1e-3  # of the curvature, for the moves that a view can hardly tell from others
DRIFT_VIEWS = 2  # the standard deviation of the window that tells drift from jitter


def moved_poses(world_to_camera: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """[M, 4, 4]."""
    angles = np.linalg.norm(moves[:, :3], axis=1)[:, None, None]
    cross = _cross_matrices(moves[:, :3])
    turns = np.eye(3) + np.sinc(angles / np.pi) * cross + np.sinc(angles / (2 * np.pi)) ** 2 / 2 * cross @ cross
    moved = world_to_camera.copy()
    moved[:, :3, 3] += moves[:, 3:]
    moved[:, :3] = turns @ moved[:, :3]
    return moved


def newton_moves(gradient: np.ndarray, curvature: np.ndarray, extent: float) -> np.ndarray:
    """From [M, 6] and [M, 6, 6]. A view with no curvature stays, and one of far things turns rather than shifts."""
    least = _flow_unit(curvature)[:, None] * np.repeat([1, extent**-2], 3)
    damping = DAMPING * (np.einsum("mii->mi", curvature) + least)
    return -np.linalg.solve(curvature + damping[:, :, None] * np.eye(6), gradient[..., None])[..., 0]


def flow_radians(moves: np.ndarray, curvature: np.ndarray) -> np.ndarray:
    """[M]: how far a move takes what the view sees, as a root mean square."""
    return np.sqrt(np.abs(np.einsum("mi,mij,mj->m", moves, curvature, moves)) / _flow_unit(curvature))


def without_common_motion(moves: np.ndarray, world_to_camera: np.ndarray) -> np.ndarray:
    """Less the turn, shift and scaling of the whole scene that explains them best, which no photo can show.

    Turns and shifts each count by their own spread, so the frame is set by whichever was given more exactly.
    """
    rotations = world_to_camera[:, :3, :3]
    centers = -np.einsum("mji,mj->mi", rotations, world_to_camera[:, :3, 3])
    arms = np.einsum("mij,mj->mi", rotations, centers - centers.mean(axis=0))
    common = np.zeros((len(moves), 6, 7))
    common[:, :3, :3] = common[:, 3:, 3:6] = rotations
    common[:, 3:, :3], common[:, 3:, 6] = -_cross_matrices(arms) @ rotations, arms
    spreads = np.repeat([moves[:, :3].std(), moves[:, 3:].std()], 3)
    if not spreads.all():
        return moves
    weighted = (common / spreads[:, None]).reshape(-1, 7)
    # By the normal equations and without BLAS, whose sums over the views may depend on the number of threads.
    normal, pull = np.einsum("ni,nj->ij", weighted, weighted), np.einsum("ni,n->i", weighted, (moves / spreads).ravel())
    scales = np.sqrt(normal.diagonal()) + 1e-100
    return moves - common @ (np.linalg.lstsq(normal / scales / scales[:, None], pull / scales, rcond=1e-10)[0] / scales)


def neighbour_correlation(moves: np.ndarray, curvature: np.ndarray) -> float:
    """Of each move with the next, by what they do to the picture: near 0 for independent errors, and 1 for drift."""
    own, metric = moves - moves.mean(axis=0), (curvature / _flow_unit(curvature)[:, None, None]).mean(axis=0)
    shared, whole = np.einsum("mi,ij,mj->", own[1:], metric, own[:-1]), np.einsum("mi,ij,mj->", own, metric, own)
    return float(shared / (whole + 1e-30))


def fraction_along(moves: np.ndarray, others: np.ndarray, curvature: np.ndarray) -> float:
    """How much of `others` is in `moves`, by what they do to the pictures; 0 if there are none."""
    pulls = np.einsum("mij,mj->mi", curvature, others) / _flow_unit(curvature)[:, None]
    return float((moves * pulls).sum() / ((others * pulls).sum() + 1e-30))


def without_drift(moves: np.ndarray) -> np.ndarray:
    """Less their running mean along the views' order."""
    reach = 3 * DRIFT_VIEWS
    weights = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / DRIFT_VIEWS))
    *sums, totals = (np.convolve(column, weights)[reach:-reach] for column in (*moves.T, np.ones(len(moves))))
    return moves - (np.stack(sums) / totals).T


def _flow_unit(curvature: np.ndarray) -> np.ndarray:
    return (curvature[:, 0, 0] + curvature[:, 1, 1]) / 2 + 1e-30


def _cross_matrices(vectors: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vectors[:, None, :])
