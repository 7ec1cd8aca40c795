"""Bundle adjustment: Levenberg-Marquardt on the Schur complement (Triggs et al., 2000), in float64 and in order."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from scene.poses.cameras import ALL_TERMS, CENTER, ROTATION, Cameras
from scene.poses.kernels import STAGES, double_strips, run_stage
from scene.poses.layout import Layout
from scene.poses.tracks import Tracks, starts_of

_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-5, 1e-9, 1e3


class Residual(IntEnum):
    REPROJECTION = 0
    DISTANCE_FROM_RAY = 1
    DIRECTION = 2


@dataclass(frozen=True)
class Prior:
    """A pull of each term to its value in `cameras`. A centre or a rotation that is far off lets go."""

    cameras: Cameras
    weights: Tensor  # [N, ALL_TERMS]: one over the variance, where a residual has a variance of 1

    def terms(self, cameras: Cameras) -> tuple[Tensor, Tensor, Tensor]:
        """The deviations, their present weights, and the cost."""
        deviations = cameras.steps_from(self.cameras)
        weights, costs = self.weights.clone(), self.weights * deviations.square()
        for part in (CENTER, ROTATION):
            size = costs[:, part].mean(dim=1, keepdim=True) / 9
            weights[:, part] /= 1 + size
            costs[:, part] = 9 * size.log1p()
        return deviations, weights, costs.sum()


class Adjusted(NamedTuple):
    cameras: Cameras
    points: Tensor
    errors: Tensor  # [O]: the lengths of the residuals, without the depth's
    cost: float


@dataclass(frozen=True)
class Bundle:
    tracks: Tracks
    measured: Tensor  # [O, 4], as Linearize in csrc/interface.h takes it
    kind: Residual = Residual.REPROJECTION
    depth_weight: float = 0.0  # pixels that a relative error of 1 counts for
    prior: Prior | None = None

    def adjusted(
        self, cameras: Cameras, points: Tensor, unknowns: Tensor, robust_scale: float, steps: int, gain: float = 1e-3
    ) -> Adjusted:
        """After at most `steps`, or one that lowers the cost by less than the fraction `gain`."""
        layout, damping = Layout(unknowns, self.shared_lists[0]), _FIRST_DAMPING
        best = self.evaluated(cameras, points, robust_scale)
        for _ in range(steps):
            system = _System(self, best.cameras, best.points, layout, robust_scale, damping)
            camera_steps, point_steps = system.steps()
            moved = best.cameras.moved(camera_steps), best.points + point_steps
            self._fit_points(*moved, robust_scale)
            tried = self.evaluated(*moved, robust_scale)
            if tried.cost < best.cost:
                best, damping, is_done = tried, max(damping / 5, _LEAST_DAMPING), tried.cost > (1 - gain) * best.cost
            else:
                damping, is_done = damping * 20, damping > _MOST_DAMPING
            if is_done:
                break
        return best

    def evaluated(self, cameras: Cameras, points: Tensor, robust_scale: float) -> Adjusted:
        errors = self.linearized(cameras, points, robust_scale, 0)[0]
        cost = errors[:, 1].sum() + (self.prior.terms(cameras)[2] if self.prior else 0)
        return Adjusted(cameras, points, errors[:, 0], float(cost))

    def normal_equations(
        self, cameras: Cameras, points: Tensor, unknowns: Tensor, robust_scale: float
    ) -> tuple[Tensor, Tensor]:
        """The Gauss-Newton Hessian and the gradient in the unknowns, with the points free to follow."""
        system = _System(self, cameras, points, Layout(unknowns, self.shared_lists[0]), robust_scale, 1e-10)
        return system.hessian, system.gradient

    def linearized(self, cameras: Cameras, points: Tensor, robust_scale: float, columns: int) -> tuple[Tensor, ...]:
        count = len(self.measured)
        errors, by_camera = points.new_empty(count, 2), points.new_empty(count, 3, columns)
        by_point = points.new_empty(count if columns else 0, 3, 3)
        outputs = {"columns": columns, "errors": errors, "by_camera": by_camera, "by_point": by_point}
        run_stage("linearize", count, **self._inputs(cameras, points, robust_scale), **outputs)
        return errors, by_camera, by_point

    def _fit_points(self, cameras: Cameras, points: Tensor, robust_scale: float) -> None:
        """In place. With this after each step, steps can follow a curved valley, such as that of a focal length."""
        observations = STAGES.arguments_of("linearize", **self._inputs(cameras, points, robust_scale))
        run_stage("fit_points", len(points), observations=observations, starts=self.tracks.starts)

    def _inputs(self, cameras: Cameras, points: Tensor, robust_scale: float) -> dict[str, Tensor | float]:
        return {
            "kind": self.kind,
            "robust_scale": robust_scale,
            "depth_weight": self.depth_weight,
            **vars(cameras),
            "points": points,
            "photo_of": self.tracks.photo_of,
            "point_of": self.tracks.track_of,
            "measured": self.measured,
        }

    @cached_property
    def own_lists(self) -> "_Lists":
        """Each photo's observations."""
        photos, order = self.tracks.photo_of.sort(stable=True)
        return _Lists(starts_of(photos, self.tracks.photo_count), order.int(), order.int())

    @cached_property
    def shared_lists(self) -> tuple[Tensor, "_Lists"]:
        """Each photo with itself and the pairs that see a point together, [B, 2]; and their observations of it."""
        tracks = self.tracks
        observations = torch.arange(len(tracks.track_of), device=tracks.track_of.device)
        later = tracks.starts[tracks.track_of + 1] - observations
        firsts = observations.repeat_interleave(later)
        seconds = torch.arange(len(firsts), device=firsts.device) - (later.cumsum(0) - later - observations)[firsts]
        count, photos = tracks.photo_count, torch.arange(tracks.photo_count, device=firsts.device)
        keys, order = (tracks.photo_of[firsts] * count + tracks.photo_of[seconds]).int().sort(stable=True)
        blocks = torch.cat([keys.unique_consecutive(), (photos * (count + 1)).int()]).unique()
        starts = torch.searchsorted(keys, torch.cat([blocks, blocks[-1:] + 1]))
        pairs = torch.stack([blocks // count, blocks % count], dim=1).long()
        return pairs, _Lists(starts, firsts[order].int(), seconds[order].int())


class _Lists(NamedTuple):
    starts: Tensor
    firsts: Tensor
    seconds: Tensor

    def products(self, rows: Tensor) -> Tensor:
        count, columns = len(self.starts) - 1, rows.shape[2]
        blocks = rows.new_empty(count, columns, columns)
        items = count * double_strips(columns, rows.device) ** 2
        run_stage("sum_products", items, columns=columns, **self._asdict(), rows=rows, blocks=blocks)
        return blocks


class _System:
    """The cameras' damped normal equations, from which the points are eliminated."""

    def __init__(
        self,
        bundle: Bundle,
        cameras: Cameras,
        points: Tensor,
        layout: Layout,
        robust_scale: float,
        damping: float,
    ) -> None:
        self._tracks, self._layout, terms = bundle.tracks, layout, layout.terms
        _, by_camera, by_point = bundle.linearized(cameras, points, robust_scale, terms + 1)
        factors, reduced = points.new_empty(len(points), 3, 3), torch.empty_like(by_camera)
        self._eliminated = {
            "columns": terms + 1,
            "starts": bundle.tracks.starts,
            "factors": factors,
            "reduced": reduced,
        }
        run_stage(
            "eliminate_points", len(points), **self._eliminated, damping=damping, by_camera=by_camera, by_point=by_point
        )
        own, lists = bundle.own_lists.products(by_camera), bundle.shared_lists[1]
        diagonal = own.diagonal(dim1=1, dim2=2)[:, :terms]
        if bundle.prior:
            deviations, weights, _ = bundle.prior.terms(cameras)
            diagonal += weights[:, :terms]
            own[:, :terms, terms] += (weights * deviations)[:, :terms]
        diagonal.mul_(1 + damping).add_(1e-12)

        blocks = lists.products(reduced).neg_()
        blocks[layout.own_blocks] += own
        self.hessian, self.gradient = layout.assembled(blocks)

    def steps(self) -> tuple[Tensor, Tensor]:
        """[N, ALL_TERMS] and [P, 3]. A system that is not positive definite gives NaN, and so a step that fails."""
        factor, failed = torch.linalg.cholesky_ex(self.hessian)
        solution = torch.cholesky_solve(-self.gradient[:, None], factor)[:, 0].where(failed == 0, torch.nan)
        camera_steps = self._layout.by_camera(solution)
        point_steps = solution.new_empty(self._tracks.count, 3)
        run_stage(
            "back_substitute",
            len(point_steps),
            **self._eliminated,
            photo_of=self._tracks.photo_of,
            camera_steps=camera_steps,
            point_steps=point_steps,
        )
        return torch.nn.functional.pad(camera_steps, (0, ALL_TERMS - camera_steps.shape[1])), point_steps
