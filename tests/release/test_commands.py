"""The documented commands, their keys and flags, and the files that they write."""

import json
import os
import re
import shlex
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from safetensors.numpy import load_file

import feature3dgs

ROOT = Path(__file__).resolve().parents[2]
KEYS = json.loads((Path(__file__).parent / "stored/keys.json").read_text())
TRAIN = "train.py scene.path=capture iterations=6 densify.max_gaussians=400 device=cpu"
RUN = "run=finished device=cpu"


def read_json(path):
    return json.loads(Path(path).read_text())


def names(folder):
    return {path.name for path in Path(folder).iterdir()}


def count(run):
    return len(feature3dgs.load(run, device="cpu").positions)


def config_of(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def write_feature_files(folder, suffix):
    """Eight channels on 9 x 12 cells that follow each photo's colour."""
    Path(folder).mkdir()
    for photo in Path("capture/images").iterdir():
        values = (np.asarray(Image.open(photo).resize((12, 9)), np.float32) / 255)[..., np.arange(8) % 3]
        stem = f"{folder}/{photo.stem}"
        if suffix == "langsplat":
            np.save(f"{stem}_s.npy", np.tile(np.arange(108).reshape(9, 12), (4, 1, 1)))
            np.save(f"{stem}_f.npy", values.reshape(108, 8))
        elif suffix == ".npy":
            np.save(stem + suffix, values)
        else:
            torch.save(torch.from_numpy(values).permute(2, 0, 1).contiguous(), stem + suffix)


@pytest.mark.parametrize("command", KEYS)
def test_every_key_is_accepted(python, command):
    is_top = command in ("train", "render")
    keys = [key for key in KEYS[command] if "|" not in key and not key.startswith("deterministic=")]
    keys = [re.sub(r"^(source|output|snapshot)=null", r"\1=somewhere", key) for key in keys]
    config = yaml.safe_load(python(f"-m {'scripts.' * (not is_top)}{command} {shlex.join(keys)} --cfg job"))
    assert {re.split(r"[.=]", key)[0] for key in keys} <= set(config)
    assert "=" in python(f"{'scripts/' * (not is_top)}{command}.py --help")
    assert "=" in python(f"-m feature3dgs {command} --help")
    assert command in python("-m feature3dgs --help")


def test_every_scene_teacher_and_preset_is_accepted(python):
    scenes, teachers, presets = (key.partition("=")[2].split("|") for key in KEYS["train"][:3])
    for index, scene in enumerate(scenes):
        teacher, preset = teachers[index % len(teachers)], presets[index % len(presets)]
        config = yaml.safe_load(python(f"train.py scene={scene} teacher={teacher} preset={preset} --cfg job"))
        assert (config["scene"]["name"] or "default", config["teacher"]["name"]) == (scene, teacher)


def test_a_mistake_gives_a_status(python):
    python("train.py no_such_key=1", status=1)
    python(f"{TRAIN} teacher=none output=finished", status=1)


def test_training_writes_the_documented_run(python):
    write_feature_files("maps", ".npy")
    python(
        f"{TRAIN} teacher=files teacher.path=maps teacher.every=2 teacher.held_out=true features.dim=4 sh_degree=1 "
        "scene.images=images scene.masks=masks scene.downscale=2 scene.holdout_every=4 save_at=[5] seed=1 "
        "antialiased=true coarse_steps=2 sh_every=2 features.move_geometry=true features.half=false output=new"
    )
    assert names("new") >= {"config.yaml", "cameras.json", "metrics.json", "plan.json"}
    assert names("new/point_cloud") == {"iteration_5", "iteration_6"}
    assert config_of("new")["format_version"] >= 1
    assert set(read_json("new/metrics.json")) >= set(read_json("finished/metrics.json"))
    cameras = read_json("new/cameras.json")
    assert [camera["img_name"] for camera in cameras if camera["held_out"]] == ["0.png", "4.png"]
    assert [cameras[0][key] for key in ("width", "height", "fx", "fy", "cx", "cy")] == [48, 36, 50, 50, 24, 18]
    assert np.shape(cameras[0]["rotation"]) == (3, 3) and len(cameras[0]["position"]) == 3
    tensors = load_file("new/point_cloud/iteration_6/features.safetensors")
    shapes = {"features": (count("new"), 4), "decoder.weight": (8, 4), "decoder.bias": (8,)}
    shapes |= {"palette.weight": (3, 8), "palette.bias": (3,)}
    assert {name: tensors[name].shape for name in shapes} == shapes


@pytest.mark.parametrize(
    "keys",
    [
        "teacher=none preset=quality densify.strategy=mcmc scene.size=[40,30] scene.alpha=ignore",
        "teacher=none densify.strategy=none scene.resolution=2 viewer=true viewer_host=127.0.0.1 viewer_port=0",
        "teacher=langsplat teacher.level=1 speedup=false features.loss=l1 densify.strategy=classic",
        "teacher=sam_files init=finished/point_cloud/iteration_150/point_cloud.ply",
    ],
)
def test_other_ways_to_train(python, keys):
    write_feature_files("capture/language_features", "langsplat")
    write_feature_files("capture/sam_embeddings", "_fmap_CxHxW.pt")
    python(f"{TRAIN} {keys} output=new")
    assert read_json("new/metrics.json")["iterations"] == 6
    assert Path("new/point_cloud/iteration_6/features.safetensors").exists() == ("teacher=none" not in keys)
    if "init" in keys:
        assert torch.equal(*(feature3dgs.load(run, device="cpu").positions for run in ("new", "finished")))


def test_a_sweep_writes_one_table(python):
    python("train.py -m scene.path=capture teacher=none iterations=2 seed=0,1 output=sweep device=cpu")
    assert len(list(Path("sweep").glob("*/metrics.json"))) == 2
    assert len(Path("sweep/results.csv").read_text().splitlines()) == 3


def test_the_originals_command_lines(python):
    write_feature_files("capture/rgb_feature_langseg", "_fmap_CxHxW.pt")
    unused = "--quiet --debug --data_device cpu --convert_SHs_python --compute_cov3D_python --render_items RGB"
    python(
        "train.py -s capture -m new -i images -f lseg -r 2 -w --speedup --eval --iterations 6 --sh_degree 1 "
        "--save_iterations 3 --position_lr_init 0.0002 --position_lr_final 0.00002 --position_lr_max_steps 100 "
        "--feature_lr 0.002 --opacity_lr 0.04 --scaling_lr 0.004 --rotation_lr 0.002 --semantic_feature_lr 0.003 "
        "--lambda_dssim 0.3 --densify_from_iter 1 --densify_until_iter 5 --densification_interval 2 "
        "--densify_grad_threshold 0.001 --percent_dense 0.02 --opacity_reset_interval 50 --detect_anomaly "
        "--checkpoint_iterations 3 --test_iterations 3 --ip 127.0.0.1 --port 6009 --debug_from 1 "
        f"--position_lr_delay_mult 0.01 {unused} device=cpu"
    )
    config = config_of("new")
    meant = {
        "scene": {"images": "images", "resolution": 2, "background": [1, 1, 1], "split": "original", "masks": "none"},
        "teacher": {"name": "lseg"},
        "optimizer": {"means_rate": 2e-4, "means_final_rate": 2e-5, "means_decay_steps": 100, "color_rate": 2e-3}
        | {"sh_rate": 1e-4, "opacity_rate": 0.04, "scale_rate": 4e-3, "rotation_rate": 2e-3},
        "features": {"rate": 3e-3, "loss": "l1"},
        "loss": {"ssim_weight": 0.3},
        "densify": {
            "start": 1,
            "stop": 5,
            "every": 2,
            "gradient_threshold": 1e-3,
            "split_size": 0.02,
            "reset_every": 50,
        },
    }
    assert {group: {key: config[group][key] for key in keys} for group, keys in meant.items()} == meant
    assert [config[key] for key in ("iterations", "sh_degree", "save_at", "speedup", "debug")] == [
        6,
        1,
        [3],
        True,
        True,
    ]
    long_names = "--source_path capture --model_path other --foundation_model lseg --images images --white_background"
    assert "- 12" in python(f"train.py {long_names} --resolution 0 --cfg job")

    python(f"render.py -m new --iteration 3 --novel_view --num_views 2 -s capture -f lseg -r 2 {unused} device=cpu")
    frames = {path: len(names(f"new/renders/{path}/rgb")) for path in ("train", "test", "interpolate")}
    assert frames == {"train": 7, "test": 1, "interpolate": 2}
    for flags, path in [
        ("--video", "spiral"),
        ("--novel_video", "interpolate"),
        ("--novel_view --multi_interpolate", "interpolate"),
    ]:
        assert f"path: {path}" in python(
            f"render.py -m new --skip_train --skip_test {flags} --edit_config a.yaml --cfg job"
        )


def test_render_writes_the_documented_files(python):
    python(f"render.py {RUN} iteration=150 path=test fps=2 downscale=4 raw=[features,depth,alpha] output=frames")
    assert names("frames") >= {"video.mp4", "path.json"}
    for panel in ("rgb", "features", "depth"):
        assert Image.open(f"frames/{panel}/0.png").size == (24, 18)
    features, depth, alpha = (np.load(f"frames/raw_{name}/0.npy") for name in ("features", "depth", "alpha"))
    assert (features.shape, features.dtype, depth.dtype) == ((18, 24, 768), np.float16, np.float32)
    assert 2 < np.median(depth[alpha > 0.5]) < 4


@pytest.mark.parametrize("path", ["auto", "orbit", "spiral", "interpolate", "finished/cameras.json"])
def test_render_follows_a_path(python, path):
    keys = "frames=2 up=[0,0,1] panels=[rgb] downscale=4 'edit=delete green ball'"
    python(f"render.py {RUN} path={path} {keys} output=frames")
    assert names("frames/rgb") == {"00000.png", "00001.png"}
    assert len(read_json("frames/path.json")) == 2


def test_query_writes_the_documented_files(python):
    python(f"scripts/query.py {RUN} text='green ball' views=test threshold=0.7")
    (answer,) = (file.parent for file in Path("finished/queries").glob("*/selection.json"))
    rows, described = np.load(answer / "selection.npy"), read_json(answer / "selection.json")
    assert np.array_equal(rows, feature3dgs.load("finished", device="cpu").query("green ball").rows)
    assert described["matched"] and described["gaussians"] == rows.sum() == count(answer / "selection.ply")
    assert len(described["center"]) == 3 and described["box"]
    assert all((answer / kind / "0.png").exists() for kind in ("heat", "mask", "overlay"))

    python(f"-m scripts.query {RUN} click=0@48,42 views=orbit:12 output=clicked")
    assert len(list(Path("clicked").glob("*/selection.npy"))) == 1

    python(f"-m feature3dgs query {RUN} 'labels=[green ball,blue ball]' views=[1] output=labelled")
    (answer,) = (file.parent for file in Path("labelled").glob("*/labels.json"))
    assert names(answer) >= {"labels.ply", "legend.png"} and names(answer / "map") == {"1.npy", "1.png"}
    assert set(np.load(answer / "labels.npy")) == {-1, 0, 1}


def test_edits_make_new_runs(python):
    selected = int(feature3dgs.load("finished", device="cpu").query("green ball").rows.sum())
    python(f"scripts/edit.py {RUN} 'edit=[delete green ball,recolor blue ball to navy]' threshold=0.7 output=deleted")
    assert count("deleted") == count("finished") - selected
    python(f"-m scripts.edit {RUN} 'edit=extract 0@48,42'")
    assert 0 < count(next(Path("outputs/edited").iterdir())) < count("finished")

    edit = {
        "objects": ["green ball", "blue ball"],
        "targets": "green ball",
        "operations": "color_func",
        "threshold": 0.5,
    }
    Path("edit.yaml").write_text(yaml.safe_dump({"edit": edit | {"colorFunc": "lambda color: color[..., [0, 2, 1]]"}}))
    python(f"scripts/edit.py {RUN} edit=edit.yaml output=swapped")
    before, after = (feature3dgs.load(run, device="cpu").render("0.png").rgb for run in ("finished", "swapped"))
    assert after[2].sum() > before[2].sum()


@pytest.mark.parametrize("keys", ["protocol=query threshold=0.6", "protocol=langsplat"])
def test_evaluate_writes_the_documented_scores(python, monkeypatch, keys):
    monkeypatch.setitem(sys.modules, "lpips", None)  # which would download its weights
    Path("capture").rename("moved")
    Path("labels/0").mkdir(parents=True)
    photo = np.asarray(Image.open("moved/images/0.png")).astype(int)
    Image.fromarray(np.uint8(255 * (photo[..., 1] > 2 * photo[..., 0] + photo[..., 2]))).save("labels/0/green ball.png")
    python(f"scripts/evaluate.py {RUN} capture=moved labels=labels {keys} output=scores")
    scores = read_json("scores/evaluation.json")
    assert set(scores) >= {"boundary_iou", "pairs", "miou_by_phrase", "boundary_iou_by_phrase", "protocol", "notes"}
    assert set(scores) >= {"labelled_views_trained_on", "ssim", "lpips", "photos_trained_on", "feature_cosine"}
    assert scores["psnr"] == pytest.approx(read_json("finished/metrics.json")["psnr"], abs=0.1)
    assert 0 < scores["miou"] <= 1


def test_exports_open_again(python):
    scene = feature3dgs.load("finished", device="cpu")
    np.save("labels.npy", np.arange(len(scene.positions)) % 3)
    for keys, written in [
        ("output=scene.spz", "scene.spz"),
        ("output=scene.splat color=labels labels=labels.npy", "scene.splat"),
        ("format=ply color=features iteration=150", "finished/exports/features.ply"),
        ("format=original output=original", "original"),
    ]:
        python(f"scripts/export.py run=finished {keys}")
        assert torch.allclose(feature3dgs.load(written, device="cpu").positions, scene.positions, atol=1e-3)
    python("-m scripts.export run=original format=npy output=features.npy")
    assert np.allclose(np.load("features.npy"), scene.features(), atol=1e-4)


def test_the_doctor_and_the_early_build(python):
    assert "FAIL" not in python("scripts/doctor.py device=cpu")
    assert Path(python("-m rasterizer.precompile").splitlines()[0]).exists()


def test_the_viewer_serves_its_page():
    command = [sys.executable, "-m", "scripts.view", *RUN.split(), "host=127.0.0.1", "port=0", "up=[0,0,1]"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            address = next(found for line in viewer.stdout if (found := re.search(r"http://[\w.]+:([1-9]\d*)", line)))
            connection = HTTPConnection("127.0.0.1", int(address[1]), timeout=60)
            connection.request("GET", "/")
            assert connection.getresponse().status == 200
        finally:
            viewer.kill()
