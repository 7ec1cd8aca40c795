import math
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import hydra
import pytest
import torch

import feature3dgs
from examples.exposure import Exposure
from examples.redness import Redness
from rasterizer.native.backend import Backend
from runs.open import open_run
from runs.save import save_model
from tests.training.extensions import Translation
from training.job import train
from training.trainer import Extensions
from utils.user_error import UserError

CPU = torch.device("cpu")


class Given(feature3dgs.Term):
    def __init__(self, loss):
        super().__init__()
        self.loss = loss

    def forward(self, rendering, view, step):
        return self.loss(rendering, step)


@pytest.fixture
def run_with(settings_of, tmp_path):
    return lambda keys, *terms, name="run": train(settings_of(keys, tmp_path / name), None, Extensions(terms))[0]


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_the_presets_build_no_graph_and_call_each_stage_once(run, after_step, monkeypatch, preset):
    stages, usual = [], Backend.run

    def watch_a_step(trainer):
        with monkeypatch.context() as patch:
            patch.setattr(Backend, "run", lambda self, stage, *rest: stages.append(stage) or usual(self, stage, *rest))
            patch.setattr(torch.autograd, "backward", lambda *_, **__: pytest.fail("autograd ran"))
            assert not any(loss.requires_grad for loss in trainer.train_step().losses.values())

    after_step(12, watch_a_step)
    run(f"preset={preset} iterations=14 features.start=0")
    once = "project bin blend blend_features feature_loss blend_features_backward photo_loss"
    expected = [*once.split(), "blend_backward", "project_backward", "resample", "adam"]
    assert sorted(stages) == sorted(expected + ["resample", "adam"] * (preset == "paper"))


def test_a_term_that_gives_nothing_changes_no_byte(run_with, model_bytes):
    plain = run_with("schedule.rough_steps=false", name="plain")
    assert model_bytes(run_with("", Given(lambda *_: None))) == model_bytes(plain)


def test_a_camera_is_refined_against_frozen_gaussians(run_with, device):
    trained = run_with("teacher=none iterations=120", name="colour")

    class Photo(Translation):
        def forward(self, rendering, view, step):
            return (rendering.rgb - self.context.photo(view).rgb.permute(2, 0, 1) / 255).abs().mean()

    model = open_run(run_with(f"init={trained} device={device}", Photo(error=0.15)), CPU).model
    assert float(model.parameters["photo_2.offset"]) == pytest.approx(-0.15, abs=0.03)
    assert torch.equal(model.means, open_run(trained, CPU).model.means)


def test_a_term_that_gives_nan_is_named_and_its_steps_change_nothing(run_with, after_step, capsys, device):
    def take_a_non_finite_step(trainer):
        before = trainer.table["means"].clone(), exposure.log_gains.clone()
        trainer.train_step()
        assert torch.equal(trainer.table["means"], before[0]) and torch.equal(exposure.log_gains, before[1])

    after_step(2, take_a_non_finite_step)
    exposure, non_finite = Exposure(), Given(lambda seen, step: seen.alpha.mean() * (math.nan if step > 2 else 1))
    with pytest.raises(UserError, match="the loss 'given' was not finite in the"):
        run_with(f"iterations=400 teacher=none device={device}", exposure, non_finite)
    assert capsys.readouterr().out.count("warning: the loss 'given' was not finite") == 1


def test_gradients_that_are_not_finite_are_counted(run_with, capsys, device):
    run_with(f"iterations=3 device={device}", Given(lambda seen, _: (0 * seen.column("quats")[0]).sqrt().sum()))
    assert "gradient values were not finite" in capsys.readouterr().out


@pytest.mark.parametrize("loss", [lambda seen, _: seen.alpha, lambda *_: 0.5])
def test_a_loss_that_is_no_scalar_is_refused_by_name(run_with, loss):
    with pytest.raises(UserError, match=r"term 'given' returned (shape \[24, 32\]|a float)"):
        run_with("", Given(loss))


@pytest.mark.parametrize(("name", "rows", "message"), [("features", 100, "is taken"), ("mine", 7, r"float32 \[100, ")])
def test_a_column_with_a_taken_name_or_other_rows_is_refused(run_with, name, rows, message):
    class Adding(feature3dgs.Term):
        def setup(self):
            self.add_column(name, torch.zeros(rows))

    with pytest.raises(UserError, match=message):
        run_with("", Adding())


