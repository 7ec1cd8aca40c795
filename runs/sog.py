"""PlayCanvas's SOG: a pixel for each Gaussian in a few pictures, which a meta.json explains.

Version 2 is written, which every engine with SOG loads, and 2 and 3 are read.
"""

import io
import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gaussian_model.model import GaussianModel
from runs.decoding import (
    in_spatial_order,
    logits_of_bytes,
    logits_of_opacities,
    quantized,
    rendered_bands,
    smallest_three,
    visible_log_scales,
    with_left_out_component,
)
from runs.ply_comments import read_settings, settings_comments
from utils.atomic_write import atomic_write
from utils.thread_map import thread_map
from utils.user_error import UserError

SOG_META_FILE = "meta.json"
SOG_PALETTE_SIZE = 1 << 16
_MAX_META_BYTES = 1 << 20
_PALETTE_COLUMNS = 64
_CODEBOOK_SAMPLES = 1 << 18
_FIRST_QUATERNION_TAG = 252  # this plus the index of the component that is left out
_SH_TERMS = {1: 3, 2: 8, 3: 15, 4: 24}
_OPAQUE_BYTE = 204  # version 3 stores the square root of the opacity
_UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, Image.DecompressionBombError)
_INCONSISTENT = (LookupError, ValueError, TypeError, AttributeError, RuntimeError)


def write_sog(path: Path, model: GaussianModel, palette: Tensor, labels: Tensor) -> None:
    """The harmonics above degree 0 are the entries `labels` [N] of `palette` [P, K - 1, 3]. The rows are reordered."""
    log_means = model.means.double().sign() * model.means.double().abs().log1p()
    low, high = log_means.amin(dim=0), log_means.amax(dim=0)
    cells = ((log_means - low) / (high - low) * 65535).nan_to_num().round().int()
    others, left_out = smallest_three(model.quats)
    (scale_book, scales), (color_book, colors) = map(_codebook, (visible_log_scales(model.log_scales), model.sh[:, 0]))
    columns = {
        "means_l": cells & 255,
        "means_u": cells >> 8,
        "quats": torch.column_stack([255 * (others / math.sqrt(2) + 0.5), left_out + _FIRST_QUATERNION_TAG]),
        "scales": scales,
        "sh0": torch.column_stack([colors, 255 * model.opacity_logits.sigmoid()]),
    }
    meta = {
        "version": 2,
        "asset": {"generator": "feature3dgs", "comments": settings_comments(model, centered=True)},
        "count": len(model),
        "antialias": bool(model.antialiased),
        "means": {"mins": low.tolist(), "maxs": high.tolist(), "files": ["means_l.webp", "means_u.webp"]},
        "scales": {"codebook": scale_book, "files": ["scales.webp"]},
        "quats": {"files": ["quats.webp"]},
        "sh0": {"codebook": color_book, "files": ["sh0.webp"]},
    }
    pictures = {}
    if terms := palette.shape[1]:
        book, entries = _codebook(palette.flatten(0, 1))
        files = ["shN_centroids.webp", "shN_labels.webp"]
        meta["shN"] = {"count": len(palette), "bands": math.isqrt(terms + 1) - 1, "codebook": book, "files": files}
        pictures["shN_centroids"] = _picture(entries, _PALETTE_COLUMNS * terms)
        columns["shN_labels"] = torch.column_stack([labels & 255, labels >> 8, torch.zeros_like(labels)])
    order, width = in_spatial_order(model.means), 4 * math.ceil(math.sqrt(len(model)) / 4)
    pictures |= {name: _picture(values[order], width) for name, values in columns.items()}
    with atomic_write(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(SOG_META_FILE), json.dumps(meta))  # a ZipInfo holds no clock time
        for name, content in zip(pictures, thread_map(_lossless_webp, pictures.values()), strict=True):
            archive.writestr(zipfile.ZipInfo(f"{name}.webp"), content)


