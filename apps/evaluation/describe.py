"""One run's scores as text."""

from collections.abc import Iterator
from typing import Any

from utils.listed import counted, listed

_LABEL_FORMS = {
    "miou": "mIoU {miou:.3f}",
    "miou_small": "small masks ({small_pairs}) {miou_small:.3f}",
    "accuracy_25": "accuracy at 0.25 {accuracy_25:.3f}",
    "boundary_iou": "boundary IoU {boundary_iou:.3f}",
    "localisation": "localisation {localisation:.3f}",
    "accuracy": "accuracy {accuracy:.3f}",
    "class_accuracy": "mean class accuracy {class_accuracy:.3f}",
}
_QUESTION_FORMS = {
    "labelled_matched": "{labelled_matched:.0%} of the labelled phrases match",
    "absent_matched": "{absent_matched:.0%} of the absent ones match",
    "counts_exact": "{counts_exact:.0%} of the counts are exact",
    "furniture_on_structure": "{furniture_on_structure:.1%} of the furniture's pixels are wall or floor",
    "relations_right": "{relations_right:.0%} of those with relations are right",
}
_SCAN_FORMS = {
    **{f"miou_{n}": f"{n} classes: mIoU {{miou_{n}:.3f}}, mAcc {{class_accuracy_{n}:.3f}}" for n in (19, 15, 10)},
    "instance_ap": "Instances: AP {instance_ap:.3f}, AP50 {instance_ap_50:.3f}, AP25 {instance_ap_25:.3f}",
}
_BOX_FORM = "{recall:.0%} found, {precision:.0%} of the instances right, AP {ap:.3f}"
_THING_FORMS = {
    "things_held": "{things} things hold {things_held:.0%} of the boxes",
    "things_held_furniture": "{things_held_furniture:.0%} of the furniture",
    "things_per_box": "{things_per_box:.1f} rows for each box",
    "things_twice": "{things_twice:.0%} of the boxes are listed twice",
}
_PHOTO_FORMS = {
    "psnr": "PSNR {psnr:.2f} dB",
    "ssim": "SSIM {ssim:.3f}",
    "lpips": "LPIPS {lpips:.3f}",
    "feature_cosine": "teacher agreement (cosine) {feature_cosine:.3f}",
    "depth_error": "median depth error {depth_error:.3g}",
}
_ALIGNED_FORMS = {
    "aligned_psnr": "PSNR {aligned_psnr:.2f} dB",
    "aligned_ssim": "SSIM {aligned_ssim:.3f}",
    "aligned_lpips": "LPIPS {aligned_lpips:.3f}",
}


def describe(result: dict[str, Any]) -> str:
    """A line for each labelled pair, class, wrong verdict and count; then the means, and the notes."""
    return "\n".join([*_details(result), *_means(result), *result["notes"]])


def _details(result: dict[str, Any]) -> Iterator[str]:
    for pair in result["pairs"]:
        yield f"  {pair['iou']:.3f}  {pair['view']}  {pair['phrase']}{'' if pair['matched'] else ' (nothing matched)'}"
    for row in result.get("classes", []):
        yield f"  IoU {row['iou']:.3f}  accuracy {row['accuracy']:.3f}  {row['name']}"
    for row in result.get("names", []):
        ious = " ".join(f"{iou:.2f}" for iou in row["ious"].values())
        instances = counted(row["instances"], "instance")
        yield f"  found {row['right']} of {row['boxes']} in {instances}: {row['name']} (IoU {ious})"
    for row in result.get("relations", []):
        if not row["right"]:
            found, answer = (listed(row[key]) or "nothing" for key in ("found", "answer"))
            yield f"  wrong: '{row['text']}' gave {found}, not {answer}"
    for row in result.get("absent", []):
        if row["matched"]:
            yield f"  absent, but matched: {row['phrase']}"
    for row in result.get("counts", []):
        if row["found"] is not None:
            yield f"  counted {row['found']} of {row['expected']}: {row['phrase']}"


def _means(result: dict[str, Any]) -> Iterator[str]:
    if "points" in result:
        scored = f"{len(result['classes'])} classes on {result['points']:,} points"
        yield f"ScanNet labels, protocol={result['protocol']}, {scored}: {_filled_in(result, _LABEL_FORMS)}"
        yield from filter(None, (_filled_in(result, {key: form}) for key, form in _SCAN_FORMS.items()))
    elif result["miou"] is not None:
        scored = f"{len(result['pairs'])} pairs" if result["pairs"] else f"{len(result['classes'])} classes"
        yield (
            f"{result['label_format']} labels, protocol={result['protocol']}, {scored} in {result['labelled_views']} "
            f"views, {result['labelled_views_trained_on'] or 'none'} trained on: {_filled_in(result, _LABEL_FORMS)}"
        )
    for kind, count, what in (("box", "labelled_boxes", "boxes"), ("furniture", "labelled_furniture", "of furniture")):
        for iou in (25, 50) if result.get(count) else ():
            scores = {score: result[f"{kind}_{score}_{iou}"] for score in ("recall", "precision", "ap")}
            yield f"{result[count]} {what}, by name, at an IoU of {iou / 100}: {_BOX_FORM.format_map(scores)}"
    if things := _filled_in(result, _THING_FORMS):
        yield f"With no phrase: {things}"
    if questions := _filled_in(result, _QUESTION_FORMS):
        yield f"Questions: {questions}"
    if photos := _filled_in(result, _PHOTO_FORMS):
        yield f"{result['photos']} {'training' if result['photos_trained_on'] else 'held-out'} views: {photos}"
    if aligned := _filled_in(result, _ALIGNED_FORMS):
        yield f"After fitting each view's pose and exposure to its photo: {aligned}"


def _filled_in(result: dict[str, Any], forms: dict[str, str]) -> str:
    return ", ".join(form.format_map(result) for key, form in forms.items() if result.get(key) is not None)
