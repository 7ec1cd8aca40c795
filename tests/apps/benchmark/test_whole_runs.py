import csv
from pathlib import Path

import pytest

from apps.benchmark import whole_runs
from apps.benchmark.settings import MIP_NERF_360, RunsSettings
from scene.tabletop.generate import write_capture
from utils.user_error import UserError


def rows_of(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_the_papers_table_has_the_scenes_that_are_there_and_names_the_others(command, tmp_path, capsys):
    write_capture(tmp_path / "my data/garden", views=3, width=32, height=24)
    (tmp_path / "my data/garden/images").rename(tmp_path / "my data/garden/images_4")
    (tmp_path / "my data/bonsai/images").mkdir(parents=True)
    command("benchmark", "data=my data", "keys=[iterations=2 sh_degree=0]", "device=cpu")
    (row,) = rows_of(tmp_path / "outputs/benchmark/results.csv")
    assert (row["scene"], row["iterations"]) == ("garden", "2") and float(row["psnr"]) > 5 and "lpips" in row
    assert float(row["seconds"]) > float(row["train_seconds"])
    assert "lacks bicycle, flowers, stump, treehill, room, counter, kitchen, bonsai/images_2" in capsys.readouterr().out


def test_each_set_of_keys_meets_each_scene_and_seed_and_a_failure_stops_none(command, tmp_path, monkeypatch, capsys):
    def scores(keys, labels, device):
        asked.append(keys)
        if "scene.path=b" in keys and "teacher=dinov2" in keys:
            raise UserError("no room")
        return {"psnr": 20.0 + 4 * ("scene.path=b" in keys) + ("seed=1" in keys), "device": "CPU", "notes": []}

    asked = []
    monkeypatch.setattr(whole_runs, "_scores", scores)
    for name in ("a", "b", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "out/results.csv").write_text("earlier")
    with pytest.raises(SystemExit):
        command("benchmark", "scenes=[a,b]", "keys=[teacher=dinov2,effort=2]", "seeds=[0,1]", "output=out")
    assert asked[-1] == ["scene.path=b", "teacher=none", "seed=1", "effort=2"] and "teacher=none" not in asked[0]
    assert [row["psnr"] for row in rows_of(tmp_path / "out/results_2.csv")] == [
        "20.0",
        "21.0",
        "",
        "",
        "20.0",
        "21.0",
        "24.0",
        "25.0",
    ]
    printed = " ".join(capsys.readouterr().out.split())
    assert "effort=2 b mean 24.50 +- 0.71" in printed and "effort=2 mean mean 22.50 -" in printed


def test_the_papers_photos_are_those_of_the_named_scenes():
    for scene, photos in MIP_NERF_360.items():
        assert f"images: {photos}" in (Path(__file__).parents[3] / f"configs/scene/{scene}.yaml").read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seeds": [1, 2]}, "give data=DIR"),
        ({"data": ".", "keys": ["seed=3"]}, "the benchmark sets seed"),
        ({"data": ".", "keys": ["title='a"]}, "quotes"),
        ({"data": "nowhere"}, "lacks bicycle"),
        ({"scenes": [".", "nowhere"]}, "lacks nowhere"),
    ],
)
def test_wrong_scenes_and_keys_are_refused_before_any_run(tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        whole_runs.run_scenes(RunsSettings(**keys), tmp_path, None)
