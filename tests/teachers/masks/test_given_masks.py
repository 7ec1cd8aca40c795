import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from scene.lens import Lens
from scene.photo_recipe import PhotoRecipe
from teachers.masks.given import GivenMasks
from teachers.settings import TeacherSettings
from teachers.target_set import prepare_targets
from utils.user_error import UserError

CPU = torch.device("cpu")
CHAIR, TABLE = np.zeros((2, 32, 48), bool)
CHAIR[4:20, 6:14] = CHAIR[4:10, 14:18] = TABLE[10:28, 14:40] = True
IDS = (CHAIR + 2 * TABLE).astype(np.uint8)
COLORS = np.array([[0, 0, 0], [255, 128, 0], [0, 0, 200]], np.uint8)
NAMES = ("chair", "coffee table")
POLYGONS = [[[6, 4, 14, 4, 14, 20, 6, 20], [12, 4, 18, 4, 18, 10, 12, 10]], [[14, 10, 40, 10, 40, 28, 14, 28]]]
COMPRESSED = ["T6`0`000000000000000F:00000lm0", "Z>b0>" + "0" * 49 + "f7"]  # by pycocotools


def save(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".json"):
            path.write_text(json.dumps(content))
        elif name.endswith(".npy"):
            np.save(path, content)
        else:
            (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path)
    return str(folder)


def with_palette(indices, colors):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colors).tolist())
    return image


