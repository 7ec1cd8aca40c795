import pytest
import torch

from scene.detail import Detail
from scene.open_scene import open_scene
from training import plan
from training.first_model import first_model
from utils.user_error import UserError


@pytest.fixture
def plan_of(settings_of):
    capture = open_scene(settings_of().scene)
    first = first_model(capture, settings_of(), torch.device("cpu"))

    def make(keys="", channels=64, memory=10**10):
        return plan.make_plan(settings_of(keys, short=False), capture, first, channels, 10, memory, Detail(5, 0.1))

    return make


@pytest.mark.parametrize(
    ("keys", "channels", "message"),
    [
        ("speedup=false features.dim=8", 64, "features.dim is 8, but speedup=false stores all 64"),
        ("features.dim=65", 64, "features.dim is 65, but the teacher has only 64"),
        ("speedup=false", 5000, "5000 channels are more than the 4096"),
        ("iterations=50 features.start=50", 64, "features.start is 50, but training ends at step 50"),
        ("init=model.ply", 0, "needs a teacher"),
    ],
)
def test_settings_that_cannot_hold_together_are_named(plan_of, keys, channels, message):
    with pytest.raises(UserError, match=message):
        plan_of(keys, channels)


@pytest.mark.parametrize(
    ("keys", "channels", "dim"),
    [
        ("", 512, 128),
        ("", 768, 128),
        ("preset=paper", 768, 192),
        ("", 1, 1),
        ("", 0, 0),
        ("features.dim=7", 512, 7),
        ("speedup=false", 384, 384),
    ],
)
def test_the_stored_width_comes_from_the_teacher_and_the_settings(plan_of, keys, channels, dim):
    assert plan_of(keys, channels).feature_dim == dim


@pytest.mark.parametrize("iterations", [1, 2, 100, 50_000])
def test_milestones_lie_within_any_length_of_run(plan_of, iterations):
    made = plan_of(f"iterations={iterations}")
    assert 0 <= made.densify.start <= made.densify.stop <= made.iterations == iterations
    assert 0 <= made.feature_start < iterations and made.densify.every > 0 and made.sh_every > 0


@pytest.mark.parametrize(("passes", "weight"), [(1, 0.4), (80, 0.4), (120, pytest.approx(0.2)), (174, 0)])
def test_the_scale_regulariser_fades_where_each_view_comes_often(plan_of, settings_of, passes, weight):
    views = len(open_scene(settings_of().scene).train_views)
    assert plan_of(f"iterations={passes * views}").densify.scale_reg == weight


def test_the_null_keys_follow_the_schedule(plan_of):
    made = plan_of("schedule.min_steps=4000 schedule.densify_until=0.25 schedule.densify_rounds=10")
    assert (made.iterations, made.densify.stop, made.densify.every) == (4000, 1000, 100)


@pytest.mark.parametrize(
    "key", ["schedule.level_ratio=1", "schedule.fine_texture=2", "schedule.densify_rounds=0", "densify.prune_opacity=1"]
)
def test_a_threshold_that_cannot_work_is_refused(settings_of, key, capsys):
    with pytest.raises(SystemExit):
        settings_of(key)
    assert key.replace("=", " is ") in capsys.readouterr().err


def test_only_paper_shuffles_its_views_and_renders_every_frame_exactly(plan_of):
    fast, paper = plan_of(), plan_of("preset=paper")
    assert fast.spread_views and fast.rough_steps and not (paper.spread_views or paper.rough_steps)
    assert 0.8 <= fast.momentum <= paper.momentum == 0.9 and plan_of("optimizer.momentum=0.5").momentum == 0.5


def test_paper_keeps_its_milestones_and_quality_does_more(plan_of):
    assert plan_of("preset=paper iterations=100").densify == plan_of("preset=paper").densify
    fast, quality = plan_of(), plan_of("preset=quality")
    assert quality.iterations > fast.iterations and quality.densify.budget > fast.densify.budget


def test_the_cap_follows_memory_and_width_and_bounds_the_budget(plan_of):
    caps = {}
    for memory in (4 * 10**9, 24 * 10**9):
        caps[memory] = [plan_of("speedup=false", channels, memory).densify.max_gaussians for channels in (16, 512)]
        assert caps[memory][1] < caps[memory][0] and caps[memory][1] * 512 * 8 < memory
    assert caps[24 * 10**9][0] > 4 * caps[4 * 10**9][0]
    assert plan_of("densify.budget=900 densify.max_gaussians=500").densify.budget == 500
