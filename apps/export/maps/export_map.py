"""scripts/export.py's formats for a planner: a mesh, or its vertices as a point cloud."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from apps.asking.files import folder_name
from apps.asking.views import index_of
from apps.export.maps.fuse import depth_maps_of, fuse_surface
from apps.export.maps.map_files import write_map
from apps.export.maps.object_labels import choose_subject, label_vertices, subject_of
from apps.export.settings import ExportSettings
from apps.export.target import export_target, file_result
from runs.run import Run
from semantics.objects.catalog import SceneObject
from semantics.selection import Selection
from semantics.up_direction import up_of
from utils.upright_rotation import upright_rotation


@torch.no_grad()
def export_map(
    run: Run, settings: ExportSettings, inputs: Sequence[Path] = (), chosen: SceneObject | Selection | None = None
) -> Path:
    """Fuse on the run's device, and return the file. `chosen` takes the place of the key `object`."""
    wanted = None if settings.object is None else str(settings.object).strip()
    name = settings.format if wanted is None else f"{settings.format}_{folder_name(wanted)}"
    target = export_target(run, settings, f"{name}.ply")
    result = file_result(settings, target, inputs)
    subject = choose_subject(index_of(run), wanted) if chosen is None else subject_of(chosen)
    run = as_seen(run, settings)
    surface = fuse_surface(*depth_maps_of(run, settings, subject.rows), settings.voxel)
    labels, with_faces = label_vertices(run, subject, surface.vertices), settings.format == "mesh"
    up, origin = settings.up or up_of(run).tolist(), run.model.origin
    if settings.up is not None and settings.output_suffix() != "glb":  # whose nodes do it
        rotation = upright_rotation(up, "z")
        surface, origin = surface.transformed(rotation), tuple(rotation[:3, :3] @ origin)
    with result.writing() as stage:
        write_map(stage / target.name, surface, labels, origin, with_faces=with_faces, up=up)
    faces = f" and {len(surface.faces):,} triangles" if with_faces else ""
    on_objects = (labels.object_ids >= 0).mean()
    objects = f"{on_objects:.0%} lie on a thing or the structure" if subject.names else "no objects, so ids are -1"
    print(f"{len(surface.vertices):,} points{faces} at a voxel of {surface.voxel:g}; {objects}")
    print(f"Two views place a surface a median {surface.view_gap:.2g} apart, in the capture's unit")
    return target


def as_seen(run: Run, settings: ExportSettings) -> Run:
    """With a fill's Gaussians made transparent, so that rows keep their meaning.

    Robots keep a fill by default: rays through the hole would show a table as free space, and things would fall in.
    """
    is_kept = settings.is_for_robots if settings.invented is None else settings.invented
    if is_kept or not run.model.invented.any():
        return run
    print("Left out the surface that an edit filled in, which no photo saw; invented=true adds it.")
    logits = run.model.opacity_logits.masked_fill(run.model.invented, -100)
    return replace(run, model=replace(run.model, opacity_logits=logits))
