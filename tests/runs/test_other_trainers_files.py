import io
import json
import random
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from plyfile import PlyData, PlyElement

from gaussian_model.model import SH_DC
from runs.model_file import read_model
from runs.ply import write_ply
from utils.user_error import UserError


def element(name, columns, dtype="f4"):
    rows = np.rec.fromarrays([np.asarray(values, dtype) for values in columns.values()], names=list(columns))
    return PlyElement.describe(rows, name)


@pytest.fixture
def rewritten(tmp_path, random_model):
    """Opens `random_model()`'s PLY, less the properties that start with `without` and with those given."""

    def rewrite(without=(), **added):
        write_ply(tmp_path / "a.ply", random_model())
        rows = PlyData.read(tmp_path / "a.ply")["vertex"].data
        columns = {name: rows[name] for name in rows.dtype.names if not name.startswith(without)}
        columns |= {name: np.full(len(rows), value) for name, value in added.items()}
        table = np.rec.fromarrays(list(columns.values()), names=list(columns))
        PlyData([PlyElement.describe(table, "vertex")]).write(tmp_path / "b.ply")
        return read_model(tmp_path / "b.ply")

    return rewrite


@pytest.mark.parametrize("place", [b"element vertex", b"property float x", b"end_header"])
@pytest.mark.parametrize(
    ("comment", "antialiased"),
    [
        ("SplatRenderMode: mip", True),
        ("splatrendermode:  Mip ", True),
        ("SplatRenderMode: default", False),
        ("postshot.anti_aliasing=1", True),
        ("postshot.anti_aliasing=0", False),
        ('feature3dgs {"background": [0, 0, 0], "near": 0.2, "antialiased": true}', True),
    ],
)
def test_a_trainers_antialiasing_tag_is_read_anywhere(tmp_path, random_model, place, comment, antialiased):
    write_ply(tmp_path / "a.ply", random_model())
    data = (tmp_path / "a.ply").read_bytes().replace(b"comment feature3dgs", b"comment")
    (tmp_path / "b.ply").write_bytes(data.replace(place, f"comment {comment}\n".encode() + place, 1))
    assert read_model(tmp_path / "b.ply").antialiased == antialiased


@pytest.mark.parametrize("antialiased", [False, True])
def test_brushs_tag_is_written_for_an_antialiased_model(tmp_path, random_model, antialiased):
    write_ply(tmp_path / "a.ply", replace(random_model(), antialiased=antialiased))
    assert (b"\ncomment SplatRenderMode: mip\n" in (tmp_path / "a.ply").read_bytes()) == antialiased


@pytest.mark.parametrize("change", [{"without": "scale_2"}, {"scale_2": -np.inf}])
def test_discs_open_as_flat_gaussians(rewritten, random_model, change):
    scales = rewritten(**change).log_scales.exp()
    assert torch.allclose(scales[:, :2], random_model().log_scales[:, :2].exp())
    assert (scales[:, 2] > 0).all() and (scales[:, 2] < 0.01 * scales[:, :2].amin(dim=1)).all()


def test_one_scale_opens_as_balls(rewritten, random_model):
    assert torch.equal(rewritten(("scale_1", "scale_2")).log_scales, random_model().log_scales[:, [0, 0, 0]])


@pytest.mark.parametrize("white", [np.uint8(255), np.uint16(65535), np.float32(1), np.float32(255)])
def test_plain_colours_become_the_first_harmonic(rewritten, white):
    model = rewritten("f_", red=white, green=type(white)(0.2 * float(white)), blue=type(white)(0))
    assert (0.5 + SH_DC * model.sh).flatten(1).tolist() == [pytest.approx([1, 0.2, 0], abs=1e-6)] * 40


def test_harmonics_win_over_plain_colours(rewritten, random_model):
    assert torch.equal(rewritten(**dict.fromkeys(["red", "green", "blue"], np.uint8(9))).sh, random_model().sh)


def test_an_infinite_opacity_is_opaque(rewritten):
    logits = rewritten(opacity=np.inf).opacity_logits
    assert logits.isfinite().all() and (logits.sigmoid() == 1).all()


@pytest.mark.parametrize("without", [(), "opacity"])
@pytest.mark.parametrize(("stored", "opacity"), [(0.0, 0), (0.25, 0.25), (1.5, 1)])
def test_a_linear_opacity_is_read_up_to_1(rewritten, capsys, without, stored, opacity):
    logits = rewritten(without, opacity_linear=stored).opacity_logits
    assert logits.isfinite().all() and logits.sigmoid().tolist() == pytest.approx([opacity] * 40, abs=1e-6)
    assert ("40 Gaussians with an opacity above 1" in capsys.readouterr().out) == (stored > 1)


def test_mip_splattings_filter_widens_and_dims(rewritten):
    model = rewritten(opacity=0.0, filter_3D=4.0, **dict.fromkeys(["scale_0", "scale_1", "scale_2"], np.log(3)))
    assert torch.allclose(model.log_scales.exp(), torch.tensor(5.0))
    assert torch.allclose(model.opacity_logits.sigmoid(), torch.tensor(0.5 * 0.6**3))


