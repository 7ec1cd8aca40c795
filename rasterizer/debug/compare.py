"""How far `rasterize` is from the float64 reference, in every image and gradient.

Blending has thresholds, and float32 may land on the other side of one. So the reference first marks the few pixels
that lie on a threshold. Those are left out of the images and of the loss, and all the others are held to account.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import reference
from ..autograd import rasterize
from ..camera import Camera
from ..rendering import Rendering

FLOAT32_LIMIT = 3e-4
TENSOR_CORE_LIMIT = 1e-2
CANCELLING_LIMIT = 3e-2  # there, for sums over pixels whose signs differ: of a few splats, little may be left
_CANCELLING = ("d_means", "d_quats", "d_scales", "d_opacities")
_MARGIN = 1e-3  # about a threshold, as a fraction of it
_CLAMP_MARGIN = 2e-5
_DEPTH_MARGIN = 3e-7  # as a fraction of the coordinates that a depth is summed from
_GEOMETRY_FLOOR, _OPACITY_FLOOR, _FEATURE_FLOOR = 0.03, 0.2, 0.3  # see _sizes


@dataclass(frozen=True)
class Comparison:
    errors: dict[str, float]  # relative L2, by image and gradient
    limits: dict[str, float]
    pixel_fraction: float  # that was compared

    @property
    def failures(self) -> dict[str, float]:
        return {name: error for name, error in self.errors.items() if not error <= self.limits[name]}


class Splats(NamedTuple):
    """The Gaussians that the reference sees, front to back."""

    rows: Tensor  # [n]
    centers_px: Tensor  # [n, 2]
    covariances: Tensor  # [n, 2, 2], dilated
    peak_alphas: Tensor  # [n]
    depths: Tensor  # [n]


def compare_with_reference(
    tensors: Mapping[str, Tensor],
    camera: Camera,
    *,
    precision: str = "auto",
    reference_device: str | None = None,  # by default the tensors' own
    **options: Any,
) -> Comparison:
    """Under a fixed random loss. `tensors` and `options` are the arguments of `rasterize`, by name."""
    means = tensors["means"]
    doubles = {name: tensor.to(reference_device or means.device, torch.float64) for name, tensor in tensors.items()}
    clear = _clear_pixels(seen_splats(doubles, camera, **options), doubles["means"], camera)
    ours = _results(rasterize, tensors, camera, clear, precision=precision, **options)
    exact = _results(reference.rasterize_reference, doubles, camera, clear, **options)
    sizes = _sizes(exact, doubles)
    errors = torch.stack([(ours[name] - exact[name]).norm() / sizes[name].clamp_min(1e-30) for name in exact])
    rounded = exact.keys() - {"rgb", "depth", "alpha"} if precision == "auto" and means.is_cuda else set()
    limits = {name: TENSOR_CORE_LIMIT if name in rounded else FLOAT32_LIMIT for name in exact}
    limits |= dict.fromkeys(rounded & {*_CANCELLING}, CANCELLING_LIMIT)
    return Comparison(dict(zip(exact, errors.tolist(), strict=True)), limits, float(clear.float().mean()))


def seen_splats(
    tensors: Mapping[str, Tensor], camera: Camera, *, near: float = 0.2, antialiased: bool = False, **_: Any
) -> Splats:
    """In memory proportional to N alone."""
    means, quats, scales, opacities = (tensors[name].detach() for name in ("means", "quats", "scales", "opacities"))
    pose = camera.world_to_camera.to(means.device, torch.float64)
    depths = means.double() @ pose[2, :3] + pose[2, 3]
    usable = (depths > near) & quats.any(dim=1)
    for name in tensors.keys() - {"background"}:
        usable &= tensors[name].isfinite().unsqueeze(-1).flatten(1).all(dim=1)
    rows = usable.nonzero()[:, 0]
    rows = rows[depths[rows].argsort(stable=True)]
    centers_px, bare, depths = reference._project(
        means[rows].double(), quats[rows].double(), scales[rows].double(), pose, camera
    )
    dilated, peak_alphas = bare + reference.DILATION_PX2 * torch.eye(2).to(bare), opacities[rows].double()
    if antialiased:
        peak_alphas *= (reference._determinant(bare) / reference._determinant(dilated)).clamp_min(1e-12).sqrt()
    seen = reference._radii_px(centers_px, dilated, (1 + _MARGIN) * peak_alphas, camera) > 0
    return Splats(*(part[seen] for part in (rows, centers_px, dilated, peak_alphas, depths)))


def _clear_pixels(splats: Splats, means: Tensor, camera: Camera) -> Tensor:
    """[H, W]: false where an alpha or the transmittance is on a threshold, or two splats are at almost one depth."""
    rows, centers_px, covariances, peak_alphas, depths = splats
    alphas = reference._alphas(centers_px, covariances, peak_alphas, camera)
    passes = alphas >= reference.MIN_ALPHA
    kept_light = 1 - alphas.clamp_max(reference.MAX_ALPHA) * passes
    behind = kept_light.cumprod(dim=0)

    doubtful = (alphas / reference.MIN_ALPHA - 1).abs() < _MARGIN
    doubtful |= (alphas - reference.MAX_ALPHA).abs() < _CLAMP_MARGIN
    doubtful |= (behind / reference.MIN_TRANSMITTANCE - 1).abs() < _MARGIN
    gaps, reach = depths.diff(), (means.detach()[rows].abs().sum(dim=1) + depths)[1:]
    doubtful[:-1] |= ((gaps > 0) & (gaps < _DEPTH_MARGIN * reach))[:, None, None] & passes[:-1] & passes[1:]
    return ~(doubtful & (behind / kept_light > (1 - _MARGIN) * reference.MIN_TRANSMITTANCE)).any(dim=0)


def _sizes(exact: dict[str, Tensor], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """What each error is a fraction of: the result's norm, plus a little of the size of the terms that cancel in it.

    A round splat has no gradient in its rotation, and a lone pixel's feature may sum to zero. Only rounding is left.
    """
    sizes = {name: result.norm() for name, result in exact.items()}
    pull = (exact["d_opacities"] * tensors["opacities"]).nan_to_num(0, 0, 0).norm()
    for name in ("d_means", "d_quats", "d_scales"):
        sizes[name] += _GEOMETRY_FLOOR * pull
    sizes["d_opacities"] += _OPACITY_FLOOR * sizes["alpha"]
    if "features" in exact:
        features = tensors["features"].nan_to_num(0, 0, 0)
        sizes["features"] += _FEATURE_FLOOR * sizes["alpha"] * features.norm() / max(len(features), 1) ** 0.5
        sizes["d_features"] += _FEATURE_FLOOR * sizes["alpha"] * features.shape[1] ** 0.5
    return sizes


def _results(
    render: Callable[..., Rendering], tensors: Mapping[str, Tensor], camera: Camera, clear: Tensor, **options: Any
) -> dict[str, Tensor]:
    leaves = {name: tensor.detach().requires_grad_() for name, tensor in tensors.items()}
    rendering = render(**leaves, camera=camera, **options)
    images = {name: getattr(rendering, name) for name in ("rgb", "features", "depth", "alpha")}
    images = {name: image.to(clear.device) * clear for name, image in images.items() if image is not None}
    generator = torch.Generator(clear.device).manual_seed(0)
    incoming = [torch.randn(image.shape, generator=generator, device=clear.device) + 0.5 for image in images.values()]
    torch.autograd.backward(list(images.values()), [each.to(rendering.rgb.dtype) for each in incoming])
    gradients = {name: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for name, leaf in leaves.items()}
    results = images | {f"d_{name}": gradient for name, gradient in gradients.items()}
    return {name: result.detach().to(clear.device) for name, result in results.items()}
