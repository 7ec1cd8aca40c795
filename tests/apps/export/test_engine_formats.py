import base64
import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from apps.export.sh_palette import with_sh_palette
from gaussian_model.model import SH_DC
from runs.model_file import read_model
from runs.run import Run, RunCamera
from utils.user_error import UserError

FORMATS = ["sog", "compressed.ply", "splats"]
SPLATS = "KHR_gaussian_splatting"


@pytest.fixture
def run(tmp_path, random_model, ring_cameras):
    model = random_model(300, stored=0, background=(1.0, 0.5, 0.0), antialiased=True)
    cameras = [RunCamera(f"{index}.jpg", camera, False) for index, camera in enumerate(ring_cameras())]
    return Run(tmp_path, 7, model, cameras, {}, None, None)


def export(run, **settings):
    return export_run(run, ExportSettings(**settings))


def psnr(model, other, camera):
    return -10 * (model.render(camera).rgb - other.render(camera).rgb).square().mean().log10()


def parts_of(glb):
    data = glb.read_bytes()
    end = 20 + int.from_bytes(data[12:16], "little")
    return json.loads(data[20:end]), data[end + 8 :]


@pytest.fixture
def foreign(run):
    """The tree and the buffer of a file of another program's, whose Gaussians have the numbers of the run's."""
    tree, buffer = parts_of(export(run, format="splats", up=[0, 1, 0]))
    del tree["asset"]["extras"]
    tree["buffers"][0]["uri"] = "data:application/octet-stream;base64," + base64.b64encode(buffer).decode()
    return tree, buffer


def opened(tree, folder):
    (folder / "a.gltf").write_text(json.dumps(tree))
    return read_model(folder / "a.gltf")


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("terms", [1, 4, 16])
def test_a_file_renders_as_its_source_and_is_the_same_every_time(run, name, terms):
    run = replace(run, model=replace(run.model, sh=run.model.sh[:, :terms].contiguous()))
    file = export(run, format=name)
    assert file.name == f"rgb.{'glb' if name == 'splats' else name}"
    model, content = read_model(file), file.read_bytes()
    assert model.antialiased and model.sh.shape == run.model.sh.shape
    assert psnr(model, run.model, run.cameras[1].camera) > 42
    assert export(run, format=name).read_bytes() == content


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize(("origin", "offset"), [((5e6, -2.0, 3e5), 0), ((0.0, 0.0, 0.0), 200)])
def test_a_far_scene_with_a_floater_keeps_its_place_and_precision(run, name, origin, offset):
    model = replace(run.model, means=run.model.means + offset, origin=origin)
    model.means[0] = -offset
    again = read_model(export(replace(run, model=model), format=name))
    ours, theirs = (each.means.double() + torch.tensor(each.origin, dtype=torch.float64) for each in (model, again))
    assert torch.cdist(ours - ours[1], theirs - ours[1]).amin(dim=1).median() < 2e-3


@pytest.mark.parametrize("name", FORMATS)
def test_one_gaussian_is_written_and_none_is_refused(run, name):
    one = run.model.select(torch.tensor([3]))
    assert torch.allclose(read_model(export(replace(run, model=one), format=name)).sh, one.sh, atol=0.02)
    with pytest.raises(UserError, match="no Gaussians"):
        export(replace(run, model=run.model.select(torch.arange(0))), format=name)


def test_the_name_of_output_chooses_the_format():
    names = ["a.SOG", "a.Compressed.ply", "compressed.ply", "a.glb"]
    assert [ExportSettings(output=name).format for name in names] == ["sog", "compressed.ply", "ply", "mesh"]


def test_a_small_palette_serves_the_gaussians_that_show(run, random_model):
    model = random_model(3000, stored=0)
    model.means[200:] += 100
    cameras = [named.camera for named in run.cameras]
    fitted, palette, labels = with_sh_palette(model, cameras, 600)
    assert len(palette) <= 600 and torch.equal(fitted.sh[:, 1:], palette[labels])
    assert psnr(fitted, model, cameras[1]) > max(40, psnr(with_sh_palette(model, [], 600)[0], model, cameras[1]) + 5)