def _codebook(values: Tensor) -> tuple[list[float], Tensor]:
    """256 levels, and each value's nearest. Their density is the cube root of the values', for the least error."""
    sample = values[:: len(values) // _CODEBOOK_SAMPLES + 1].cpu().double().numpy()
    knots = np.quantile(sample, np.linspace(0, 1, 4096))
    knots[0], knots[-1] = float(values.min()), float(values.max())
    ranks = np.concatenate([[0], np.cumsum(np.diff(knots) ** (2 / 3))])
    levels = values.new_tensor(np.interp(np.linspace(0, ranks[-1], 256), ranks, knots))
    return levels.tolist(), torch.bucketize(values.contiguous(), (levels[1:] + levels[:-1]) / 2)


def _picture(rows: Tensor, width: int) -> np.ndarray:
    """uint8 [H, width, channels], with zeros after the last row."""
    return np.pad(quantized(rows), ((0, -len(rows) % width), (0, 0))).reshape(-1, width, rows.shape[1])


def _lossless_webp(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()  # `exact` keeps the colour of transparent pixels; `method` and `quality` set the effort
    Image.fromarray(pixels).save(file, "WEBP", lossless=True, exact=True, method=1, quality=0)
    return file.getvalue()


def read_sog(path: Path) -> GaussianModel:
    """`path` is the zip that holds the files, or the meta.json among them."""
    try:
        if path.name == SOG_META_FILE:
            return _decode(path, path.parent)
        with zipfile.ZipFile(path) as archive:
            return _decode(path, zipfile.Path(archive))
    except (FileNotFoundError, KeyError) as error:
        raise UserError(f"'{path}' lacks a part of a SOG ({error}). Copy or export all of it again.") from error
    except (*_UNREADABLE, *_INCONSISTENT) as error:
        raise UserError(f"'{path}' is cut short, damaged or not a SOG ({error}). Copy it again.") from error


def _decode(path: Path, folder: Path | zipfile.Path) -> GaussianModel:
    with (folder / SOG_META_FILE).open("rb") as file:
        meta = json.loads(file.read(_MAX_META_BYTES))
    if "means" not in meta:
        raise UserError(f"'{path}' lists no means, so it is not a SOG. Give a run's folder, or a PLY.")
    if (version := meta.get("version", 1)) not in (2, 3):
        raise UserError(
            f"'{path}' is SOG version {version}, but only 2 and 3 are read. "
            "Convert it to a PLY with PlayCanvas's tool: splat-transform FILE scene.ply."
        )

    def pixels(part: str, index: int = 0, count: int | None = meta["count"]) -> Tensor:
        """uint8 [count, 4], row after row."""
        name = Path(meta[part]["files"][index]).name
        with (folder / name).open("rb") as file, Image.open(file, formats=["WEBP", "PNG"]) as picture:
            rgba = torch.from_numpy(np.array(picture.convert("RGBA"))).flatten(0, 1)
        if count is not None and not 0 <= count <= len(rgba):
            raise ValueError(f"{name} has {len(rgba):,} pixels for {count:,} Gaussians")
        return rgba[:count]

    low, high = (torch.tensor(meta["means"][end], dtype=torch.float64) for end in ("mins", "maxs"))
    fractions = (pixels("means") + 256 * pixels("means", 1).double())[:, :3] / 65535
    log_means = low + (high - low) * fractions
    rotations, colors = pixels("quats"), pixels("sh0")
    if version == 2:
        quats, opacity_logits = _from_smallest_three(rotations), logits_of_bytes(colors[:, 3])
    else:
        quats = _from_exponential_map(rotations)
        opacity_logits = logits_of_opacities(path, (colors[:, 3] / _OPAQUE_BYTE) ** 2)
    sh = _looked_up(meta["sh0"], colors)[:, None]
    if "shN" in meta:
        palette = _looked_up(meta["shN"], pixels("shN", count=None)).unflatten(0, (-1, _SH_TERMS[meta["shN"]["bands"]]))
        labels = pixels("shN", 1).long() @ torch.tensor([1, 1 << 8, 0 if version == 2 else 1 << 16, 0])
        sh = torch.cat([sh, rendered_bands(path, palette)[labels]], dim=1)
    settings = read_settings(path, meta.get("asset", {}).get("comments", []))
    settings.pop("centered", None)
    settings["antialiased"] = meta.get("model") == "antialiased" or bool(meta.get("antialias"))
    return GaussianModel(
        means=(log_means.sign() * log_means.abs().expm1()).float(),
        quats=quats,
        log_scales=_looked_up(meta["scales"], pixels("scales")),
        opacity_logits=opacity_logits,
        sh=sh,
        **settings,
    )


def _from_smallest_three(pixels: Tensor) -> Tensor:
    left_out = pixels[:, 3].long() - _FIRST_QUATERNION_TAG
    return with_left_out_component((pixels[:, :3] / 255 - 0.5) * math.sqrt(2), left_out.clamp_min(0))


def _from_exponential_map(pixels: Tensor) -> Tensor:
    """Red, green and blue hold the rotation vector, in half turns."""
    vectors = (pixels[:, :3].float() - 128) / 127
    half_angles = math.pi / 2 * vectors.norm(dim=1, keepdim=True)
    return torch.cat([half_angles.cos(), half_angles.sin() * torch.nn.functional.normalize(vectors)], dim=1)


def _looked_up(part: dict[str, Any], pixels: Tensor) -> Tensor:
    """[N, 3]: the entries of the part's codebook that red, green and blue name. An unused entry may be null."""
    return torch.from_numpy(np.array(part["codebook"], np.float32))[pixels[:, :3].long()]
