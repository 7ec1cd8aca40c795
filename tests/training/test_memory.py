import errno
import re
import resource
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from examples.redness import Redness
from runs.save import save_model
from training import job, view_cache, view_loader
from training.checkpoints import Checkpoints
from training.health import finite_part
from training.job import train
from training.trainer import Extensions, Trainer
from training.view_cache import ViewCache
from utils.user_error import UserError


@contextmanager
def spare_open_files(count):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(int(path.name) for path in Path("/dev/fd").iterdir())
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_cache_holds_no_more_than_its_limits_and_reads_ahead():
    alive, loads = set(), []

    class Data:
        nbytes = 100

        def __init__(self, view):
            self.view = view
            alive.add(id(self))

        def __del__(self):
            alive.discard(id(self))

    def load(view):
        loads.append(view)
        return Data(view)

    views = list(range(200))
    with ThreadPoolExecutor(2) as workers:
        ahead = []
        pool = SimpleNamespace(submit=lambda work, view: ahead.append(view) or workers.submit(work, view))
        cache = ViewCache(load, lambda stored: Data(stored.view), pool, 1000, 500)
        for view in views * 2:
            assert cache.get(view, views[view + 1 :]).view == view
            assert len(alive) <= 10 + 5 + view_cache.MOST_AHEAD + 2
    assert len(loads) == 200 + 185 and len(ahead) >= len(loads) - 2


def test_streamed_views_give_the_same_model_with_few_open_files(run, write_capture, model_bytes, tmp_path, monkeypatch):
    path, keys = write_capture(tmp_path / "many", views=80), "iterations=150 scene.holdout_every=40"
    cached = run(keys, "cached", path=path)
    monkeypatch.setattr(view_loader, "HOST_BYTES", 10_000)
    with spare_open_files(40):
        streamed = run(keys, "streamed", path=path)
    assert model_bytes(streamed) == model_bytes(cached)


def test_saving_never_holds_a_second_copy(random_model, tmp_path):
    def peak_bytes():
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    model = replace(random_model(25_000, stored=0), features=torch.ones(25_000, 1024))
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        pytest.skip("this system cannot reset a process's peak memory")
    before = peak_bytes()
    save_model(tmp_path, 1, finite_part(model, print), None, None)
    Checkpoints(tmp_path).save(1, {"features": model.features, "sh": model.sh}, 0.0)
    assert peak_bytes() - before < model.features.nbytes / 2


@pytest.mark.parametrize("kind", ["host", "card"])
def test_running_out_of_memory_names_the_settings_and_a_lower_cap_resumes(run, after_step, metrics_of, kind):
    def exhaust(_):
        if kind == "card":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        torch.empty(2**60, dtype=torch.uint8)

    after_step(15, exhaust)
    with pytest.raises(UserError, match=r"out of memory.*densify.max_gaussians.*features.dim.*step 12 is kept"):
        run("checkpoint_every=12")
    with pytest.raises(UserError, match="max_gaussians is 20, but the run already has"):
        run("densify.max_gaussians=20", resume=True)
    assert 100 < metrics_of(run("densify.max_gaussians=150", resume=True))["gaussians"] <= 150


@pytest.mark.parametrize("stage", ["with_objects", "save_features", "save_all_but_features", "score_view"])
def test_running_out_of_memory_after_the_last_step_loses_no_step(run, model_bytes, metrics_of, monkeypatch, stage):
    whole = run(name="whole")
    with monkeypatch.context() as patch:
        patch.setattr(job, stage, lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
        with pytest.raises(UserError, match=r"out of memory on cpu after the last step.*objects=false.*60 is kept"):
            run()
    monkeypatch.setattr(Trainer, "train_step", lambda _: pytest.fail("a step was taken again"))
    resumed = run(resume=True)
    assert model_bytes(resumed) == model_bytes(whole) and not Checkpoints(resumed).steps()
    assert metrics_of(resumed)["psnr"] == metrics_of(whole)["psnr"]


def test_a_checkpoint_that_fails_too_does_not_hide_the_first_failure(run, monkeypatch):
    monkeypatch.setattr(job, "with_objects", Mock(side_effect=ZeroDivisionError))
    monkeypatch.setattr(Checkpoints, "save", Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    with pytest.raises(ZeroDivisionError):
        run()


def test_photos_and_frame_buffers_are_freed_before_objects_are_found(run, after_step, monkeypatch):
    held, alive = [], []

    def watch(trainer):
        photo = trainer._photos.get(next(iter(trainer._photos.sharpness)))
        held.extend(map(weakref.ref, (photo.rgb, trainer._buffers)))

    def find_nothing(model, *_):
        alive.extend(each() is not None for each in held)
        return model, {}

    after_step(60, watch)
    monkeypatch.setattr(job, "with_objects", find_nothing)
    run()
    assert alive == [False, False]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["preset=fast", "preset=paper iterations=7000"])
def test_bonsai_trains_to_the_end_in_4_gb(run, metrics_of, test_data, tmp_path, recipe):
    """Its targets are noise of DINOv2-small's size."""
    np.save(tmp_path / "noise.npy", np.random.default_rng(0).normal(size=(384, 38, 57)).astype(np.float16))
    (tmp_path / "targets").mkdir()
    for photo in (test_data / "bonsai/images").iterdir():
        (tmp_path / f"targets/{photo.stem}.npy").symlink_to(tmp_path / "noise.npy")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(4e9 / torch.cuda.get_device_properties(0).total_memory)
    try:
        keys = f"{recipe} device=cuda teacher=files teacher.path={tmp_path}/targets"
        metrics = metrics_of(run(keys, path=test_data / "bonsai", short=False))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    print(metrics)
    assert metrics["psnr"] > 27 and metrics["peak_memory_bytes"] < 4e9


def test_a_finished_run_holds_no_tensor_although_its_term_is_kept(settings_of, after_step, tmp_path):
    held, term = [], Redness()
    after_step(60, lambda trainer: held.extend([trainer.table["sh"], term.context.photo(term.context.views[0]).rgb]))
    train(settings_of("", tmp_path / "run"), None, Extensions([term]))
    held = list(map(weakref.ref, held))
    assert len(held) == 2 and all(tensor() is None for tensor in held)
