"""Scoring a model that no rank holds whole."""

from dataclasses import dataclass, field

import torch

from gaussian_model.model import GaussianModel
from rasterizer import Camera, Rendering
from rasterizer.frame import FrameOptions, Gaussians
from scene.capture import View
from teachers.target_set import TargetSet
from training.held_out import score_views
from training.sharded.exchange import Exchange
from training.sharded.ranks import Ranks


@dataclass(frozen=True)
class ShardedModel(GaussianModel):
    """One rank's share, which renders the whole. All ranks render at once, each through its own camera."""

    ranks: Ranks = field(kw_only=True)

    def render(self, camera: Camera, *, with_features: bool = True) -> Rendering:
        """`radii` has a row for each splat that arrived, and only tells whether it was culled."""
        with_features = with_features and self.features is not None
        geometry = self.means, self.quats, self.log_scales, self.opacity_logits, self.sh
        owned = Gaussians(*geometry, self.features, self.means.new_tensor(self.background))
        options = FrameOptions(near=self.near, antialiased=self.antialiased, activate=True)
        frame = Exchange(self.ranks, owned, camera.seen_from(self.origin), options, with_features=with_features).frame
        rgb, depth, alpha = frame.blend()
        features = frame.blend_features().permute(2, 0, 1) if with_features else None
        return Rendering(rgb, features, depth, alpha, frame.buffers["radii"])


def score_views_together(model: ShardedModel, views: list[View], targets: TargetSet | None) -> dict[str, float | None]:
    """As `score_views`, with the views shared out."""
    ranks, by_view = model.ranks, []
    for first in range(0, len(views), ranks.size):
        batch = views[first : first + ranks.size]
        by_view += ranks.everyone(score_views(model, [batch[ranks.rank % len(batch)]], targets))[: len(batch)]
    means = score_views(model, [], targets)
    for name in means:
        if values := [scores[name] for scores in by_view if scores[name] is not None]:
            means[name] = float(torch.tensor(values).nanmean())
    return means
