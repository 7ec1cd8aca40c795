"""The 3DGS PLY, with or without the `semantic_*` properties of the original Feature 3DGS."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyHeaderParseError, PlyParseError
from torch import Tensor

from gaussian_model.model import SH_DC, GaussianModel
from runs.chunks import write_rows
from runs.decoding import logits_of_opacities, refuse_blank_rows, rendered_bands
from runs.ply_comments import read_settings, settings_comments
from runs.ply_compressed import decompress, is_compressed
from utils.atomic_write import atomic_write
from utils.user_error import UserError, reading

_POSITION = ["x", "y", "z"]
_RGB = ["red", "green", "blue"]
_LOG_FLATNESS = math.log(1e-3)  # a flat Gaussian's thickness, over its width
_OPAQUE_LOGIT = 20  # whose sigmoid is 1 in float32


def write_ply(path: Path, model: GaussianModel, *, semantic: bool = False, centered: bool = False) -> None:
    """The standard properties, then `semantic_*` if asked. Header comments keep the model's render settings.

    A model with an origin of its own gets float64 positions in the capture's frame, unless `centered`.
    """
    is_wide = any(model.origin) and not centered
    positions = model.means.detach()
    if is_wide:  # each float64 is written as its two 4-byte halves
        positions = positions.double().contiguous()
        positions = (positions + positions.new_tensor(model.origin)).view(torch.float32)
    columns = [
        (_POSITION, positions),
        (["nx", "ny", "nz"], model.means.new_zeros(1, 3).expand(len(model), 3)),
        (_numbered("f_dc", 3), model.sh[:, 0]),
        (_numbered("f_rest", 3 * (model.sh.shape[1] - 1)), model.sh[:, 1:].transpose(1, 2)),
        (["opacity"], model.opacity_logits),
        (_numbered("scale", 3), model.log_scales),
        (_numbered("rot", 4), model.quats),
    ]
    if semantic and model.features is not None:
        columns.append((_numbered("semantic", model.features.shape[1]), model.features))
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(model)}"]
    header += [f"property {'double' if is_wide else 'float'} {name}" for name in _POSITION]
    header += [f"property float {name}" for names, _ in columns[1:] for name in names]
    # Comments come last because some viewers take the third line to be the vertex count.
    header += [f"comment {comment}" for comment in settings_comments(model, centered=centered)] + ["end_header", ""]
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.write("\n".join(header).encode("ascii"))
        write_rows(file, [values for _, values in columns])


def read_ply(path: Path, device: torch.device | None = None) -> GaussianModel:
    """Any 3DGS PLY, text or binary, with its properties in any order. `semantic_*` become the features."""
    ply = _parse(path)
    vertices = _Vertices(path, decompress(path, ply) if is_compressed(ply) else ply["vertex"].data, device)
    comments = [comment for part in (ply, *ply.elements) for comment in part.comments]
    settings, positions = read_settings(path, comments), vertices.take(_POSITION, torch.float64)
    if not settings.pop("centered", True):
        positions -= positions.new_tensor(settings["origin"])
    feature_names = vertices.numbered("semantic")
    model = GaussianModel(
        means=positions.float(),
        quats=vertices.take(_numbered("rot", 4)),
        log_scales=_log_scales(vertices),
        opacity_logits=_opacity_logits(vertices),
        sh=torch.cat([_base_color(vertices)[:, None], _higher_sh(vertices)], dim=1),
        features=vertices.take(feature_names) if feature_names else None,
        **settings,
    )
    for element in filter(ply.__contains__, ("vertex", "sh")):  # sh is a compressed PLY's
        refuse_blank_rows(path, ply[element].data)
    return _smoothed(model, vertices.take(["filter_3D"])) if "filter_3D" in vertices.names else model


class _Vertices:
    def __init__(self, path: Path, rows: np.ndarray, device: torch.device | None) -> None:
        self.path, self.rows, self._device = path, rows, device
        self.names = {name: place for place, name in enumerate(rows.dtype.names or ())}
        # The usual file is one float32 table, which goes to the device whole and is taken apart there. With features
        # in it, the card might not hold both.
        self._table = None
        is_table = rows.dtype == np.dtype([(name, np.float32) for name in self.names])
        if is_table and rows.nbytes and "semantic_0" not in self.names:
            stored = torch.from_numpy(rows.view(np.uint8))  # as bytes, since the header leaves them unaligned
            self._table = stored.to(device, copy=True).view(torch.float32).view(len(rows), -1)

    def numbered(self, stem: str) -> list[str]:
        return _numbered(stem, sum(name.startswith(f"{stem}_") for name in self.names))

    def take(self, names: list[str], dtype: torch.dtype = torch.float32) -> Tensor:
        if missing := [name for name in names if name not in self.names]:
            raise UserError(
                f"'{self.path}' has no property '{missing[0]}', so it is not a 3D Gaussian splat that is read. "
                "Give a trained model in the standard 3DGS layout, not a point cloud, a mesh or a network's anchors."
            )
        if not names or not len(self.rows):
            return torch.zeros(len(self.rows), len(names), device=self._device)
        first = self.names[names[0]]
        if self._table is not None and list(self.names)[first : first + len(names)] == names:
            return self._table[:, first : first + len(names)].to(dtype, copy=True).contiguous()
        from numpy.lib.recfunctions import structured_to_unstructured  # which would slow every start

        wide = np.float64 if dtype == torch.float64 else np.float32
        values = np.array(structured_to_unstructured(self.rows[names]), wide, order="C")
        return torch.from_numpy(values).to(self._device)


def _numbered(stem: str, count: int) -> list[str]:
    return [f"{stem}_{index}" for index in range(count)]


def _parse(path: Path) -> PlyData:
    try:
        with reading(path):
            ply = PlyData.read(str(path), mmap="c")
    except UnicodeDecodeError as error:
        raise UserError(f"'{path}' has text that is not ASCII, as a PLY's must be. Remove that comment.") from error
    except (PlyParseError, ValueError, OverflowError, MemoryError) as error:
        if isinstance(error, PlyHeaderParseError) and "end-of-file" not in str(error) and path.stat().st_size > 3:
            raise UserError(
                f"'{path}' has a header that is not read ({error}). Export it as a standard PLY."
            ) from error
        raise UserError(f"'{path}' is cut short ({error}). Copy it again.") from error
    if "vertex" not in ply:
        raise UserError(f"'{path}' has no vertex element, so it is not a Gaussian splat.")
    if ply["vertex"].data.dtype.hasobject:
        raise UserError(f"'{path}' has a list property on its vertices, so it is not a Gaussian splat.")
    return ply


def _log_scales(vertices: _Vertices) -> Tensor:
    """One scale is a ball's. Two are a disc's, as are three of which one is zero."""
    count = len(vertices.numbered("scale"))
    scales = vertices.take(_numbered("scale", count if count in (1, 2) else 3))
    if count == 1:
        return scales.repeat(1, 3)
    if count == 2:
        print(f"'{vertices.path}' has two scales, as 2DGS writes. Its discs are rendered as flat 3D Gaussians.")
        scales = torch.nn.functional.pad(scales, (0, 1), value=-math.inf)
    return scales.where(~scales.isneginf(), scales.amax(dim=1, keepdim=True) + _LOG_FLATNESS)


def _opacity_logits(vertices: _Vertices) -> Tensor:
    if "opacity_linear" in vertices.names:
        return logits_of_opacities(vertices.path, vertices.take(["opacity_linear"])[:, 0])
    # Converters write the logit of a byte that is 0 or 255 as an infinity.
    return vertices.take(["opacity"])[:, 0].nan_to_num(math.nan, _OPAQUE_LOGIT, -_OPAQUE_LOGIT)


def _base_color(vertices: _Vertices) -> Tensor:
    if "f_dc_0" in vertices.names or not vertices.names.keys() >= set(_RGB):
        return vertices.take(_numbered("f_dc", 3))
    rgb, stored_as = vertices.take(_RGB), vertices.rows["red"].dtype
    white = 65535 if stored_as.name == "uint16" else 255
    if stored_as.kind == "f" and not rgb.nanmean() > 1.5:
        white = 1
    return (rgb / white - 0.5) / SH_DC


def _higher_sh(vertices: _Vertices) -> Tensor:
    names = vertices.numbered("f_rest")
    terms = len(names) // 3
    if len(names) != 3 * (math.isqrt(terms + 1) ** 2 - 1):
        raise UserError(
            f"'{vertices.path}' has {len(names)} f_rest properties, which fits no SH degree (0, 9, 24, 45, ...)."
        )
    return rendered_bands(vertices.path, vertices.take(names).reshape(len(vertices.rows), 3, terms).transpose(1, 2))


def _smoothed(model: GaussianModel, widths: Tensor) -> GaussianModel:
    """Mip-Splatting's 3D filter, which its PLY keeps apart: each Gaussian is blurred by [N, 1] and dimmed to match."""
    log_scales = torch.logaddexp(2 * model.log_scales, 2 * widths.log()) / 2
    opacities = model.opacity_logits.sigmoid() * (model.log_scales - log_scales).sum(dim=1).exp()
    return replace(model, log_scales=log_scales, opacity_logits=opacities.logit(eps=1e-7))
