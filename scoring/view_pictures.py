"""One view's render beside its photo, and its features beside the teacher's."""

from collections.abc import Sequence

from torch import Tensor

from gaussian_model.model import GaussianModel
from runs.palette import FeaturePalette
from scene.capture import View
from scoring.view_scores import MOST_FEATURE_SIDE_PX
from teachers.target_set import TargetSet
from utils.expose import exposed
from utils.pictures import depth_picture


def view_pictures(
    model: GaussianModel,
    view: View,
    targets: TargetSet | None,
    palette: FeaturePalette | None,
    gains: Sequence[float] | None,
) -> dict[str, Tensor]:
    """[H, W, 3] in 0..1, by name. The teacher's and the rendered features share the palette."""
    view = view.shrunk_to(MOST_FEATURE_SIDE_PX)
    rendering = model.render(view.camera)
    pictures = {
        "photo": view.load_photo().rgb / 255,
        "render": exposed(rendering.rgb, gains).permute(1, 2, 0).clamp(0, 1),
        "depth": depth_picture(rendering.depth, rendering.alpha),
    }
    if palette is not None and rendering.features is not None:
        pictures["features"] = palette.colorize(rendering.features.permute(1, 2, 0), model.decoder)
    if palette is not None and targets is not None and targets.has(view):
        target = targets.load(view).to(model.means.device).dense()
        colors = palette.colorize(target.values)
        pictures["teacher"] = colors if target.valid is None else colors * target.valid[..., None]
    return pictures
