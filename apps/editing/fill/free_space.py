"""Where the photos saw past a plane. The model as it was trained stands in for them.

Training paints a surface as detail over fog, so its rendered depth lies behind it, and some light comes from far
behind. Space is free where nearly all of the light does, or where the depth lies further behind than the surface's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from apps.editing.crops import cropped, showing
from apps.editing.neighbourhood import thinned
from apps.editing.planes import CRISP, LAYER, ThickPlane
from apps.editing.survey import CORNERS, ThingSurvey
from gaussian_model.model import SH_DC, GaussianModel
from rasterizer import Camera
from rasterizer.geometry import rotation_matrices
from semantics.image_lookup import look_up
from utils.axes_about import axes_about

MOST_TRANSMITTANCE = 0.85  # of a surface's layer
LAYER_DEPTH = 0.05  # of the cameras' distance from the plane: the least that counts as the layer, behind it
OVERSHOOTS = (0.03, 0.2)  # of a point's depth: the least and the most by which a rendered depth may lie behind it
USUAL = (0.5, 0.9)  # quantiles of the overshoots about the hole, whose sum is that margin: shade is foggier still
FOGGIEST = 3.0  # times the same at real Gaussians; a rim that is seen further past lies in the air
MOST_FREE_RIM = (0.5, 0.25)  # of the rim of a crisp plane's hole, and of a thicker one's
EXTENT = 1.5  # standard deviations, to the ends of a new Gaussian
_MOST_SAMPLES = 2000
_SIDE_PX = 160


@dataclass(frozen=True)
class FreeSpace:
    model: GaussianModel  # before the edit
    plane: ThickPlane
    survey: ThingSurvey

    def holds(self, points: Tensor) -> Tensor:
        """bool [...]: the points [..., 3] of the plane through which one of the survey's few cameras plainly saw."""
        transmittances, _ = self._furthest(points.view(-1, 3), self.survey.cameras)
        return (transmittances > MOST_TRANSMITTANCE).view(points.shape[:-1])

    def touches(self, new: GaussianModel, real: Tensor, rim: Tensor) -> Tensor:
        """bool [n]: the Gaussians past whose centre or ends any camera saw. All of them if the plane is no surface.

        `real` [M, 3] are centres of the surface's own Gaussians, and `rim` [R, 3] points of the plane about the hole.
        """
        lengths, longest = new.log_scales.exp().max(dim=1)
        axes = rotation_matrices(new.quats).take_along_dim(longest[:, None, None], dim=2)[..., 0]
        ends = EXTENT * lengths[:, None] * axes
        real, rim = (thinned(points, _MOST_SAMPLES).to(new.means) for points in (real, rim))
        points = torch.cat([real, rim, new.means, new.means - ends, new.means + ends])
        transmittances, overshoots = self._furthest(points, self.survey.photos)
        on_real, on_rim, _ = overshoots.split([len(real), len(rim), 3 * len(new)])
        on_real, on_rim = (each.quantile(each.new_tensor(USUAL)).sum() for each in (on_real, on_rim))
        margin = on_rim.minimum(FOGGIEST * on_real).clamp(*OVERSHOOTS)
        is_free = ((transmittances > MOST_TRANSMITTANCE) | (overshoots > margin))[len(real) :]
        most = MOST_FREE_RIM[self.plane.thickness > CRISP * self.survey.diagonal]
        return is_free[len(rim) :].view(3, -1).any(dim=0) | (is_free[: len(rim)].float().mean() > most)

    def _furthest(self, points: Tensor, cameras: Sequence[Camera]) -> Tensor:
        """[2, M] on the points' device: the most transmittance and overshoot that any camera has at each."""
        model, plane, own = self.model, self.plane, points.to(self.model.means.device)
        eyes = plane.heights(torch.stack([camera.center.float() for camera in self.survey.photos]))
        depth = max(LAYER * plane.thickness, LAYER_DEPTH * float(eyes.abs().median()))
        heights = plane.heights(model.means)
        # Red is what does not lie beyond the layer when seen from the front, and green when seen from behind.
        colors = torch.stack([heights > -depth, heights < depth, torch.zeros_like(heights).bool()], dim=1).float()
        marked = replace(model, sh=(colors[:, None] - 0.5) / SH_DC, background=(0.0, 0.0, 0.0))
        corners, found = _box_about(own, plane), own.new_zeros(2, len(own))
        for whole in showing(cameras, corners):
            camera = cropped(whole, corners, _SIDE_PX)
            view, side = marked.render(camera, with_features=False), int(plane.heights(whole.center.float()) < 0)
            image = torch.stack([1 - view.rgb[side], view.depth / view.alpha.clamp_min(1e-6)])
            (transmittances, depths), own_depths = look_up(image, camera, own)
            found = torch.fmax(found, torch.stack([transmittances, depths / own_depths - 1]))
        return found.to(points.device)


def _box_about(points: Tensor, plane: ThickPlane) -> Tensor:
    """[8, 3] on the CPU: its corners."""
    axes = axes_about(plane.normal)
    low, high = (bound.cpu() for bound in (points @ axes.T.to(points)).aminmax(dim=0))
    return torch.lerp(low, high, (CORNERS + 1) / 2) @ axes
