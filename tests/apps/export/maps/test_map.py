import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from plyfile import PlyData

from apps.export.maps.export_map import export_map
from apps.export.settings import ExportSettings
from feature3dgs import TrainedScene
from tests.apps.conftest import BALL, RADIUS
from utils.user_error import UserError

FAR = (4e5, 5e6, 100.0)


def columns(file, names):
    vertices = PlyData.read(file)["vertex"]
    return np.stack([vertices[name] for name in names.split()], axis=1)


def gltf_of(file):
    data = file.read_bytes()
    return json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])


@pytest.mark.parametrize(("origin", "unit"), [((0.0, 0.0, 0.0), 1.0), (FAR, 1.0), ((0.0, 0.0, 0.0), 1000.0)])
def test_points_lie_on_the_surfaces_with_their_normal_colour_object_and_label(ball_run, device, origin, unit):
    file = export_map(ball_run(device, origin, unit), ExportSettings(format="points"))
    points, normals = (columns(file, "x y z") - origin) / unit, columns(file, "nx ny nz")
    (ids, labels), ply = columns(file, "object_id label").T, PlyData.read(file)
    on_ball, on_floor = points[:, 2] > 0.4, (np.hypot(*points.T[:2]) > 0.5) & (np.abs(points[:, :2]).max(axis=1) < 0.9)
    outward = (points[on_ball] - BALL) / RADIUS

    assert "face" not in ply and on_ball.sum() > 200 and on_floor.sum() > 400
    assert np.abs(points[on_floor, 2]).max() < 0.04 and points[on_floor, 2].std() < 0.005
    assert np.abs(np.linalg.norm(outward, axis=1) - 1).mean() * RADIUS < 0.04
    assert normals[on_floor, 2].mean() > 0.98 and (normals[on_ball] * outward).sum(axis=1).mean() > 0.9
    assert np.abs(np.median(columns(file, "red green blue")[on_ball], axis=0) - (204, 51, 51)).max() < 5
    assert set(ids[on_ball]) == {1} and set(ids[on_floor]) == {0}
    assert (
        f'label {labels[on_ball][0]} "apple"' in ply.comments and f'label {labels[on_floor][0]} "books"' in ply.comments
    )


@pytest.mark.parametrize(
    ("up", "turn"),
    [
        ([0, 0, 2], [[1, 0, 0], [0, 0, 1], [0, -1, 0]]),
        ([0, -1, 0], [[1, 0, 0], [0, -1, 0], [0, 0, -1]]),
        ([1, 0, 0], [[0, -1, 0], [1, 0, 0], [0, 0, 1]]),
    ],
)
def test_a_glb_is_turned_so_that_the_given_up_is_y(ball_run, tmp_path, up, turn):
    run = ball_run(origin=FAR, width=48, objects=False)
    scene = trimesh.load(export_map(run, ExportSettings(output=str(tmp_path / "map.glb"), up=up)), process=False)
    (stored,), (placed,) = scene.geometry.values(), scene.dump()

    assert np.abs(placed.vertices - (stored.vertices + FAR) @ np.transpose(turn)).max() < 1e-5
    ply = export_map(run, ExportSettings(format="mesh", up=up))
    assert np.abs(columns(ply, "x z y") * [1, 1, -1] - placed.vertices).max() < 1e-5


@pytest.mark.parametrize("objects", [True, False])
def test_a_glb_stands_upright_by_default(ball_run, tmp_path, objects):
    file = export_map(ball_run(width=48, objects=objects), ExportSettings(output=str(tmp_path / "map.glb")))
    placed = trimesh.util.concatenate(trimesh.load(file, process=False).dump())
    assert np.abs(np.median(np.unique(placed.vertices, axis=0)[:, 1])) < 0.05 and np.ptp(placed.vertices[:, 1]) < 0.8
    assert placed.vertices[:, 1].max() == pytest.approx(BALL[2] + RADIUS, abs=0.08)


def test_a_mesh_is_welded_and_the_same_in_both_files(ball_run, tmp_path, device):
    run = ball_run(device, FAR, objects=False)
    ply = export_map(run, ExportSettings(format="mesh", voxel=0.025))
    glb = export_map(run, ExportSettings(output=str(tmp_path / "map.GLB"), voxel=0.025, up=[0, 1, 0]))
    mesh, scene = trimesh.load(ply, process=False), trimesh.load(glb, process=False)
    (in_glb,) = scene.dump()

    assert set(columns(ply, "object_id label").ravel()) == {-1}
    assert mesh.is_winding_consistent and mesh.face_normals[:, 2].mean() > 0.5
    assert len(trimesh.graph.connected_components(mesh.edges)) == 2  # no view sees where the ball meets the floor
    assert np.abs(in_glb.vertices - mesh.vertices).max() < 1e-5 and (in_glb.faces == mesh.faces).all()
    top = mesh.vertices[:, 2].argmax()
    (stored,) = scene.geometry.values()
    linear = stored.visual.vertex_attributes["color"][top] / 65535
    assert linear.tolist() == pytest.approx([0.604, 0.033, 0.033, 1], abs=0.02)
    tree = gltf_of(glb)
    (primitive,) = tree["meshes"][0]["primitives"]
    accessor, material = tree["accessors"][primitive["attributes"]["COLOR_0"]], tree["materials"][primitive["material"]]
    assert (accessor["componentType"], accessor["normalized"]) == (5123, True)
    assert material["pbrMetallicRoughness"] == {"metallicFactor": 0, "roughnessFactor": 1}


