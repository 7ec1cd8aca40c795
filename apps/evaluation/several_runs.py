"""The scores of several runs as one table, with their means."""

import glob
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from runs.run import MODELS_FOLDER, PLY_FILE
from scoring.sweep_table import JobResult, aligned, report_jobs
from utils.user_error import UserError

COLUMNS = {  # a key of the result: its heading
    "miou": "mIoU",
    "miou_small": "small",
    "accuracy_25": "acc@0.25",
    "boundary_iou": "boundary",
    "localisation": "localised",
    "accuracy": "accuracy",
    "class_accuracy": "class acc",
    **{f"miou_{count}": f"mIoU {count}" for count in (19, 15, 10)},
    **{f"class_accuracy_{count}": f"mAcc {count}" for count in (19, 15, 10)},
    "instance_ap": "AP",
    "instance_ap_50": "AP50",
    "instance_ap_25": "AP25",
    "labelled_matched": "labelled",
    "absent_matched": "absent",
    "counts_exact": "counts",
    "box_recall_25": "found",
    "box_precision_25": "right",
    "box_ap_25": "AP@0.25",
    "box_recall_50": "found@0.5",
    "box_ap_50": "AP@0.5",
    "furniture_recall_25": "furn. found",
    "furniture_precision_25": "furn. right",
    "furniture_recall_50": "furn.@0.5",
    "things_held": "held",
    "things_per_box": "rows/box",
    "things_twice": "twice",
    "furniture_on_structure": "wall/floor",
    "relations_right": "relations",
    "psnr": "PSNR",
    "ssim": "SSIM",
    "lpips": "LPIPS",
    "feature_cosine": "cosine",
    "depth_error": "depth error",
    "aligned_psnr": "aligned PSNR",
    "aligned_ssim": "aligned SSIM",
    "aligned_lpips": "aligned LPIPS",
}

Evaluation = dict[str, Any]  # what `evaluate` returns; or `run` and `error` where it failed


def find_runs(patterns: Sequence[str]) -> list[Path]:
    """Each is a run, or a pattern such as outputs/*, of whose matches those with a saved model count."""
    runs: dict[Path, Path] = {}
    for pattern in patterns:
        found = [Path(pattern).expanduser()]
        if not found[0].exists():
            matches = sorted(map(Path, glob.glob(str(found[0]))))  # noqa: PTH207 (Path.glob takes no absolute pattern)
            found = [path for path in matches if _is_saved_model(path)]
            if not found:
                raise UserError(f"runs has '{pattern}', which matches no run. Give folders that training wrote.")
            for path in matches:
                if path.is_dir() and path not in found:
                    print(f"warning: '{path}' has no saved model, and is left out", file=sys.stderr)
        for path in found:
            runs.setdefault(path.resolve(), path)
    return list(runs.values())


def summarise(results: Sequence[Evaluation]) -> dict[str, Any]:
    """The runs, the mean of each scene's runs, and the mean of the scenes. A mean is None unless all have the score."""
    by_scene = defaultdict(list)
    for result in results:
        if "error" not in result:
            by_scene[result["scene"] or result["run"]].append(result)
    scenes = {scene: _mean(group) | {"runs": len(group)} for scene, group in by_scene.items()}
    return {"mean": _mean(list(scenes.values())), "scenes": scenes, "runs": list(results)}


def table(summary: dict[str, Any]) -> str:
    """Only the scores that some run has get a column."""
    formats = formats_of(summary["runs"])

    def row(name: str, scene: str | None, scores: Evaluation) -> list[str]:
        cells = ("-" if scores.get(key) is None else format(scores[key], spec) for key, spec in formats.items())
        return [name, scene or "", scores.get("protocol", ""), *cells]

    rows = [["run", "scene", "protocol", *(COLUMNS[key] for key in formats)]]
    rows += [row(result["run"], result.get("scene", "failed"), result) for result in summary["runs"]]
    scenes = summary["scenes"]
    rows += [row(f"mean of {mean['runs']} runs", scene, mean) for scene, mean in scenes.items() if mean["runs"] > 1]
    if len(scenes) > 1:
        rows.append(row(f"mean of {len(scenes)} scenes", None, summary["mean"]))
    return aligned(rows)


def report_sweep(jobs: Sequence[JobResult]) -> None:
    """Each job's result has its folder as `output`."""
    report_jobs(jobs, formats_of([result for _, result in jobs if result]), "output")


def formats_of(results: Sequence[Evaluation]) -> dict[str, str]:
    """Of the scores that some result has."""
    keys = [key for key in COLUMNS if any(result.get(key) is not None for result in results)]
    return {key: ".2f" if "psnr" in key else ".3f" for key in keys}


def _is_saved_model(path: Path) -> bool:
    return (path / MODELS_FOLDER).is_dir() or (path / PLY_FILE).is_file() or path.name == PLY_FILE


def _mean(results: Sequence[Evaluation]) -> dict[str, Any]:
    columns = {key: [result[key] for result in results if result.get(key) is not None] for key in COLUMNS}
    return {key: fmean(values) if 0 < len(values) == len(results) else None for key, values in columns.items()}
