import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image

from runs.cameras_file import read_cameras
from runs.open import read_config
from scene.open_scene import open_scene
from teachers.target_set import _CachedTargets
from training.recipe.choice import with_chosen_inputs, with_chosen_work
from utils.user_error import UserError

CPU, GPU = torch.device("cpu"), torch.device("cuda")


class Crash(Exception):
    pass


@pytest.fixture
def choose(settings_of, monkeypatch, tmp_path):
    """For the blobs as if there were so many views and points, on so many cores with AVX2."""
    monkeypatch.setenv("FEATURE3DGS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("teachers.cost.multiplies_bfloat16", lambda: False)
    monkeypatch.setattr("torch.backends.cpu.get_cpu_capability", lambda: "AVX2")
    blobs = open_scene(settings_of().scene)

    def capture_of(size=(640, 414), views=32, points=100):
        many = [
            replace(blobs.views[index % 12], name=f"{index}.png", held_out=index % 8 == 0) for index in range(views)
        ]
        many = [replace(view, camera=view.camera.resized(*size)) for view in many]
        return replace(blobs, views=many, points=blobs.points.repeat(points // 100, 1))

    def chosen(keys="", device=CPU, threads=2, by=with_chosen_work, **capture):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "get_num_threads", lambda: threads)
            return by(settings_of(f"teacher=regions {keys}", short=False), capture_of(**capture), device)

    chosen.capture_of = capture_of
    return chosen


def minutes_in(printed):
    count, unit = printed.partition("Roughly ")[2].split()[:2]
    return int(count) * {"s": 1 / 60, "min": 1, "h": 60}[unit]


def test_two_cores_get_a_recipe_of_minutes_and_are_told_the_key_for_the_full_one(choose, capsys):
    light, printed = choose(), capsys.readouterr().out
    assert (light.recipe, light.scene.downscale, light.teacher.views) == ("light", 1, None)
    assert f"teacher.crops={light.teacher.crops} " in printed and "recipe=full" in printed and "the teacher" in printed
    assert minutes_in(printed) <= 7
    choose("recipe=full")
    assert minutes_in(capsys.readouterr().out) > 2 * minutes_in(printed)


@pytest.mark.parametrize(
    ("keys", "device"), [("", GPU), ("recipe=full", CPU), ("preset=paper", CPU), ("preset=quality", CPU)]
)
def test_the_full_recipe_lightens_nothing(choose, settings_of, capsys, keys, device):
    chosen = choose(keys, device, size=(2000, 1500))
    given = settings_of(f"teacher=regions {keys}", short=False)
    assert chosen == replace(given, recipe="full", effort=given.effort or 1, scene=replace(given.scene, downscale=1))
    assert "light" not in capsys.readouterr().out


def test_a_large_capture_gets_less_of_everything_and_more_cores_get_more(choose, capsys):
    large = {"size": (2000, 1500), "views": 300, "points": 500_000}
    two = choose(**large)
    assert minutes_in(capsys.readouterr().out) <= 10
    assert two.scene.downscale == 3 and 32 <= two.teacher.views < 128 and two.effort < 1
    assert two.densify.max_gaussians < 500_000
    many = choose(threads=32, **large)
    assert many.scene.downscale < 3 and many.teacher.views is None


def test_more_cores_describe_more_masks_from_crops(choose):
    assert 8 < choose().teacher.crops < choose(threads=4).teacher.crops


def test_one_thread_chooses_as_two_do_and_extraction_as_training_does(choose):
    trained, extracted = choose(size=(1280, 960)), choose(size=(1280, 960), threads=1, by=with_chosen_inputs)
    assert (extracted.scene, extracted.teacher) == (trained.scene, trained.teacher) and trained.scene.downscale == 2


def test_given_keys_win_even_where_they_are_the_full_recipes(choose):
    large = {"size": (1280, 960), "views": 200, "points": 500_000}
    chosen = choose("scene.downscale=1 effort=1 teacher.long_side=1024 teacher.crops=64 teacher.views=0", **large)
    assert (chosen.scene.downscale, chosen.effort, chosen.densify.max_gaussians) == (1, 1, None)
    assert (chosen.teacher.long_side, chosen.teacher.crops, chosen.teacher.views) == (1024, 64, 0)
    chosen = choose("densify.budget=900000 teacher.every=2", **large)
    assert (chosen.densify.max_gaussians, chosen.teacher.views) == (None, None)
    assert chosen.effort == choose(**large).effort
    assert choose("scene.resolution=1", size=(1280, 960)).scene.downscale == 1


@pytest.mark.parametrize("keys", ["features.start=3500", "save_at=[3500]"])
def test_a_light_run_still_reaches_a_step_that_a_key_names(choose, keys):
    large = {"views": 400, "points": 200_000}
    assert (choose(keys, **large).effort or 1) > choose(**large).effort


def test_a_few_steps_keep_large_photos_and_init_keeps_its_gaussians(choose):
    assert choose("iterations=20", size=(1280, 960)).scene.downscale == 1
    chosen = choose("init=model.ply", size=(1280, 960), points=500_000)
    assert chosen.teacher.crops and (chosen.densify.max_gaussians, chosen.features.start) == (None, None)


def test_the_full_teachers_cached_targets_are_used(choose, settings_of):
    teacher = settings_of("teacher=regions").teacher
    for file in _CachedTargets(choose.capture_of(), "regions", teacher).files.values():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert choose().teacher == teacher


def test_a_light_run_resumes_with_its_own_recipe_on_another_machine(run, capture, after_step, monkeypatch, tmp_path):
    def crash(_):
        raise Crash

    def run_until(step, keys=""):
        after_step(step, crash)
        with pytest.raises(Crash):
            run(f"teacher=none checkpoint_every=1 refine.pose=false {keys}", resume=True, path=large, short=False)
        return read_config(tmp_path / "run"), read_cameras(tmp_path / "run/cameras.json")[0].camera.width

    large = shutil.copytree(capture, tmp_path / "large")
    for path in (large / "images").iterdir():
        Image.open(path).resize((1280, 960)).save(path, compress_level=1)
    monkeypatch.setattr("training.recipe.keys.speedup", lambda _: 0.25)
    config, width = run_until(2)
    assert (config["recipe"], config["scene"]["downscale"], width) == ("light", 3, 427) and config["effort"] < 1
    monkeypatch.setattr("training.recipe.keys.speedup", lambda _: 100.0)
    assert run_until(3) == (config, width)
    with pytest.raises(UserError, match="recipe=light, not full"):
        run_until(4, "recipe=full")


def test_an_unknown_recipe_is_refused(settings_of):
    with pytest.raises(UserError, match="recipe is 'quick'; use auto, light or full"):
        replace(settings_of(), recipe="quick")
