import shutil
import signal
import threading
import time

import pytest
import torch

from teachers import target_set
from teachers.background import BackgroundExtraction
from teachers.records import dense_record, region_record
from tests.scene.prepare.conftest import own_cache  # noqa: F401
from tests.scene.prepare.corner import write_corner
from training.checkpoints import Checkpoints
from utils.user_error import UserError

KEYS = "teacher=dinov2 iterations=20 features.start=10"


def load_with(monkeypatch, load):
    for module in ("target_set", "early_teacher"):
        monkeypatch.setattr(f"teachers.{module}.load_teacher", load)


@pytest.fixture
def teach(monkeypatch, tmp_path, device):
    """Puts a quick teacher in the model's place, which calls `before(n)` ahead of its n-th photo. Gives the keys."""

    def use(before=lambda _: None, overlap=True):
        seen = []

        def teacher(photos):
            seen.append(photos)
            before(len(seen))
            return [dense_record(torch.cat([photo, photo.flip(0)], dim=2) / 255) for photo in photos]

        load_with(monkeypatch, lambda *_: teacher)
        monkeypatch.setattr("teachers.early_teacher.is_downloaded", lambda _: True)
        monkeypatch.setattr("training.training_data.OVERLAPPING_DEVICES", ("cpu", "cuda") if overlap else ())
        monkeypatch.setattr("training.job.LEAST_PREVIEW_SECONDS", 0)  # as in a long run
        monkeypatch.setattr("teachers.cache.cache_folder", lambda: tmp_path / f"cache {overlap}")
        return f"{KEYS} teacher.batch_size=1 device={device}"

    return use


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("teacher")]


def test_training_beside_the_teacher_gives_the_same_bytes(run, teach, after_step, model_bytes, metrics_of):
    trained = threading.Event()
    after_step(10, lambda _: trained.set())
    keys = teach(lambda photo: photo < 3 or trained.wait(60) or pytest.fail("training waited for the teacher"))
    beside, cached = run(keys, "beside"), run(keys, "cached")
    assert model_bytes(beside) == model_bytes(cached) == model_bytes(run(teach(overlap=False), "after"))
    metrics = metrics_of(beside)
    assert sum(metrics["part_seconds"].values()) == pytest.approx(metrics["command_seconds"])


def test_with_memory_to_spare_training_starts_before_the_first_regions(
    run, teach, after_step, model_bytes, monkeypatch
):
    class Halves:
        channels = 3

        def __call__(self, photos):
            assert trained.wait(60), "training waited for the teacher"
            ids = (torch.arange(8) // 4).expand(6, 8)
            return [region_record(ids, torch.eye(2).bool(), photo[0, [0, -1]] + 1.0) for photo in photos]

    trained = threading.Event()
    after_step(10, lambda _: trained.set())
    keys = teach().replace("teacher.batch_size=1", "teacher=regions objects=false")
    load_with(monkeypatch, lambda *_: Halves())
    monkeypatch.setattr("training.training_data._is_roomy", lambda _: True)
    assert model_bytes(run(keys, "beside")) == model_bytes(run(keys, "cached"))


@pytest.mark.parametrize("photo", [1, 5])
def test_the_teachers_error_ends_the_run(run, teach, tmp_path, photo):
    def fail(number):
        if number == photo:
            raise torch.cuda.OutOfMemoryError

    with pytest.raises(UserError, match=r"teacher\.batch_size=1; lower it"):
        run(teach(fail) + " iterations=100000 features.start=99999")
    assert photo > 1 or not (tmp_path / "run").exists()


@pytest.mark.parametrize("start", [0, 10])
def test_ctrl_c_does_not_wait_for_the_teacher_and_the_run_resumes(
    run, teach, model_bytes, monkeypatch, tmp_path, start
):
    saved, save = threading.Event(), Checkpoints.save
    monkeypatch.setattr(Checkpoints, "save", lambda *arguments: (save(*arguments), saved.set()))
    wait = BackgroundExtraction.wait
    monkeypatch.setattr(
        BackgroundExtraction,
        "wait",
        lambda *given: (saved.is_set() or signal.raise_signal(signal.SIGINT), wait(*given)),
    )
    keys = teach(lambda photo: photo < 3 or saved.wait(60)) + f" features.start={start}"
    with pytest.raises(KeyboardInterrupt):
        run(keys)
    assert Checkpoints(tmp_path / "run").steps() == [start]
    assert model_bytes(run(keys, resume=True)) == model_bytes(run(keys, "whole"))


def test_a_run_that_was_killed_while_saving_waits_for_targets_that_are_gone(run, teach, metrics_of, tmp_path):
    keys = teach() + " preset=paper checkpoint_every=20"
    cosine = metrics_of(folder := run(keys))["feature_cosine"]
    (folder / "metrics.json").unlink()
    shutil.rmtree(tmp_path / "cache True")
    teach(lambda _: time.sleep(0.05))
    assert metrics_of(run(keys, resume=True))["feature_cosine"] == cosine


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize(("is_downloaded", "thread"), [(True, "teacher"), (False, "MainThread")])
def test_the_teacher_is_loaded_once_and_beside_the_poses_unless_a_download_must_be_stoppable(
    run, teach, monkeypatch, tmp_path, is_downloaded, thread
):
    keys, loaded_on = teach(), []
    monkeypatch.setattr("teachers.early_teacher.is_downloaded", lambda _: is_downloaded)

    def load(*arguments):
        loaded_on.append(threading.current_thread().name)
        return usual(*arguments)

    usual = target_set.load_teacher
    load_with(monkeypatch, load)
    write_corner(photos := tmp_path / "photos")
    run(keys, path=photos)
    assert [name.partition("_")[0] for name in loaded_on] == [thread]
