"""How close a render is to its photo and to its teacher's target."""

import torch
from torch import Tensor
from torch.nn import functional

from gaussian_model.decoder import Decoder
from teachers.targets import RegionTarget, Target

_SSIM_WINDOW_PX = 11
_SSIM_SIGMA_PX = 1.5
_SSIM_C1 = 0.01**2
_SSIM_C2 = 0.03**2
_CELLS_PER_CHUNK = 16_384


def psnr(image: Tensor, photo: Tensor, valid: Tensor | None = None) -> Tensor:
    """In dB, over all channels of two [3, H, W] images in 0..1, and over the pixels where bool [H, W] `valid` holds."""
    if valid is not None:
        image, photo = image[:, valid], photo[:, valid]
    return -10 * functional.mse_loss(image, photo).log10()


def ssim(image: Tensor, photo: Tensor, valid: Tensor | None = None) -> Tensor:
    """The mean SSIM (Wang et al., 2004) of two [3, H, W] images in 0..1, with a Gaussian window and zero padding.

    Differentiable. Pixels where bool [H, W] `valid` is false are treated as lying outside the picture.
    """
    if valid is not None:
        image, photo = image * valid, photo * valid
    moments = _blur(torch.cat([image, photo, image * image + photo * photo, image * photo]))
    mean_image, mean_photo, mean_squares, mean_product = moments.chunk(4)
    product_of_means = mean_image * mean_photo
    squared_means = mean_image * mean_image + mean_photo * mean_photo
    luminance = (2 * product_of_means + _SSIM_C1) / (squared_means + _SSIM_C1)
    structure = (2 * (mean_product - product_of_means) + _SSIM_C2) / (mean_squares - squared_means + _SSIM_C2)
    similarity = luminance * structure
    return (similarity if valid is None else similarity[:, valid]).mean()


def feature_cosine(features: Tensor, decoder: Decoder | None, target: Target) -> Tensor:
    """The mean cosine, over valid teacher cells, of [D, H, W] features averaged per cell and decoded; NaN if none."""
    pooled = features if features.shape[1:] == target.size else functional.adaptive_avg_pool2d(features, target.size)
    cells = pooled.flatten(1).T
    if isinstance(target, RegionTarget):
        return _region_cosines(cells, decoder, target).mean()
    wanted = target.values.flatten(0, 1)
    cosines = torch.cat(
        [
            functional.cosine_similarity(decoder(ours) if decoder else ours, theirs.to(ours), dim=1)
            for ours, theirs in zip(cells.split(_CELLS_PER_CHUNK), wanted.split(_CELLS_PER_CHUNK), strict=True)
        ]
    )
    return cosines.mean() if target.valid is None else cosines[target.valid.flatten().to(cosines.device)].mean()


def _region_cosines(cells: Tensor, decoder: Decoder | None, target: RegionTarget) -> Tensor:
    """Of the cells [K, D] that lie in a region. The decoder is applied to the few regions, and no cell is decoded."""
    ids, wanted = target.ids.flatten(), functional.normalize(target.embeddings.to(cells), dim=1)
    cells, ids = cells[ids >= 0], ids[ids >= 0]
    if decoder is None:
        return (wanted[ids] * cells).sum(dim=1) / cells.norm(dim=1).clamp_min(1e-8)
    weight, bias = decoder.weight, decoder.bias
    products = (wanted @ weight)[ids].mul_(cells).sum(dim=1) + (wanted @ bias)[ids]
    squares = torch.addmm(2 * bias @ weight, cells, weight.T @ weight).mul_(cells).sum(dim=1) + bias @ bias
    return products / squares.clamp_min(1e-16).sqrt()


def _blur(planes: Tensor) -> Tensor:
    radius, count = _SSIM_WINDOW_PX // 2, len(planes)
    offsets = torch.arange(-radius, radius + 1, dtype=planes.dtype, device=planes.device)
    window = (-0.5 * (offsets / _SSIM_SIGMA_PX) ** 2).softmax(dim=0).repeat(count, 1, 1, 1)
    rows = functional.conv2d(planes[None], window, padding=(0, radius), groups=count)
    return functional.conv2d(rows, window.transpose(2, 3), padding=(radius, 0), groups=count)[0]
