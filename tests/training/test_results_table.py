import csv
import math
import runpy
import sys
from pathlib import Path

import pytest

from training.results_table import report_sweep


def test_a_sweep_over_scenes_and_seeds_ends_in_one_table(capture, metrics_of, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    keys = f"scene.path={capture},missing", "seed=0,1", "iterations=5", "device=cpu", "output=sweep"
    monkeypatch.setattr(sys, "argv", ["train.py", "-m", *keys])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(Path(__file__).parents[2] / "train.py"), run_name="__main__")
    rows = list(csv.DictReader((tmp_path / "sweep/results.csv").read_text().splitlines()))
    assert [(row["scene.path"], row["seed"]) for row in rows] == [
        (p, s) for p in (str(capture), "missing") for s in "01"
    ]
    assert [row["run"] for row in rows[2:]] == ["failed", "failed"]
    scores = [metrics_of(tmp_path / row["run"])["psnr"] for row in rows[:2]]
    assert [float(row["psnr"]) for row in rows[:2]] == scores
    *_, mean, last = capsys.readouterr().out.splitlines()
    spread = abs(scores[0] - scores[1]) / math.sqrt(2)
    assert f"mean  {sum(scores) / 2:.2f} +- {spread:.2f}" in mean and last == "Table: sweep/results.csv"


def test_missing_scores_are_blank_and_an_earlier_table_is_kept(capsys, tmp_path):
    (tmp_path / "results.csv").write_text("earlier")
    result = {"psnr": math.nan, "feature_cosine": None, "gaussians": 1200}
    report_sweep([({"seed": seed}, result | {"run": str(tmp_path / seed)}) for seed in "01"])
    assert capsys.readouterr().out.splitlines()[2].split()[:5] == ["0", "nan", "-", "-", "1,200"]
    assert (tmp_path / "results.csv").read_text() == "earlier"
    assert (tmp_path / "results_2.csv").read_text().splitlines()[1].startswith("0,nan,,,1200,")
