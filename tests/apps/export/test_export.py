import argparse
import ast
from dataclasses import replace

import numpy as np
import pytest
import torch
from plyfile import PlyData

from apps.export.export_run import export_run
from apps.export.settings import ExportSettings
from configs.export_schema import ExportConfig
from gaussian_model.model import SH_DC
from runs.model_stamp import write_stamped
from runs.open import open_run
from runs.palette import FeaturePalette
from runs.ply import read_ply
from runs.run import Run, RunCamera
from runs.save import save_model
from runs.splat import read_splat
from runs.spz import read_spz
from runs.spz_container import unpack_spz
from scripts.export import main
from utils.user_error import UserError

CPU = torch.device("cpu")
THREE_POINTS = "samples/metalsplatter_3points/test-splat.3-points-from-train"


@pytest.fixture
def run(tmp_path, random_model, ring_cameras):
    model = random_model(stored=2, decoded=8)
    cameras = [RunCamera(f"cam/{index}.jpg", camera, index == 5) for index, camera in enumerate(ring_cameras())]
    return Run(tmp_path, 7, model, cameras, {}, FeaturePalette.fit(model.decode(model.features)), {"name": "dinov2"})


def export(run, **settings):
    return export_run(run, ExportSettings(**settings))


def planes_of(spz):
    return [plane.tolist() for plane in unpack_spz(spz).planes]


@pytest.mark.parametrize(("name", "axes"), [("spz", "rdf"), ("spz", "rub"), ("splat", "rdf")])
def test_a_viewers_file_opens_and_renders_the_same_picture(run, name, axes):
    model = run.model if name == "spz" else replace(run.model, sh=run.model.sh[:, :1].clamp(-1.7, 1.7))
    opened = open_run(export(replace(run, model=model), format=name, spz_axes=axes), CPU).model
    opened = replace(opened, background=model.background, near=model.near, antialiased=model.antialiased)
    camera = run.cameras[1].camera
    assert (opened.render(camera).rgb - model.render(camera).rgb).abs().max() < 0.08


def test_spz_widens_its_range_or_refuses(run):
    large = replace(run.model, means=run.model.means * 1e4, log_scales=run.model.log_scales + 6)
    means = read_spz(export(replace(run, model=large), format="spz")).means
    assert (means - large.means).abs().max() < 0.01
    with pytest.raises(UserError, match="format=ply"):
        export(replace(run, model=replace(run.model, means=run.model.means + 5e6)), format="spz")


def test_spz_and_splat_match_another_tools_files(test_data, tmp_path):
    run, theirs = open_run(test_data / f"{THREE_POINTS}.ply", CPU), test_data / THREE_POINTS
    ours = export(run, output=str(tmp_path / "a.spz"), spz_axes="rub")
    assert planes_of(ours) == planes_of(theirs.with_name(f"{theirs.name}.spz"))
    record = np.dtype([("floats", "<f4", 6), ("bytes", "u1", 8)])
    ours = np.fromfile(export(run, output=str(tmp_path / "a.splat")), record)
    expected = np.fromfile(f"{theirs}.splat", record)
    assert ours["floats"] == pytest.approx(expected["floats"], rel=1e-6)
    assert np.abs(ours["bytes"].astype(int) - expected["bytes"]).max() <= 1


def test_spz_and_splat_match_a_second_tools_files(test_data, run):
    theirs = test_data / "samples/splat_fixtures"
    model = read_splat(theirs / "minimal.splat")
    written = read_splat(export(replace(run, model=model), format="splat"))
    assert torch.equal(written.means, model.means) and torch.equal(written.sh, model.sh)
    unrotated = replace(model, quats=torch.tensor([[1.0, 0, 0, 0]] * 4))
    ours = export(replace(run, model=unrotated), format="spz", spz_axes="rub")
    assert planes_of(ours) == planes_of(theirs / "minimal-v3.spz")


def test_the_command_reads_the_features_only_for_what_shows_them(run):
    save_model(run.folder, 7, run.model, run.palette, run.teacher)
    (run.folder / "point_cloud/iteration_7/features.safetensors").write_bytes(b"unread")
    main(ExportConfig(run=str(run.folder), format="spz"))
    assert len(read_spz(run.folder / "exports/rgb.spz")) == 40
    with pytest.raises(UserError, match="damaged"):
        main(ExportConfig(run=str(run.folder), format="spz", color="features"))