def test_splats_in_a_glb_stand_upright_with_the_extensions_values(run):
    tree, buffer = parts_of(export(run, format="splats"))
    primitive = tree["meshes"][0]["primitives"][0]

    def values(name):
        view = tree["bufferViews"][tree["accessors"][primitive["attributes"][name]]["bufferView"]]
        return np.frombuffer(buffer, "<f4", view["byteLength"] // 4, view["byteOffset"]).reshape(300, -1)

    assert primitive["mode"] == 0 and tree["extensionsUsed"] == [SPLATS]
    assert values("POSITION")[:, 1] == pytest.approx(run.model.means[:, 2].numpy(), abs=0.01)
    assert values(f"{SPLATS}:SCALE") == pytest.approx(run.model.log_scales.exp().numpy())
    assert values(f"{SPLATS}:OPACITY")[:, 0] == pytest.approx(run.model.opacity_logits.sigmoid().numpy())
    heights = Rotation.from_quat(run.model.quats.roll(-1, 1).numpy()).as_matrix()[:, 2]
    assert Rotation.from_quat(values(f"{SPLATS}:ROTATION")).as_matrix()[:, 1] == pytest.approx(heights, abs=0.01)


def test_another_programs_nodes_are_applied_and_up_becomes_minus_y(run, foreign, tmp_path):
    tree, buffer = foreign
    rotation = Rotation.from_rotvec([0.3, -0.5, 0.8])
    parent = {"children": [1], "rotation": rotation.as_quat().tolist(), "scale": [2, 2, 2]}
    moved = {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 2, 3, 1]}
    tree |= {"nodes": [parent, moved, {"mesh": 0}], "scenes": [{"nodes": [2, 0]}]}
    tree["buffers"][0]["uri"] = "my%20data.bin"
    (tmp_path / "my data.bin").write_bytes(buffer)
    model, means = opened(tree, tmp_path), run.model.means.numpy()
    expected = np.vstack([means, 2 * rotation.apply(np.add(means, [1, 2, 3]))]) * [-1, -1, 1]
    assert model.means.numpy() == pytest.approx(expected, abs=1e-4)
    assert torch.allclose(model.log_scales[300:], run.model.log_scales + np.log(2), atol=1e-5)


def test_strided_bytes_and_linear_colours_are_read(run, foreign, tmp_path):
    tree, _ = foreign
    primitive = tree["meshes"][0]["primitives"][0]
    colors = tree["accessors"][primitive["attributes"]["COLOR_0"]]
    tree["bufferViews"][colors["bufferView"]]["byteStride"] = 4
    tree["accessors"][primitive["attributes"][f"{SPLATS}:OPACITY"]] = colors | {"type": "SCALAR", "byteOffset": 3}
    primitive["extensions"][SPLATS]["colorSpace"] = "lin_rec709_display"
    model, light = opened(tree, tmp_path), 0.5 + SH_DC * run.model.sh[:, 0]
    assert torch.allclose(model.opacity_logits.sigmoid(), run.model.opacity_logits.sigmoid(), atol=0.003)
    assert torch.allclose(0.5 + SH_DC * model.sh[:, 0], light ** (1 / 2.2), atol=0.01)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda tree: tree["meshes"][0]["primitives"][0].pop("extensions"), "holds no Gaussians"),
        (lambda tree: tree["accessors"][0].pop("bufferView"), "compressed splats"),
        (lambda tree: tree["bufferViews"][0].update(extensions={"EXT_meshopt_compression": {}}), "meshopt"),
        (lambda tree: tree["buffers"][0].update(uri="../a.bin"), "outside its folder"),
        (lambda tree: tree["buffers"][0].update(uri="a.bin"), r"cannot read .*a\.bin"),
        (lambda tree: tree["nodes"][0].update(scale=[1, 2, 1]), "node's scale"),
        (lambda tree: tree["nodes"][0].update(children=[0]), "damaged"),
        (lambda tree: tree["accessors"][0].update(count=10**12), "damaged"),
    ],
)
def test_a_gltf_that_is_not_read_is_explained(foreign, tmp_path, change, words):
    change(foreign[0])
    with pytest.raises(UserError, match=words):
        opened(foreign[0], tmp_path)


def test_a_damaged_glb_gives_a_model_or_a_refusal_by_name(run, tmp_path):
    whole, file, draws = export(run, format="splats").read_bytes(), tmp_path / "a.glb", random.Random(0)
    half = len(whole) // 2
    for data in whole[:-1], whole[:half], whole[:half] + bytes(half), whole[:30], b"":
        file.write_bytes(data)
        with pytest.raises(UserError, match=r"a\.glb"):
            read_model(file)
    for _ in range(100):
        at = draws.randrange(6000)
        file.write_bytes(whole[:at] + draws.choice([b"0", b"9", b"-", b"x"]) + whole[at + 1 :])
        try:
            read_model(file)
        except UserError as error:
            assert "a.glb" in str(error)