def runs(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": mask.shape, "counts": np.diff([0, *changes, mask.size]).tolist()}


def coco(outlines, photo="images\\A.jpg"):
    return {
        "images": [{"id": 7, "file_name": photo, "width": 48, "height": 32}],
        "categories": [{"id": 3, "name": "chair"}, {"id": 4, "name": "coffee_table"}],
        "annotations": [{"image_id": 7, "category_id": 3 + i, "segmentation": each} for i, each in enumerate(outlines)],
    }


def loaded(folder, capture, index=0):
    return GivenMasks(folder, capture).load(capture.views[index])


VOC = np.array([*COLORS, *np.zeros((252, 3), int), [224, 224, 192]])
BY_ID = {"names.json": {"1": "chair", "2": "coffee table"}}
ONE_PHOTO = [{"class_name": name, "segmentation": runs(mask)} for name, mask in zip(NAMES, (CHAIR, TABLE), strict=True)]
LAYOUTS = {
    "8 bits": {"a.png": IDS} | BY_ID,
    "16 bits": {"a.png.png": IDS.astype(np.uint16) * 1000, "names.json": {"1000": "chair", "2000": "coffee table"}},
    "grey as RGB": {"a_mask.png": np.stack([IDS] * 3, 2), "names.json": [None, *NAMES]},
    "colours": {"a.png": COLORS[IDS], "names.json": {"#ff8000": "chair", "#0000C8": "coffee table"}},
    "a palette, with a void": {"a.png": with_palette(np.where(np.arange(48) == 0, 255, IDS), VOC)} | BY_ID,
    "an empty palette": {"a.png": with_palette(IDS, np.zeros((3, 3), int))} | BY_ID,
    "grey made a palette": {"a.png": with_palette(2 - IDS, [[2] * 3, [1] * 3, [0] * 3])} | BY_ID,
    "an array": {"a.npy": IDS, "a.json": [{"value": 2, "label": "coffee table"}, {"value": 1, "label": "chair"}]},
    "a stack": {"a.npy": np.stack([CHAIR, TABLE])[:, None]} | BY_ID,
    "a stack with a list": {"a.npy": np.stack([CHAIR, TABLE]), "a.json": NAMES},
    "a palette named by colour": {
        "a.png": with_palette(IDS, COLORS),
        "names.json": {"#ff8000": NAMES[0], "#0000c8": NAMES[1]},
    },
    "greys named by colour": {"a.png": IDS * 17, "names.json": {"#111111": NAMES[0], "#222": NAMES[1]}},
    "a named background": {
        "a.png": np.where(IDS, IDS, 255),
        "names.json": BY_ID["names.json"] | {"255": "__background__"},
    },
    "a tracker's two folders": {
        "mask_data/a.npy": IDS,
        "json_data/a.json": {"labels": {"1": {"class_name": NAMES[0]}, "2": {"class_name": NAMES[1]}}},
    },
    "numbers joined to names": {"a/chair1.png": CHAIR, "a/coffee table.002.png": TABLE},
    "JSON beside its photos": {
        "annotations/all.json": coco([*POLYGONS, [[]]]),
        "images/a.png": COLORS[IDS.T],
        "log.json": {},
    },
    "a list for each photo": {"a.json": ONE_PHOTO},
    "a folder": {"a/0_chair.png": CHAIR, "a/coffee_table_1.png": TABLE.astype(np.uint8), "a/._x.png": CHAIR},
    "polygons": {"all.json": coco(POLYGONS)},
    "run lengths": {"all.json": coco([runs(CHAIR), runs(TABLE)])},
    "compressed": {"all.json": coco([{"size": [32, 48], "counts": text} for text in COMPRESSED])},
    "a file for each photo": {"a.json": {"annotations": ONE_PHOTO}},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_masks_and_names(make_capture, tmp_path, layout):
    capture = make_capture()
    given = GivenMasks(save(tmp_path / "given", LAYOUTS[layout]), capture)
    named = given.load(capture.views[0])
    assert named.names == NAMES and given.views == capture.views[:1]
    assert np.array_equal(named.masks, [CHAIR, TABLE])


def test_black_is_the_background_wherever_a_palette_has_it(make_capture, tmp_path):
    folder = save(tmp_path / "given", {"a.png": with_palette(2 - IDS, COLORS[::-1])})
    assert np.array_equal(loaded(folder, make_capture()).masks, [CHAIR, TABLE])


def test_masks_may_overlap_and_numbers_are_no_names(make_capture, tmp_path):
    files = {"a/10.png": CHAIR | TABLE, "a/2.png": CHAIR, "a/a_mask_3.png": TABLE, "a/4.png": CHAIR & TABLE}
    named = loaded(save(tmp_path / "given", files), make_capture())
    assert named.names == (None,) * 3 and np.array_equal(named.masks, [CHAIR, CHAIR | TABLE, TABLE])


def test_a_large_picture_is_shrunk_without_new_ids(make_capture, tmp_path):
    named = loaded(save(tmp_path / "given", {"a.png": (IDS * 100).repeat(25, 0).repeat(25, 1)}), make_capture())
    assert named.masks.shape == (2, 341, 512)
    assert named.masks.float().mean((1, 2)).tolist() == pytest.approx([CHAIR.mean(), TABLE.mean()], rel=0.02)


@pytest.mark.parametrize(
    ("photos", "files", "paired"),
    [
        (["l/1.png", "r/1.png"], ["r/1.png"], ["r/1.png"]),
        (["l/1.png", "r/1.png"], ["r/1/0.png", "r/1/1.png"], ["r/1.png"]),
        (["l/1.png", "l/2.png"], ["r/1.png", "2.png"], ["l/2.png"]),
        (["0.png", "1.png"], ["1/0.png", "1/1.png"], ["1.png"]),
        (["frame_000003.jpg", "frame_000012.jpg"], ["00002.png", "00012.png"], ["frame_000012.jpg"]),
        (["frame_000003.jpg", "frame_000012.jpg"], ["00002/3.png", "00012/3.png"], ["frame_000012.jpg"]),
        (["frame_000003.jpg", "frame_000012.jpg"], ["00012/cup.png"], ["frame_000012.jpg"]),
        (["frame_000003.jpg", "frame_000012.jpg"], ["sam3/00012.png"], ["frame_000012.jpg"]),
    ],
)
def test_masks_find_their_photo_by_its_path_or_its_number(make_capture, tmp_path, photos, files, paired):
    given = GivenMasks(save(tmp_path / "given", dict.fromkeys(files, CHAIR)), make_capture(photos))
    assert [view.name for view in given.views] == paired


@pytest.mark.parametrize("photos", [["frame_1.jpg", "frame_2.jpg"], ["frame_0.jpg", "frame_5.jpg"]])
def test_masks_that_count_photos_with_other_numbers_are_refused(make_capture, tmp_path, photos):
    with pytest.raises(UserError, match="the masks count the photos, from 0 to 1"):
        GivenMasks(save(tmp_path / "given", {"00000.png": IDS, "00001.png": IDS}), make_capture(photos))


@pytest.mark.parametrize(("orientation", "height", "warns"), [(3, 32, True), (6, 48, True), (6, 32, False)])
def test_a_rotation_that_no_shape_shows_is_named(make_capture, tmp_path, capsys, orientation, height, warns):
    capture = make_capture(["a.png"], 48, height, orientation=orientation)
    GivenMasks(save(tmp_path / "given", {"a.png": np.resize(IDS, (height, 48))}), capture).digests(capture.views)
    assert ("EXIF turns 'a.png'" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("is_upright", [False, True])
def test_masks_of_a_rotated_photo_may_be_upright_or_as_stored(make_capture, tmp_path, is_upright):
    folder = save(tmp_path / "given", {"a.png": np.rot90(IDS, -1) if is_upright else IDS})
    stored = make_capture(["a.png"], orientation=6)
    assert np.array_equal(loaded(folder, stored).masks[0], CHAIR)
    turned = make_capture(["a.png"], orientation=6, recipe=PhotoRecipe(orientation=6))
    assert np.array_equal(loaded(folder, turned).masks[0], np.rot90(CHAIR, -1))
    originals = stored.views[0].path.parent.rename(tmp_path / "originals")
    solved = replace(make_capture(["a.png"], 32, 48), source=originals)
    assert np.array_equal(loaded(folder, solved).masks[0], np.rot90(CHAIR, -1))


def test_masks_are_undistorted_with_their_photo(make_capture, tmp_path):
    lens = Lens(48, 32, 30, 30, 24, 16, "SIMPLE_RADIAL", (-0.15,))
    capture = make_capture(["a.png"], recipe=PhotoRecipe(lens))
    Image.fromarray(TABLE).save(capture.views[0].path)
    mask = loaded(save(tmp_path / "given", {"a.png": TABLE.repeat(4, 0).repeat(4, 1)}), capture).masks[0]
    photo = torch.from_numpy(capture.views[0].recipe.apply_to_photo(capture.views[0].path, *mask.shape[::-1])[0])
    assert ((photo[..., 0] > 127) != mask).float().mean() < 0.01 < abs(mask.float().mean() - TABLE.mean())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"z.png": IDS}, "no masks for any training photo .it has 'z.png'.*'a.png' or 'a/NAME.png'"),
        ({"a.png": IDS[:, :32]}, "shape 32 x 32, but photo 'a.png' is 48 x 32"),
        ({"a.png": 0 * IDS}, "black are the background"),
        ({"a.png": IDS.T}, "shape 32 x 48"),
        ({"a.png": np.arange(32 * 48, dtype=np.uint16).reshape(32, 48)}, "cover no area"),
        ({"a.npy": IDS / 3}, "not whole numbers"),
        ({"a.npy": np.ones((1001, 4, 6), bool)}, "above the limit of 1,000"),
        ({"a.png": IDS, "a.npy": IDS}, "both fit photo"),
        ({"a.png": IDS, "names.json": {"chair": 1}}, "no table of names"),
        ({"a.png": IDS, "names.json": NAMES}, "gives id 0 the name 'chair'"),
        ({"a.jpg": IDS}, "as PNG"),
        ({"a/0.png": CHAIR, "a/1.png": CHAIR[::2, ::2]}, "another size"),
        ({"all.json": coco([None])}, "boxes alone"),
        ({"all.json": coco(POLYGONS)["annotations"]}, "bare list"),
        ({"all.json": coco([{"size": [32, 48], "counts": [5, 5]}])}, "for 'images.A.jpg', run lengths add up to 10"),
        ({"all.json": coco([[[0.1, 0.1, 0.5, 0.1, 0.5, 0.5]]])}, "fractions"),
    ],
)
def test_faulty_masks_are_refused_before_any_model_is_loaded(make_capture, tmp_path, files, message):
    with pytest.raises(UserError, match=message):
        prepare_targets(make_capture(), TeacherSettings(model="absent", masks=save(tmp_path / "given", files)), CPU)


