"""format=mjcf: the scene as a model for MuJoCo."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
from anyascii import anyascii
from PIL import Image

from apps.asking.views import index_of
from apps.export.maps.fuse import FusedSurface, depth_maps_of, fuse_surface
from apps.export.maps.object_labels import choose_subject, label_vertices
from apps.export.maps.pieces import pieces_of
from apps.export.robots.bodies import Body, bodies_of
from apps.export.robots.floor_frame import floor_frame, from_capture
from apps.export.settings import ExportSettings
from runs.run import Run

FILES = ("scene.xml", "meshes/palette.png")
DENSITY = 150.0  # kg to a cubic metre of a thing's hulls, which hold air too
_SIDE_PX = 256
_MOST_NAME_CHARACTERS = 120
_FEWEST_VERTICES = 4  # that MuJoCo takes
_LEVELS, _PALETTE_PX = 64, 512  # of each channel; and the side of a picture with all such colours
# A little rolling friction lets round things come to rest. Viewers hide group 3 at first.
_GEOMS = {
    "visual": {"type": "mesh", "material": "palette", "contype": "0", "conaffinity": "0", "group": "2", "mass": "0"},
    "collision": {"type": "mesh", "group": "3", "condim": "6", "friction": "1 0.005 0.002", "density": f"{DENSITY:g}"},
}


def write_mjcf(folder: Path, run: Run, settings: ExportSettings) -> str:
    """Returns a summary."""
    maps, typical_depth, pixel_width = depth_maps_of(run, settings, side_px=None if settings.voxel else _SIDE_PX)
    frame, index = floor_frame(run, settings, maps, typical_depth), index_of(run)
    surface = fuse_surface(maps, typical_depth, pixel_width, settings.voxel)
    labels = label_vertices(run, choose_subject(index, None), surface.vertices)
    surface = surface.transformed(frame)
    pieces = [each for each in pieces_of(surface, labels) if len(each.surface.vertices) >= _FEWEST_VERTICES]

    things, structure = (index.objects.things, index.objects.structure) if index.objects else ([], [])
    floors = {each.id for each in structure if each.name == "floor"}
    walls = [each for each in structure if each.id not in floors]
    loose = {each.id for each in things if each.on not in walls}
    bodies = bodies_of(pieces, floors, loose)
    (folder / "meshes").mkdir()
    _write_palette(folder / FILES[1])
    indent(root := _model(bodies, folder, from_capture(run, frame)))
    ElementTree(root).write(folder / FILES[0], encoding="utf-8")
    present, free = {body.piece.id for body in bodies}, sum(body.center is not None for body in bodies)
    if not things:
        return f"The run has no things, so all of its surface is fixed, at a voxel of {surface.voxel:.2g} m"
    return (
        f"{sum(each.id in present for each in things)} of {len(things)} things have a surface at a voxel of "
        f"{surface.voxel:.2g} m, and {free} are free to move; {sum(len(body.hulls) for body in bodies):,} convex shapes"
    )


def _model(bodies: list[Body], folder: Path, capture_to_map: list[list[float]]) -> Element:
    root = Element("mujoco", model="scene")
    SubElement(root, "compiler", meshdir="meshes", texturedir="meshes")
    SubElement(root, "option", integrator="implicitfast")
    SubElement(SubElement(root, "visual"), "headlight", ambient="0.8 0.8 0.8", diffuse="0.2 0.2 0.2", specular="0 0 0")
    numbers = " ".join(map(repr, np.ravel(capture_to_map).tolist()))
    SubElement(SubElement(root, "custom"), "numeric", name="capture_to_map", data=numbers)
    defaults, assets, world = (SubElement(root, tag) for tag in ("default", "asset", "worldbody"))
    for kind, attributes in _GEOMS.items():
        SubElement(SubElement(defaults, "default", {"class": f"scene_{kind}"}), "geom", attributes)
    SubElement(assets, "texture", name="palette", type="2d", file=Path(FILES[1]).name)
    SubElement(assets, "material", name="palette", texture="palette", specular="0")
    SubElement(world, "geom", {"class": "scene_collision"}, name="ground", type="plane", size="0 0 1")
    for body in bodies:
        name, surface = _body_name(body.piece.name), body.piece.surface
        origin = surface.vertices.mean(axis=0) if body.center is None else body.center
        element = SubElement(world, "body", name=name, pos=_numbers(origin))
        if body.center is not None:
            mass = DENSITY * sum(hull.volume for hull in body.hulls)
            squares = (np.ptp(surface.vertices, axis=0) + surface.voxel) ** 2
            inertia = " ".join(f"{each:.4g}" for each in mass * (squares.sum() - squares) / 12)
            SubElement(element, "inertial", pos="0 0 0", mass=f"{mass:.4g}", diaginertia=inertia)
            SubElement(element, "freejoint", name=name)
        (folder / "meshes" / f"{name}.obj").write_bytes(_obj(surface, origin))
        SubElement(assets, "mesh", name=name, file=f"{name}.obj", inertia="shell")
        SubElement(element, "geom", {"class": "scene_visual"}, mesh=name)
        for number, hull in enumerate(body.hulls):
            SubElement(assets, "mesh", name=f"{name}.{number}", vertex=_numbers(hull.vertices - origin))
            SubElement(element, "geom", {"class": "scene_collision"}, mesh=f"{name}.{number}")
    return root


def _body_name(name: str) -> str:
    """It names a file too. The id at its end keeps it apart from the others."""
    return "_".join(re.findall("[a-z0-9]+", anyascii(name).lower()))[-_MOST_NAME_CHARACTERS:]


def _numbers(metres: np.ndarray) -> str:
    return " ".join(f"{each:.6g}" for each in metres.ravel().tolist())


def _write_palette(path: Path) -> None:
    levels = np.stack(np.unravel_index(np.arange(_LEVELS**3), [_LEVELS] * 3), axis=1)
    pixels = (levels * (255 / (_LEVELS - 1))).round().astype(np.uint8).reshape(_PALETTE_PX, _PALETTE_PX, 3)
    Image.fromarray(pixels[::-1]).save(path)


def _obj(surface: FusedSurface, origin: np.ndarray) -> bytes:
    """MuJoCo has no vertex colours, so each triangle takes one texel of the palette."""
    sums = sum(surface.colors.take(corner, axis=0).astype(np.float32) for corner in surface.faces.T)
    levels = np.round(sums * ((_LEVELS - 1) / 255 / 3)).astype(int)
    texels, numbers = np.unique(np.ravel_multi_index(tuple(levels.T), [_LEVELS] * 3), return_inverse=True)
    places = (np.stack([texels % _PALETTE_PX, texels // _PALETTE_PX], axis=1) + 0.5) / _PALETTE_PX
    tables = {b"v %.5g %.5g %.5g\n": surface.vertices - origin, b"vt %.5f %.5f\n": places}
    lines = [line * len(rows) % tuple(rows.ravel().tolist()) for line, rows in tables.items()]
    # Each number is spelt once, and NumPy pads it with zero bytes.
    spelt = np.array([b"%d" % number for number in range(1, 1 + max(len(surface.vertices), len(places)))])
    corners = [part for corner in surface.faces.T for part in (b" ", spelt[corner], b"/", spelt[numbers])]
    faces = np.hstack([np.array(part)[..., None].view(np.uint8) for part in np.broadcast_arrays(b"f", *corners, b"\n")])
    return b"".join([*lines, faces[faces > 0].tobytes()])