def write_compressed(path, *, color_bounds=True, chunks=2):
    """257 Gaussians at the corner (high, low, high) of their chunk, turned half about y, red and of alpha 0.2."""
    names = ["x", "y", "z", "scale_x", "scale_y", "scale_z"] + ["r", "g", "b"] * color_bounds
    bounds = {f"min_{name}": [0, -2][:chunks] for name in names} | {f"max_{name}": [1, 3][:chunks] for name in names}
    words = {"position": 0xFFE007FF, "rotation": 2 << 30 | 0x20080200, "scale": 0x001FF800, "color": 0xFF000033}
    vertices = element("vertex", {f"packed_{name}": [word] * 257 for name, word in words.items()}, "u4")
    sh = element("sh", {f"f_rest_{index}": [32 * index - (index == 8)] * 257 for index in range(9)}, "u1")
    PlyData([element("chunk", bounds), vertices, sh], comments=["SplatRenderMode: mip"]).write(path)


@pytest.mark.parametrize("color_bounds", [False, True])
def test_a_compressed_ply_opens(tmp_path, color_bounds):
    write_compressed(tmp_path / "a.compressed.ply", color_bounds=color_bounds)
    model = read_model(tmp_path / "a.compressed.ply")
    assert model.means[255:].tolist() == [[1, 0, 1], [3, -2, 3]]
    assert model.log_scales[255:].tolist() == [[0, 1, 0], [-2, 3, -2]]
    assert model.quats[0].tolist() == pytest.approx([0, 0, 1, 0], abs=1e-3)
    assert model.opacity_logits.sigmoid()[0] == pytest.approx(0.2) and model.antialiased
    assert (0.5 + SH_DC * model.sh[-1, 0]).tolist() == pytest.approx(
        [3, -2, -2] if color_bounds else [1, 0, 0], abs=1e-5
    )
    assert model.sh[0, 1:].T.flatten().tolist() == pytest.approx(range(-4, 5), abs=0.02)


@pytest.mark.parametrize("zeros", [90, 3000])
def test_a_compressed_ply_that_ends_in_zeros_is_refused(tmp_path, zeros):
    write_compressed(tmp_path / "a.ply")
    (tmp_path / "b.ply").write_bytes((tmp_path / "a.ply").read_bytes()[:-zeros] + bytes(zeros))
    with pytest.raises(UserError, match="rows are all zeros"):
        read_model(tmp_path / "b.ply")


def test_a_compressed_ply_that_lacks_a_chunk_is_explained(tmp_path):
    write_compressed(tmp_path / "a.ply", chunks=1)
    with pytest.raises(UserError, match="compressed PLY, but its parts do not fit"):
        read_model(tmp_path / "a.ply")


def sog_files(other_pictures=(), **changes):
    """Three Gaussians, the last of which the tests look at."""
    pictures = {
        "low": [255, 0, 0, 255],
        "high": [255, 0, 128, 255],
        "turns": [128, 128, 128, 254],
        "sizes": [0, 1, 2, 255],
        "colors": [2, 1, 0, 51],
        "labels": [1, 0, 0, 255],
    }
    pictures = {name: [[[0, 0, 0, 255]] * 2, [pixel, [0, 0, 0, 255]]] for name, pixel in pictures.items()}
    pictures["palette"] = [[[0, 0, 0, 255]] * 3 + [[0, 1, 2, 255], [1, 1, 1, 255], [2, 2, 0, 255]]]
    codebook = [-1, -2, -3] + [None] * 253
    meta = {
        "version": 2,
        "count": 3,
        "model": "antialiased",
        "means": {"mins": [-1, -1, -1], "maxs": [2, 1, 1], "files": ["low.webp", "high.webp"]},
        "quats": {"files": ["turns.webp"]},
        "scales": {"codebook": codebook, "files": ["sizes.webp"]},
        "sh0": {"codebook": codebook, "files": ["colors.webp"]},
        "shN": {"count": 2, "bands": 1, "codebook": codebook, "files": ["palette.webp", "labels.webp"]},
    }
    files = {"meta.json": json.dumps(meta | changes).encode()}
    for name, pixels in (pictures | dict(other_pictures)).items():
        Image.fromarray(np.uint8(pixels)).save(data := io.BytesIO(), "WEBP", lossless=True, exact=True)
        files[f"{name}.webp"] = data.getvalue()
    return files


def write_sog(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["a.sog", "meta.json"])
def test_a_sog_opens_bundled_or_not(tmp_path, name):
    write_sog(tmp_path / "a.sog", sog_files())
    for part, data in sog_files().items():
        (tmp_path / part).write_bytes(data)
    model = read_model(tmp_path / name)
    assert len(model) == 3 and model.antialiased
    assert model.means[2].tolist() == pytest.approx([np.e**2 - 1, 1 - np.e, 0], abs=1e-4)
    assert model.quats[2].tolist() == pytest.approx([0, 0, 1, 0], abs=0.003)
    assert model.log_scales[2].tolist() == [-1, -2, -3]
    assert model.opacity_logits.sigmoid()[2] == pytest.approx(0.2)
    assert model.sh[2].tolist() == [[-3, -2, -1], [-1, -2, -3], [-2, -2, -2], [-3, -3, -1]]


