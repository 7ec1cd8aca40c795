"""clean, upright and insert."""

import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from apps.editing.edit_steps import edit_run
from apps.editing.step_words import Insertion, read_step
from feature3dgs import TrainedScene, load
from gaussian_model.decoder import Decoder
from gaussian_model.model import INVENTED
from runs.cameras_file import read_cameras
from runs.open import open_run
from teachers.phrases import embed_phrases
from tests.apps.editing.conftest import APPLE, DONUT, TABLE
from utils.user_error import UserError

FAR = (4e5, 5e6, 100.0)


def with_blobs(run, means, radius, opacity, **columns):
    blobs = run.model.select(torch.zeros(len(means), dtype=torch.int64, device=run.model.means.device))
    blobs = replace(
        blobs,
        means=blobs.means.new_tensor(means),
        log_scales=torch.full_like(blobs.log_scales, math.log(radius)),
        opacity_logits=torch.full_like(blobs.opacity_logits, opacity).logit(),
        columns=blobs.columns | {"kind": blobs.columns["kind"] - 1} | columns,
    )
    return replace(run, model=run.model.joined(blobs))


def with_decoder(run, words):
    """Which can express those kinds' features, and no other."""
    features, kinds = run.model.features, run.model.columns["kind"]
    own = torch.stack([features[kinds == kind][0] for kind in words])
    decoder = Decoder(2 * own.T, 0.3 * own[0])
    stored = (features - decoder.bias) @ decoder.weight.pinverse().T
    return replace(run, model=replace(run.model, features=stored, decoder=decoder))


@pytest.fixture
def donut(laid_table):
    run = with_decoder(laid_table(donut=True, origin=FAR), [DONUT, APPLE])
    return TrainedScene(run).extract("donut", centered=True, clean=False)


@pytest.mark.parametrize("origin", [(0.0, 0.0, 0.0), FAR])
def test_clean_removes_haze_blobs_at_cameras_and_what_no_photo_shows(laid_table, device, origin):
    run = laid_table(device, whole_table=True, origin=origin)
    below = run.model.select(run.model.columns["kind"] == TABLE)  # a floor, for the cameras to see past the table
    below = replace(
        below, means=4 * below.means - below.means.new_tensor([0, 0, 0.5]), log_scales=below.log_scales + 1.4
    )
    run = with_blobs(replace(run, model=run.model.joined(below)), [[0.8, 0, 0.75], [0, -0.8, 0.7]], 0.02, 0.1)
    run = with_blobs(run, [[1.45, 0.02, 1.22], [0, 1.7, 1.5], [0, 0, 30], [math.nan, 0, 0]], 0.02, 0.9)
    scene = (before := TrainedScene(run)).clean()
    kinds, left = before.columns["kind"], scene.columns["kind"]
    assert (left >= 0).all() and (scene.render("1.png").rgb - before.render("1.png").rgb).abs().mean() < 0.002
    assert (left == APPLE).sum() > 0.95 * (kinds == APPLE).sum()


def test_clean_keeps_a_thin_rod_and_what_a_fill_made_up(laid_table):
    run = with_blobs(laid_table(whole_table=True), [[0, 0, z / 100] for z in range(44, 64)], 0.008, 0.95)
    run = with_blobs(run, [[0, 0, 30]], 0.02, 0.9)
    marks = torch.arange(len(run.model)) == len(run.model) - 1
    run = replace(run, model=replace(run.model, columns=run.model.columns | {INVENTED: marks}))
    assert (edit_run(run, ["clean"]).model.columns["kind"] < 0).sum() == 21


@pytest.mark.parametrize(("up", "apple"), [(None, (0, -0.22, 0)), ([0, 0, -1], (0, 0.22, 0))])
def test_upright_turns_the_scene_with_its_cameras_until_minus_y_is_up(laid_table, device, up, apple):
    before = TrainedScene(laid_table(device, origin=FAR))
    after = before.upright(up)
    assert after.query("apple").center.tolist() == pytest.approx(apple, abs=0.01)
    assert (after.render("3.png").rgb - before.render("3.png").rgb).abs().mean() < 1e-3
    assert after.query("apple").instances[0].box.rotation[:, 2].tolist() == pytest.approx([0, -1, 0])


def test_upright_asks_for_up_where_nothing_tells_it(laid_table):
    run = laid_table()
    with pytest.raises(UserError, match="no cameras to tell which way is up"):
        edit_run(replace(run, cameras=[], model=run.model.bare()), ["upright"])


def test_a_render_stands_the_scene_upright_by_the_given_up(laid_table, command):
    folder = TrainedScene(laid_table()).save("laid")
    command("render", f"run={folder}", "edit=upright", "up=[1,0,0]", "path=train", "output=frames", "device=cpu")
    expected = load(folder, device="cpu").upright([1, 0, 0]).cameras["0.png"]
    assert torch.allclose(read_cameras(Path("frames/path.json"))[0].camera.center.float(), expected.center.float())


@pytest.mark.parametrize("name", ["scene.ply", "scene.spz", "scene.splat"])
def test_up_stands_a_splat_file_upright(laid_table, tmp_path, name):
    file = TrainedScene(laid_table()).export(tmp_path / name, up=[0, 0, 1])
    heights = -open_run(file, torch.device("cpu")).model.means[:, 1]
    assert heights.median().abs() < 0.01 and heights.max() == pytest.approx(0.44, abs=0.02)


