import base64
import json
import re
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch

from apps.asking.views import index_of
from apps.export.page.export_page import export_page
from apps.export.page.harmonics import STEPS, pack_harmonics
from apps.export.settings import ExportSettings
from feature3dgs.interface import TrainedScene
from gaussian_model.transform import transformed
from rasterizer.geometry import rotation_matrices
from runs.ply import write_ply
from semantics.field import FeatureField
from semantics.grammar import parse
from semantics.select import select
from tests.made_objects import with_objects
from tests.made_room import looking, room_run, slab
from tests.still_life import TEACHER
from utils.user_error import UserError


class Written:
    """A page's data, read without a browser."""

    def __init__(self, file):
        self.text = file.read_text(encoding="utf-8")
        self.blocks = dict(re.findall(r'id="data-(.+?)">(.*?)</script>', self.text, re.DOTALL))
        self.scene = json.loads(self.blocks["scene"])
        self.words = {word["text"]: word for word in self.scene["words"]}

    def array(self, name):
        data = np.frombuffer(zlib.decompress(base64.b64decode(self.blocks[name])), np.uint8).astype(np.int64)
        return 256 ** np.arange(data[0]) @ data[1:].reshape(data[0], -1)

    def sums(self, name):
        folded = self.array(name).reshape(-1, self.scene["count"])
        return ((folded >> 1) ^ -(folded & 1)).cumsum(axis=1)

    @property
    def positions(self):
        radius, step = self.scene["units"]["position"]
        return torch.from_numpy(radius * np.sinh(step * self.sums("positions").T) + self.scene["center"])

    def rows(self, region, model):
        """As a mask of the model's Gaussians."""
        bits = np.unpackbits(self.array("regions").astype(np.uint8), bitorder="little")
        held = bits.reshape(-1, 8 * self.scene["regionBytes"])[region][self.sums("superpoints")[0]].astype(bool)
        return torch.cdist(model.means.double(), self.positions[held]).amin(dim=1) < 1e-3


def export(run, **keys):
    return Written(export_page(run, ExportSettings(format="html", **keys)))


@pytest.mark.parametrize("has_objects", [True, False])
def test_every_answer_is_the_querys(run, has_objects):
    run = run if has_objects else replace(run, model=replace(run.model, objects=None))
    written = export(run, phrases=["teapot  nearest to the books"] * has_objects)
    index = index_of(run)
    assert "region" in written.words["teapot"] and "region" not in written.words["giraffe"]
    assert ("teapot nearest to the books" in written.words) == has_objects
    for text, word in written.words.items():
        selection = select(index, parse(text))
        assert ("region" in word) == selection.matched
        if selection.matched:
            regions, things = [word["region"], *word["instances"]], [selection, *selection.instances]
            assert all(torch.equal(written.rows(a, run.model), b.rows) for a, b in zip(regions, things, strict=True))


def test_objects_keep_their_names_parents_and_gaussians_when_a_broken_one_is_left_out(run, capsys):
    run.model.log_scales[3] = torch.nan
    written = export(run)
    assert "Left out 1 of 180" in capsys.readouterr().out
    named = [(each["id"], each["name"], each["parent"]) for each in written.scene["objects"]]
    assert named == [(0, "teapot", None), (1, "teapot", 3), (2, "books", 3), (3, "table", None)]
    assert written.rows(written.scene["objects"][2]["region"], run.model).nonzero()[:, 0].tolist() == [*range(120, 180)]


@pytest.mark.parametrize(("origin", "has_objects"), [((0.0, 0.0, 0.0), True), ((4e6, 5e5, 0.0), False)])
def test_any_device_makes_the_same_page(run, device, origin, has_objects):
    model = replace(run.model, origin=origin, objects=run.model.objects if has_objects else None)
    own, on_cpu = (export(replace(run, model=model.to(on))) for on in (device, "cpu"))
    assert own.scene["listed"] == on_cpu.scene["listed"]
    assert ["region" in word for word in own.words.values()] == ["region" in word for word in on_cpu.words.values()]
    assert torch.cdist(own.positions, on_cpu.positions).amin(dim=1).max() < 1e-3


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_positions_survive_any_unit_a_far_origin_and_a_stray(run, unit):
    means = run.model.means * unit
    means[0] = 1e12
    model = replace(run.model, means=means, log_scales=run.model.log_scales + np.log(unit), origin=(4e6, 5e5, 0.0))
    positions = export(replace(run, model=model)).positions + means.median(dim=0).values
    gaps = torch.cdist(means.double(), positions, compute_mode="donot_use_mm_for_euclid_dist").amin(dim=1)
    assert gaps[1:].max() < 3e-4 * unit and gaps[0] < 1e9


@pytest.mark.parametrize("has_origin", [True, False])
def test_a_page_is_the_same_wherever_on_earth_its_capture_lies(run, has_origin):
    def page_at(place, turn):
        to_earth = torch.eye(4, dtype=torch.float64)
        to_earth[:3, :3] = rotation_matrices(to_earth.new_tensor([turn]))[0]
        model = transformed(run.model, to_earth)
        model = replace(model, objects=replace(model.objects, up=to_earth[:3, :3].float() @ model.objects.up))
        model = replace(model, origin=place) if has_origin else replace(model, means=model.means + torch.tensor(place))
        to_earth[:3, 3] = to_earth.new_tensor(place)
        camera = run.cameras[0].camera
        camera = replace(camera, world_to_camera=camera.world_to_camera @ to_earth.inverse())
        return export(replace(run, model=model, cameras=[replace(run.cameras[0], camera=camera)]))

    unit = 1e6 if has_origin else 1e3
    for page in page_at((4 * unit, unit, 4 * unit), [1, 2, 3, 4]), page_at((-unit, 6 * unit, 0.0), [4, -1, 0, 2]):
        assert page.scene["up"] == pytest.approx([0, -1, 0], abs=1e-5)
        numbers = re.findall(r"[\d.]+(?:e-?\d+)?", json.dumps(page.scene | {"words": None}))
        assert max(map(float, numbers)) < 1000
        from_eye = page.positions - torch.tensor(page.scene["center"]) - torch.tensor(page.scene["eye"])
        assert torch.cdist(from_eye.float(), run.model.means + torch.tensor([0, 0, 3])).amin(dim=1).max() < 0.005


