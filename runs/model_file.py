"""Which reader opens a model file, and what to do with one that none does."""

from pathlib import Path

import torch

from gaussian_model.model import GaussianModel
from runs.gltf import read_gltf
from runs.ply import read_ply
from runs.sog import SOG_META_FILE, read_sog
from runs.splat import read_splat
from runs.spz import read_spz
from runs.spz_axes import checked_axes
from utils.user_error import UserError, reading

_READERS = {".splat": read_splat, ".spz": read_spz, ".sog": read_sog, ".glb": read_gltf, ".gltf": read_gltf}
_CONVERT = "Convert it to a PLY with PlayCanvas's tool: splat-transform FILE scene.ply"
_EXPORT = "Export a PLY from the program that wrote it"
_UNREAD = {  # by the end of the name: what it is, and the way out
    (".ksplat",): ("a .ksplat of GaussianSplats3D", _CONVERT),
    (".lcc", ".lcc2"): ("an LCC scene of XGRIDS", _CONVERT),
    ("lod-meta.json",): ("a streamed SOG's index", f"Give one chunk's {SOG_META_FILE}, or the PLY it was made from"),
    (".usd", ".usda", ".usdc", ".usdz"): ("a USD scene", _EXPORT),
    (".psht",): ("a Postshot project", _EXPORT),
    (".ckpt", ".pt", ".pth"): ("a PyTorch checkpoint", f"{_EXPORT}, as with ns-export gaussian-splat"),
    (".zip", ".gz", ".tar", ".tgz", ".7z", ".rar", ".zst", ".xz"): (
        "an archive",
        "Unpack it, and give the model in it",
    ),
}


def read_model(path: Path, axes: str | None = None, device: torch.device | None = None) -> GaussianModel:
    """A PLY may have any name that is not another format's, and only it goes to `device`. `axes` are an .spz's."""
    if axes is not None:
        if path.suffix.lower() != ".spz":
            raise UserError(f"run_axes is {axes}, but '{path}' is not an .spz file. Leave the key out.")
        return read_spz(path, checked_axes("run_axes", axes))
    with reading(path), path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"'{path}' is a Git LFS pointer, not the model itself. Fetch that with: git lfs pull")
    if reader := read_sog if path.name == SOG_META_FILE else _READERS.get(path.suffix.lower()):
        return reader(path)
    if start[:3] == b"ply"[: len(start)]:
        return read_ply(path, device)
    for endings, (kind, way_out) in _UNREAD.items():
        if path.name.lower().endswith(endings):
            raise UserError(f"'{path}' is {kind}, which is not read. {way_out}.")
    raise UserError(f"'{path}' is not a PLY file. Give a run's folder, or a PLY, {', '.join(_READERS)}.")