def test_an_inserted_thing_keeps_its_features_under_another_decoder_and_is_found(laid_table, donut, device):
    before = TrainedScene(with_decoder(laid_table(device, origin=FAR), [TABLE, APPLE]))
    point = torch.tensor(FAR, dtype=torch.float64) + torch.tensor([0.5, -0.4, 0.0])
    scene = load(before.insert(donut, point, scale=0.5).save(), device=device)
    match, count = scene.query("donut"), len(before.positions)

    assert match.rows.nonzero()[:, 0].tolist() == list(range(count, count + len(donut.positions)))
    assert (match.center.cpu() - point).tolist() == pytest.approx([0, 0, 0.06], abs=0.01)
    assert (scene.features()[count:].cpu() - donut.features().cpu()).abs().max() < 0.01
    assert (scene.features()[:count] - before.features()).abs().max() < 0.01
    assert {(each.id, each.name) for each in before.things} < {(each.id, each.name) for each in scene.things}
    assert "donut" in [each.name for each in scene.things]


@pytest.mark.parametrize("place", ["on table", "at [0.5, 0.5, 0]", "at -0.5,0.5,0", "at (0.5 0.5 0)", "at 0.png@20,36"])
def test_an_inserted_thing_stands_in_a_free_place(laid_table, donut, tmp_path, place):
    folder = donut.save(tmp_path / "things on sale")
    scene = TrainedScene(laid_table()).edit(f"insert {folder} {place} as cactus")
    points = scene.positions[scene.query("cactus").rows]
    assert points[:, 2].min() == pytest.approx(0, abs=0.04) and points[:, :2].abs().max() < 0.9
    assert torch.cdist(points, scene.positions[scene.columns["kind"] == APPLE]).min() > 0.01


@pytest.mark.parametrize("ending", ["scaled by 0.5 as tea pot", "as tea pot, scaled by 0.5"])
def test_an_inserted_things_scale_and_name_come_in_either_order(ending):
    assert read_step(f"insert pot on table {ending}") == Insertion("pot", "table", 0.5, "tea pot")


def test_a_thing_of_another_teacher_or_of_none_is_found_by_its_name(laid_table, donut, tmp_path, capsys):
    foreign = replace(donut.name("donut", "donut")._run, teacher={"name": "dinov2"})
    scene = TrainedScene(laid_table()).insert(TrainedScene(foreign), [0.5, 0, 0])
    assert "no features of this scene's teacher, so the name 'donut' finds it" in capsys.readouterr().out
    scene = scene.insert(donut.export(tmp_path / "plain.splat"), scene.query("table"), name="beach ball")
    assert scene.query("donut").center.tolist() == pytest.approx([0.5, 0, 0.12], abs=0.02)
    assert scene.query("beach ball").rows.sum() == len(donut.positions)
    plain = replace(laid_table(), model=laid_table().model.bare())
    assert TrainedScene(plain).insert(donut, (0, 0, 1)).positions[-1, 2] > 0.95


@pytest.mark.parametrize(("name", "asked"), [("apple", "apple"), ("Gran's vase",) * 2, (None, "inserted thing")])
def test_a_thing_of_no_teacher_changes_no_other_answer(laid_table, donut, tmp_path, name, asked):
    run = laid_table()
    words = embed_phrases(run.teacher, ["apple", "table"])
    pictures = F.normalize(0.1 * run.model.objects.pooled + torch.linalg.svd(words).Vh[-1])  # far from every phrase
    run = replace(run, model=replace(run.model, objects=replace(run.model.objects, pooled=pictures)))
    before, count = TrainedScene(run), len(run.model)
    after = before.insert(donut.export(tmp_path / "plain.splat"), [0.5, 0, 0], name=name)
    assert after.query(asked).rows[count:].all() and not after.query("table").rows[count:].any()
    assert all(after.query(each).rows[:count].equal(before.query(each).rows) for each in ("apple", "table"))
    assert (after._model.objects.pooled[-1] @ words.T <= (pictures @ words.T).amax(dim=0)).all()


def test_without_objects_a_thing_of_no_teacher_is_found_by_its_features(laid_table, donut, tmp_path):
    run = laid_table()
    before = TrainedScene(replace(run, model=replace(run.model, objects=None)))
    after = before.insert(donut.export(tmp_path / "plain.splat"), [0.5, 0, 0], name="cactus")
    assert after.query("cactus").center.tolist() == pytest.approx([0.5, 0, 0.12], abs=0.02)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("clean table", "write it alone"),
        ("insert {thing}", "insert RUN at"),
        ("insert nowhere at [0,0,0]", "run 'nowhere' does not exist"),
        ("insert {thing} on teapot", "nothing to stand on"),
        ("insert {thing} at 0.png@500,3", "shows no surface"),
        ("insert {thing} on table scaled by 0", "the scale is 0"),
        ("insert {whole} on table", "is a whole scene"),
    ],
)
def test_a_step_that_cannot_be_done_says_why(laid_table, donut, step, message):
    scene = TrainedScene(laid_table())
    with pytest.raises(UserError, match=message):
        scene.edit(step.format(thing=donut.save("thing"), whole=scene.save("whole")))