def test_harmonics_get_coarser_and_then_fewer_as_room_runs_out():
    sh = 0.3 * torch.randn(500, 16, 3, generator=torch.Generator().manual_seed(0))
    rooms = range(27_000, -1, -600)
    packed = [pack_harmonics(sh, room) for room in rooms]
    assert all(len(each.text) <= room for each, room in zip(packed, rooms, strict=True))
    choices = [(each.degree, -each.step) for each in packed]
    assert choices == sorted(choices, reverse=True) and {degree for degree, _ in choices} == {0, 1, 2, 3}
    assert choices[0] == (3, -STEPS[0]) and (3, -STEPS[-1]) in choices
    assert pack_harmonics(sh, 0, degree=2).degree == 2 and pack_harmonics(sh[:, :4], 1e9, degree=3).degree == 1


def test_the_size_is_kept_to_or_else_explained(run, capsys):
    whole = export(run)
    assert export(run).text == whole.text and "degree 1 in steps of 1/48" in capsys.readouterr().out
    megabytes = (len(whole.text.encode()) - 100) / 1e6
    assert len(export(run, megabytes=megabytes).text.encode()) <= 1e6 * megabytes
    assert export(run, megabytes=0.001).scene["harmonics"]["degree"] == 0
    said = capsys.readouterr()
    assert "sh_degree=1 keeps it" in said.out and "cannot be brought to megabytes=0.001" in said.err


def test_it_opens_upright_at_a_training_camera_or_the_one_named(run):
    def eye_of(scene):
        return np.add(scene["eye"], scene["center"])

    scene = export(run).scene
    assert scene["up"] == [0, -1, 0] and eye_of(scene) == pytest.approx([0, 0, -3]) and scene["framesAll"]
    scene = export(run, start="far", up=[2, 0, 0]).scene
    assert scene["up"] == [1, 0, 0] and eye_of(scene) == pytest.approx([0, 0, -4]) and not scene["framesAll"]


def test_a_teacher_without_words_leaves_the_objects(run):
    run = replace(run, teacher={"name": "dinov2"})
    scene = export(run).scene
    assert len(scene["objects"]) == 4 and not scene["words"] and "no search" in scene["missing"]
    with pytest.raises(UserError, match="no text space"):
        export(run, phrases=["teapot"])


def test_without_its_text_encoder_a_run_is_exported_without_search(run, monkeypatch, capsys):
    def refuse(*_):
        raise UserError("cannot load the text encoder")

    monkeypatch.setattr(FeatureField, "embed", refuse)
    scene = export(replace(run, model=replace(run.model, objects=None))).scene
    assert not scene["words"] and "no search" in scene["missing"] and "cannot load" in capsys.readouterr().err


def test_the_command_exports_a_bare_ply_and_says_what_is_missing(command, tmp_path, random_model, capsys):
    write_ply(tmp_path / "bare.ply", random_model(stored=0))
    command("export", "run=bare.ply", "output=scene.html", "title=a <b> $x, 'c'")
    written, said = Written(tmp_path / "scene.html"), capsys.readouterr().out
    assert "no features" in written.scene["missing"] and written.scene["missing"] in said and "up=[X,Y,Z]" in said
    assert "<title>a &lt;b&gt; $x, &#x27;c&#x27;</title>" in written.text and str(tmp_path) not in written.text


def test_python_writes_the_same_page(run, tmp_path):
    file = TrainedScene(run).export(tmp_path / "scene.html", phrases="Books", title="${a}")
    assert Written(file).text == export(run, phrases=["Books"], title="${a}").text


def test_a_foreign_page_is_not_replaced(run):
    (run.folder / "exports").mkdir()
    (run.folder / "exports/rgb.html").write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        export(run)
    assert (run.folder / "exports/rgb.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"output": "a.spz", "title": "x"}, "needs format=html"),
        ({"format": "html", "megabytes": float("nan")}, "megabytes is nan"),
        ({"format": "html", "sh_degree": 4}, "sh_degree is 4"),
        ({"format": "html", "up": [0, 0, 0]}, "up is"),
        ({"format": "html", "phrases": ["a"] * 2001}, "2,000 at most"),
    ],
)
def test_wrong_keys_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        ExportSettings(**keys)


def test_a_flight_ends_where_nothing_hides_its_thing_though_a_nearer_photo_shows_more_of_it(tmp_path):
    board, screen = slab((3, 1, 1), (3, 2, 2)), slab((2.25, 1.5, 0.75), (2.25, 2.25, 2.25))
    run = room_run(tmp_path, torch.cat([board, screen]), [looking((1.5, 1.5), 0, 0), looking((0.5, -0.5), 40, 0)])
    model = replace(run.model, features=torch.ones(len(run.model), 64))
    model = with_objects(model, (torch.arange(len(model)) >= len(board)).long(), [("books", [0], 0.9)])
    scene = export(replace(run, model=model, teacher=TEACHER)).scene
    eye, center = np.reshape(scene["visits"][scene["objects"][0]["region"]][:6], (2, 3)) + scene["center"]
    assert eye == pytest.approx([0.5, -0.5, 1.5], abs=0.01) and center == pytest.approx([3, 1.5, 1.5], abs=0.15)
