"""FEATURE3DGS_KILLS sets how often the killed run is killed."""

import multiprocessing
import os
import random
import signal
import time

import pytest
import torch

from training.checkpoints import Checkpoints
from training.job import train

KILLS = int(os.environ.get("FEATURE3DGS_KILLS", "4"))
RECIPES = ["features.start=15", "preset=paper densify.reset_every=20", "densify.strategy=mcmc speedup=false"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_one_seed_gives_the_same_bytes(run, model_bytes, metrics_of, device, recipe):
    first, second = (run(f"{recipe} device={device}", name) for name in "ab")
    assert metrics_of(first)["gaussians"] != 100 and len(model_bytes(first)) == 2
    assert model_bytes(first) == model_bytes(second)


def test_another_seed_gives_other_bytes(run, model_bytes):
    assert model_bytes(run("iterations=5", "a")) != model_bytes(run("iterations=5 seed=1", "b"))


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("recipe", ["iterations=1500", "preset=paper iterations=900"])
def test_the_built_in_scene_gives_the_same_bytes_on_a_gpu(settings_of, model_bytes, tmp_path, recipe):
    for name in "ab":
        settings = settings_of(f"{recipe} device=cuda", tmp_path / name, short=False)
        settings.scene.path = None
        train(settings)
    assert model_bytes(tmp_path / "a") == model_bytes(tmp_path / "b")


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_run_stopped_by_a_signal_saves_and_ends_the_same(run, after_step, model_bytes, device, recipe, number):
    keys, step = f"{recipe} device={device} coarse_steps=20", 13 if number == signal.SIGINT else 47
    unbroken, handler = run(keys, "unbroken"), signal.getsignal(number)
    after_step(step, lambda _: signal.raise_signal(number))
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
        run(keys)
    assert Checkpoints(unbroken.with_name("run")).steps() == [step] and signal.getsignal(number) is handler
    assert model_bytes(run(keys, resume=True)) == model_bytes(unbroken)


def test_a_run_killed_at_random_moments_ends_the_same(settings_of, run, model_bytes, tmp_path, device):
    steps = 40 * (KILLS + 2)
    keys = f"iterations={steps} densify.stop={steps - 50} features.start=30 checkpoint_every=7 device={device}"
    settings = settings_of(f"{keys} resume=true", tmp_path / "killed")
    checkpoints, draw = Checkpoints(tmp_path / "killed"), random.Random(0)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch.utils.tensorboard", "training.job"])

    def wait_until(is_reached):
        while process.is_alive() and not is_reached():
            time.sleep(1e-4)

    codes = []
    for kill, step in enumerate(sorted(draw.sample(range(steps - 60), KILLS))):
        process = processes.Process(target=train, args=(settings,))
        process.start()
        wait_until(lambda: max(checkpoints.steps(), default=-1) >= step)  # noqa: B023 (used at once)
        if kill % 2:
            left_before = set(tmp_path.glob("killed/checkpoints/.partial-*"))
            wait_until(lambda: set(tmp_path.glob("killed/checkpoints/.partial-*")) - left_before)  # noqa: B023
        else:
            time.sleep(draw.uniform(0, 0.005))
        process.kill()
        process.join()
        codes.append(process.exitcode)
    assert codes[0] == -signal.SIGKILL and set(codes) <= {0, -signal.SIGKILL}
    assert model_bytes(train(settings)[0]) == model_bytes(run(keys, "unbroken"))
    assert not list(tmp_path.rglob(".partial-*"))