def test_additions_outlast_a_selection_and_an_init(run_with, tmp_path):
    folder = run_with("", Redness(), Exposure())
    model = open_run(folder, CPU).model
    save_model(tmp_path / "half", 1, model.select(torch.arange(0, len(model), 2)), None, None)
    half, again = (open_run(each, CPU).model for each in (tmp_path / "half", run_with(f"init={folder}", name="again")))
    assert torch.equal(half.columns["redness"], model.columns["redness"][::2])
    assert torch.equal(again.columns["redness"], model.columns["redness"])
    torch.testing.assert_close([half.parameters, again.parameters], [model.parameters] * 2, atol=0, rtol=0)


def test_fp32_can_be_chosen(run, metrics_of, monkeypatch, device):
    usual_psnr, on_tensor_cores, usual = metrics_of(run(f"device={device}", "auto"))["psnr"], set(), Backend.run

    def watch(self, stage, arguments, *rest):
        on_tensor_cores.add(stage.endswith("backward") and arguments.tensor_cores)
        usual(self, stage, arguments, *rest)

    monkeypatch.setattr(Backend, "run", watch)
    assert metrics_of(run(f"device={device} precision=fp32"))["psnr"] == pytest.approx(usual_psnr, abs=0.5)
    assert on_tensor_cores == {False}


def test_python_trains_twice_in_a_thread_under_no_grad_and_autocast_beside_another_hydra(
    capture, tmp_path, capsys, model_bytes
):
    @torch.no_grad()
    @torch.autocast("cpu")
    def start(name):
        keys = {"iterations": 12, "densify": {"budget": 200}, "save_at": (3,), "device": CPU, "preset": "quality"}
        return feature3dgs.train(capture, output=tmp_path / name, teacher="none", terms=[Translation(0.1)], **keys)

    with hydra.initialize_config_dir(str(tmp_path), version_base=None), ThreadPoolExecutor(1) as thread:
        scene, _ = thread.map(start, ["${first}", "second"])
        assert hydra.compose() == {}
    run = open_run(tmp_path / "${first}", CPU)
    assert scene.render("0000.png").rgb.shape == (3, 24, 32) and capsys.readouterr().err.count("12/12") >= 2
    assert (
        model_bytes(run.folder) == model_bytes(tmp_path / "second") and run.model.parameters["translation.offset"] != 0
    )
    assert run.config["terms"] == [{"_target_": "tests.training.extensions.Translation", "error": 0.1}]
    assert (run.config["effort"], run.config["densify"]["budget"]) == (3, 200)
    with pytest.raises(UserError, match=r'other settings: terms=.*"error":0.1.*, not \[\]'):
        feature3dgs.train(capture, output=run.folder, teacher="none", iterations=12, preset="quality", resume=True)


class Noisy(feature3dgs.Term):
    """Draws from PyTorch's own generator wherever it can, and lets other threads run in between."""

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def setup(self):
        time.sleep(0.05)
        self.offset = torch.nn.Parameter(torch.randn(3))

    def forward(self, rendering, view, step):
        time.sleep(0.002)
        return (torch.randn_like(rendering.rgb) * rendering.rgb).mean() + self.layer(self.offset).square().sum()


def test_a_random_term_gives_the_same_bytes_on_two_threads_and_across_a_resume(
    capture, tmp_path, model_bytes, after_step
):
    def start(name):
        keys = {"iterations": 10, "device": "cpu", "teacher": "none", "terms": [{"_target_": f"{__name__}.Noisy"}]}
        feature3dgs.train(capture, output=tmp_path / name, resume=True, **keys)
        return model_bytes(tmp_path / name)

    callers_state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(start, "ab")
    after_step(4, lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit):
        start("broken")
    assert first == second == start("broken")
    assert torch.equal(torch.get_rng_state(), callers_state)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"iteratons": 5}, "Did you mean 'iterations'"),
        ({"densify": {"budget": "many"}}, "densify.budget is 'many'"),
        ({"preset": "best"}, "no preset 'best'. Choose one of: fast"),
        ({"terms": [Translation]}, "which is no feature3dgs.Term"),
        ({"precision": "fp8"}, "use auto or fp32"),
    ],
)
def test_a_wrong_keyword_is_named(capture, keys, message):
    with pytest.raises(UserError, match=message):
        feature3dgs.train(capture, **keys)