def test_every_format_leaves_out_the_same_broken_gaussians(run):
    run.model.means[3, 1], run.model.log_scales[4], run.model.quats[5] = torch.nan, 500, 0
    run.model.features[6, 0] = torch.inf
    kept = run.model.select(torch.tensor([0, 1, 2, *range(6, 40)]))
    kept.features[3, 0] = 0
    vertices = PlyData.read(export(run))["vertex"]
    assert len(vertices.properties) == 62 and vertices["x"].tolist() == kept.means[:, 0].tolist()
    assert np.fromfile(export(run, format="splat"), "<f4")[::8].tolist() == kept.means[:, 0].tolist()
    assert len(read_spz(export(run, format="spz"))) == 37
    assert np.load(export(run, format="npy")) == pytest.approx(kept.decode(kept.features).numpy())


@pytest.mark.parametrize(("name", "shift"), [("ply", 0), ("original", 5e6)])
def test_a_far_off_model_keeps_its_place_and_precision(run, name, shift):
    model = replace(run.model, origin=(5e6, -0.25, 3e5))
    written = export(replace(run, model=model), format=name)
    again = open_run(written, CPU).model
    assert again.origin == model.origin and (again.means - model.means).abs().max() < 1e-8
    assert torch.equal(again.sh, model.sh)
    x = PlyData.read(written if name == "ply" else next(written.rglob("*.ply")))["vertex"]["x"]
    assert np.abs(x - shift - model.means[:, 0].numpy()).max() < 1e-8


@pytest.mark.parametrize("name", ["ply", "splat", "spz", "npy", "original"])
def test_an_empty_model_exports(run, random_model, name):
    assert export(replace(run, model=random_model(0)), format=name).exists()


def test_gaussians_take_the_colours_of_features_or_labels(run, tmp_path):
    sh = read_ply(export(run, color="features")).sh
    torch.testing.assert_close(0.5 + SH_DC * sh[:, 0], run.palette.colorize(run.model.features, run.model.decoder))
    assert sh[:, 1:].abs().sum() == 0
    np.save(tmp_path / "labels.npy", np.arange(40) % 4 - 1)
    colors = read_ply(export(run, color="labels", labels=str(tmp_path / "labels.npy"))).sh[:, 0]
    assert len(colors.unique(dim=0)) == 4 and torch.equal(colors[:4], colors[4:8]) and colors[0].abs().sum() == 0
    np.save(tmp_path / "labels.npy", np.arange(39))
    with pytest.raises(UserError, match="expected 40 whole numbers"):
        export(run, color="labels", labels=str(tmp_path / "labels.npy"))


def test_labels_of_another_model_are_refused(run, tmp_path):
    write_stamped(tmp_path / "labels.npy", torch.arange(40), replace(run.model, means=run.model.means.flip(0)))
    with pytest.raises(UserError, match="another model"):
        export(run, color="labels", labels=str(tmp_path / "labels.npy"))


def test_the_originals_folder_has_its_layout_and_opens_again(run):
    folder = export(run, format="original")
    assert torch.load(folder / "decoder_chkpnt7.pth", weights_only=True)["conv.weight"].shape == (8, 2, 1, 1)
    assert len(PlyData.read(folder / "point_cloud/iteration_7/point_cloud.ply")["vertex"].properties) == 64
    keywords = ast.parse((folder / "cfg_args").read_text(), mode="eval").body.keywords
    arguments = argparse.Namespace(**{keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords})
    assert (arguments.speedup, arguments.eval, arguments.sh_degree) == (True, True, 3)
    again = open_run(folder, CPU)
    assert again.teacher == {"name": "dinov2"}
    assert [named.name for named in again.cameras if named.held_out] == ["5"]
    assert torch.equal(again.model.decode(again.model.features), run.model.decode(run.model.features))


def test_a_width_that_the_original_cannot_decode_is_stored_whole(run, random_model):
    model = random_model(stored=5, decoded=8)
    again = open_run(export(replace(run, model=model), format="original"), CPU).model
    assert again.decoder is None and torch.equal(again.features, model.decode(model.features))


@pytest.mark.parametrize("settings", [{"output": "mine.ply"}, {"format": "original", "output": "mine"}])
def test_a_named_output_is_not_overwritten(run, tmp_path, monkeypatch, settings):
    monkeypatch.chdir(tmp_path)
    export(run, **settings)
    with pytest.raises(UserError, match="already"):
        export(run, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"format": "obj"},
        {"output": "a.obj"},
        {"format": "ply", "output": "a.spz"},
        {"format": "ply", "output": "a.Compressed.ply"},
        {"output": "a.compressed.ply", "format": "points"},
        {"format": "splats", "output": "a.ply"},
        {"output": "a.gltf", "format": "splats"},
        {"spz_axes": "rub"},
        {"spz_axes": "up", "format": "spz"},
        {"color": "labels"},
        {"format": "npy", "color": "features"},
    ],
)
def test_settings_that_disagree_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        ExportSettings(**settings)