def test_held_out_photos_alone_have_their_masks_for_scoring(make_capture, tmp_path):
    folder, capture = save(tmp_path / "given", {"b.png": IDS}), make_capture(held_out=["b.png"])
    assert GivenMasks(folder, replace(capture, views=capture.test_views)).views == capture.test_views
    with pytest.raises(UserError, match="any training photo"):
        GivenMasks(folder, capture)


def test_a_folder_that_also_hides_pixels_from_training_is_refused(make_capture, tmp_path):
    save(tmp_path / "capture/masks", {"a.png": IDS})
    with pytest.raises(UserError, match=r"scene\.masks=none"):
        GivenMasks("masks", make_capture(recipe=PhotoRecipe(mask_path=tmp_path / "capture/masks/a.png")))


def test_regions_describes_given_masks_without_sam_and_keys_them_by_content(make_capture, tiny_models, tmp_path):
    capture = make_capture()

    def targets_of(folder, files):
        masks = save(tmp_path / folder, files)
        targets = prepare_targets(
            capture, TeacherSettings(model=tiny_models["siglip"], mask_model="no", masks=masks), CPU
        )
        return targets, len(list(targets.folder.glob("*.safetensors")))

    targets, count = targets_of("first", LAYOUTS["8 bits"] | {"b.png": 0 * IDS})
    masks = targets.load_masks(capture.views[0])
    assert masks.names == NAMES and masks.crops.any(dim=1).all() and count == 2
    assert np.array_equal(targets.load(capture.views[0]).dense().valid, IDS > 0)
    assert not targets.load(capture.views[1]).dense().valid.any() and not targets.has(capture.views[2])
    assert targets_of("same", LAYOUTS["compressed"])[1] == 2
    assert targets_of("unnamed", {"a.png": IDS})[1] == 3
    assert targets_of("first", {"a.png": IDS[::-1]})[1] == 4


@pytest.mark.parametrize("name", ["files", "dinov2"])
def test_beside_another_teacher_a_mask_takes_the_mean_of_its_target(make_capture, tiny_models, tmp_path, name):
    capture, keys = make_capture(), {"model": tiny_models["dinov2"], "long_side": 96}
    if name == "files":
        keys = {"path": save(tmp_path / "maps", {f"{stem}.npy": np.eye(3)[IDS] for stem in "abc"})}
    path = save(tmp_path / "given", LAYOUTS["compressed"]) + "/all.json"
    targets = prepare_targets(capture, TeacherSettings(name, masks=path, **keys), CPU)
    assert [(targets.has(view), targets.has_masks(view)) for view in capture.views] == [(1, 1), (1, 0), (1, 0)]
    masks = targets.load_masks(capture.views[0])
    assert masks.names == NAMES and np.array_equal(masks.members[masks.ids][..., 1] & (masks.ids >= 0), TABLE)
    assert name != "files" or torch.equal(masks.embeddings.float(), torch.eye(3)[1:])