def test_a_sog_of_version_3_has_its_own_rotations_opacities_and_labels(tmp_path, capsys):
    palette = np.full((1025, 64 * 3, 4), [0, 0, 0, 255])
    palette[1024, 3:6, :3] = 2
    pictures = {
        "turns": [[[128, 128, 128, 255], [255, 128, 128, 255], [128, 128, 64, 255]]],
        "colors": [[[0, 0, 0, 102], [0, 0, 0, 204], [0, 0, 0, 255]]],
        "labels": [[[1, 0, 0, 255], [1, 0, 0, 255], [1, 0, 1, 255]]],
        "palette": palette,
    }
    model = read_model(write_sog(tmp_path / "a.sog", sog_files(pictures, version=3)))
    expected = [[1, 0, 0, 0], [0, 1, 0, 0], [0.707, 0, 0, -0.707]]
    assert model.quats.tolist() == [pytest.approx(quat, abs=0.005) for quat in expected]
    assert (
        model.opacity_logits.sigmoid().tolist() == pytest.approx([0.25, 1, 1]) and "above 1" in capsys.readouterr().out
    )
    assert model.sh[:, 1:].flatten(1).tolist() == [[-1] * 9, [-1] * 9, [-3] * 9]


def test_a_sogs_fourth_band_is_left_out(tmp_path):
    bands = {"bands": 4, "codebook": list(range(256)), "files": ["palette.webp", "labels.webp"]}
    files = sog_files({"palette": [[[index] * 3 + [255] for index in range(48)]]}, version=3, shN=bands)
    assert read_model(write_sog(tmp_path / "a.sog", files)).sh[2, 1:, 0].tolist() == [*range(24, 39)]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"version": 4}, "SOG version 4.*splat-transform"),
        ({"count": 5}, "4 pixels for 5 Gaussians"),
        ({"quats": {"files": ["absent.webp"]}}, "lacks a part.*absent.webp"),
    ],
)
def test_a_sog_that_is_not_read_is_explained(tmp_path, changes, words):
    with pytest.raises(UserError, match=words):
        read_model(write_sog(tmp_path / "a.sog", sog_files(**changes)))


@pytest.mark.parametrize("name", ["a.sog", "a.ply"])
def test_random_damage_gives_a_model_or_a_refusal_by_name(tmp_path, name):
    write_sog(tmp_path / "a.sog", sog_files())
    write_compressed(tmp_path / "a.ply")
    draws, whole = random.Random(0), (tmp_path / name).read_bytes()
    for _ in range(150):
        data = bytearray(whole)
        data[draws.randrange(min(len(data), draws.choice([1000, 10**6])))] = draws.randrange(128)
        (tmp_path / name).write_bytes(data)
        try:
            model = read_model(tmp_path / name)
        except UserError as error:
            assert name in str(error)
        else:
            assert len(model.means) == len(model.quats) == len(model.sh)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.ksplat", b"\0\1" + bytes(4096), r"\.ksplat.*splat-transform"),
        ("meta.lcc", b"{}", "LCC.*splat-transform"),
        ("lod-meta.json", b"{}", "streamed SOG"),
        ("meta.json", b"{}", "not a SOG"),
        ("a.gltf", b'{"asset": {}}', "no KHR_gaussian_splatting"),
        ("step-000029999.ckpt", b"PK\3\4", "checkpoint.*ns-export"),
        ("a.ply.gz", b"\x1f\x8b", "Unpack"),
        ("a.spz", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.ply", b"<!DOCTYPE html>", "not a PLY"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 0\nproperty half x\nend_header\n", "header that is not read"),
        ("a.ply", "ply\nformat ascii 1.0\ncomment Zürich\nend_header\n".encode(), "not ASCII"),
    ],
)
def test_a_whole_file_that_is_not_read_is_named_and_not_called_damaged(tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=words) as refusal:
        read_model(tmp_path / name)
    assert "cut short" not in str(refusal.value) and "damaged" not in str(refusal.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("name", ["compressed-ply/scene.compressed.ply", "sog-ksplat/scene.sog"])
def test_playcanvas_files_give_the_gaussians_that_its_converter_does(test_data, name):
    path = test_data / "cases" / name
    model, expected = read_model(path), read_model(path.with_name("expected.ply"))
    for column in ("means", "quats", "log_scales", "sh"):
        assert torch.allclose(getattr(model, column), getattr(expected, column), atol=1e-5)
    assert torch.allclose(model.opacity_logits.sigmoid(), expected.opacity_logits.sigmoid(), atol=2e-3)