def test_a_glb_has_a_named_node_for_each_thing(ball_run, tmp_path):
    scene = trimesh.load(export_map(ball_run(width=48), ExportSettings(output=str(tmp_path / "map.glb"))))
    assert sorted(scene.graph.nodes_geometry) == ["apple 1", "books 0"]
    assert np.abs(np.linalg.norm(scene.geometry["apple 1"].vertices - BALL, axis=1) - RADIUS).mean() < 0.06


def test_points_in_a_glb_keep_every_attribute(ball_run, tmp_path):
    file = export_map(ball_run(), ExportSettings(format="points", output=str(tmp_path / "map.glb")))
    mesh, _ = gltf_of(file)["meshes"]
    assert mesh["extras"]["labels"] == ["apple", "books"] and mesh["primitives"][0]["mode"] == 0
    assert set(mesh["primitives"][0]["attributes"]) == {"POSITION", "NORMAL", "COLOR_0", "_OBJECT_ID", "_LABEL"}
    assert "indices" not in mesh["primitives"][0] and isinstance(trimesh.load(file).dump()[0], trimesh.PointCloud)


@pytest.mark.parametrize("wanted", ["1", "apple"])
def test_one_object_is_mapped_without_what_it_stands_on(ball_run, device, wanted):
    file = export_map(ball_run(device), ExportSettings(format="mesh", object=wanted))
    assert file.name == f"mesh_{wanted}.ply" and set(columns(file, "object_id").ravel()) == {1}
    assert np.abs(np.linalg.norm(columns(file, "x y z") - BALL, axis=1) - RADIUS).max() < 0.1


def test_a_scene_maps_an_object_or_a_match_and_leaves_out_what_was_deleted(ball_run, tmp_path):
    scene = TrainedScene(ball_run(width=48))
    givens = 1, "apple", scene.objects[1], scene.query("apple")
    files = [scene.export(tmp_path / f"{n}.glb", object=given, voxel=0.05) for n, given in enumerate(givens)]
    assert len({file.read_bytes() for file in files}) == 1
    floor = scene.delete("apple").export(tmp_path / "floor.ply", format="points")
    assert columns(floor, "z").max() < 0.1 and set(columns(floor, "object_id").ravel()) == {0}
    with pytest.raises(UserError, match="a match of nothing"):
        scene.export(tmp_path / "none.glb", object=scene.query("teapot"))


def test_the_default_voxel_grows_to_fit_the_memory_and_a_given_one_is_refused(ball_run, monkeypatch):
    run, settings = ball_run(objects=False), ExportSettings(format="points")
    whole = columns(export_map(run, settings), "x y z")
    monkeypatch.setattr("apps.export.maps.volume.MOST_BLOCKS", 24)
    coarse = columns(export_map(run, settings), "x y z")
    assert len(coarse) < len(whole) and np.ptp(coarse[:, 0]) > 1.7
    with pytest.raises(UserError, match=r"voxel is 0\.05, at which the map needs more"):
        export_map(run, replace(settings, voxel=0.05))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"object": "7"}, "no object 7"),
        ({"object": "teapot"}, "matches nothing"),
        ({"voxel": 1e-6}, "far finer"),
        ({"voxel": 1e4}, "agree on no surface"),
        ({"voxel": float("nan")}, "a length above 0"),
        ({"max_depth": 0.01}, "agree on no surface"),
        ({"views": 0}, "views is 0"),
        ({"output": "map.obj"}, r"end it in \.ply, \.glb"),
        ({"output": "map.spz"}, "make the two agree"),
        ({"format": "ply", "output": "map.glb"}, "make the two agree"),
        ({"format": "spz", "object": "1"}, "needs format=points"),
    ],
)
def test_bad_keys_are_explained_and_write_nothing(ball_run, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        export_map(ball_run(width=48), ExportSettings(**{"format": "mesh", **keys}))
    assert not list(tmp_path.rglob("*.ply"))


def test_a_model_without_cameras_or_without_a_surface_is_explained(ball_run):
    run, settings = ball_run(width=48), ExportSettings(format="mesh")
    with pytest.raises(UserError, match="needs training cameras"):
        export_map(replace(run, cameras=[]), settings)
    with pytest.raises(UserError, match="sees a solid surface"):
        export_map(replace(run, model=replace(run.model, opacity_logits=run.model.opacity_logits - 20)), settings)
