"""A photo's masks as one picture of instance ids or colours, or as a folder with a picture for each."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageColor
from torch import Tensor

from teachers.array_file import read_array
from teachers.masks.named_masks import NamedMasks, check_count, names_a_thing, sampled
from utils.json_file import read_json
from utils.mask_file import read_mask, read_picture
from utils.user_error import UserError

_VOC_VOID = [224, 224, 192]  # the colour of index 255, which PASCAL VOC draws around its objects
_COLOR_PLACES = np.array([1, 256, 256**2])  # as COCO's panoptic pictures
_MOST_SLIVERS = 16
_NOT_A_NAME = re.compile(r"[\d.]+|(?:mask|instance|object|obj|segment|seg|id)s?\d*", re.IGNORECASE)


def read_id_file(file: Path, names_file: Path | None) -> NamedMasks:
    """Id 0, black and transparent are no mask. An array may also be a stack, whose names count from 0 or 1."""
    names = {} if names_file is None else _read_names(names_file)
    image = None if file.suffix.lower() == ".npy" else read_picture(file)
    ids = _array_ids(file) if image is None else _picture_ids(image, file)
    cells, names_zero = sampled(*ids.shape[-2:]), names_a_thing(names.get(0))
    ids = ids[(..., *cells)]
    if ids.ndim == 3:
        check_count(len(ids), f"'{file}' has")
        return NamedMasks.of(ids != 0, [names.get(number + (not names_zero)) for number in range(len(ids))])
    if names_zero:
        raise UserError(
            f"'{names_file}' gives id 0 the name '{names[0]}', but 0 is no mask. Count the ids and their names from 1, "
            "and begin a list with null."
        )
    numbers, is_inner = ids.unique(), (ids[1:, 1:] == ids[:-1, 1:]) & (ids[1:, 1:] == ids[1:, :-1])
    is_inner &= ids[1:, 1:] == ids[:-1, :-1]
    if (slivers := len(numbers) - len(ids[1:, 1:][is_inner].unique())) > max(_MOST_SLIVERS, len(numbers) / 2):
        raise UserError(
            f"'{file}' has {slivers:,} values that cover no area, so it is no picture of instances. It was probably "
            "smoothed, compressed or drawn over its photo; save the ids themselves, and resize by nearest neighbour."
        )
    numbers = numbers[numbers > 0]
    check_count(len(numbers), f"'{file}' has")
    masks, found = ids == numbers[:, None, None], [names.get(number) for number in numbers.tolist()]
    if image is not None and any(isinstance(key, bytes) for key in names):
        colors = torch.from_numpy(np.array(image.convert("RGBA")))[cells]
        found = [
            name or names.get(bytes(colors[mask][0, :3].tolist())) for name, mask in zip(found, masks, strict=True)
        ]
    return NamedMasks.of(masks, found)


def read_mask_folder(files: list[Path]) -> NamedMasks:
    """A mask is named after its file: "office_chair_2.png" is an office chair, and "mask_2.png" has no name."""
    check_count(len(files), f"'{files[0].parent}' has")
    masks: list[Tensor] = []
    for file in files:
        mask = read_array(file).squeeze() > 0 if file.suffix.lower() == ".npy" else torch.from_numpy(read_mask(file))
        if mask.ndim != 2:
            raise UserError(f"'{file}' has shape {list(mask.shape)}; in a photo's folder each file is one mask [H, W].")
        masks.append(mask[sampled(*mask.shape)])
        if masks[-1].shape != masks[0].shape:
            raise UserError(f"'{file}' has another size than '{files[0].name}'; give a photo's masks one size.")
    return NamedMasks.of(torch.stack(masks), list(map(_name_in, files)))


def _name_in(file: Path) -> str:
    photo = re.escape(file.parent.name)
    words = re.split(r"[\s_()]+|-(?=\d)|(?<=\d)-", re.sub(rf"^{photo}[_-]|(?<=[^\W\d_]{{3}})\.?\d+$", "", file.stem))
    return " ".join(word for word in words if not _NOT_A_NAME.fullmatch(word))


def _picture_ids(image: Image.Image, file: Path) -> Tensor:
    if image.mode == "P":
        indices = np.asarray(image)
        return torch.from_numpy(_palette_ids(image, np.flatnonzero(np.bincount(indices.ravel())))[indices])
    if image.mode.startswith(("I", "F")):
        return _whole_numbers(torch.from_numpy(np.asarray(image).astype(np.float64)), file)
    pixels = np.asarray(image.convert("RGBA"))
    drawn = pixels[..., 3] > 0
    colors = pixels[..., :3] * drawn[..., None]
    is_grey = (colors == colors[..., :1]).all()
    return torch.from_numpy(colors[..., 0].astype(np.int64) if is_grey else colors @ _COLOR_PLACES)


def _palette_ids(image: Image.Image, used: np.ndarray) -> np.ndarray:
    """[256]: the id of each index. Programs that make PNGs smaller turn grey and colour ones into palettes too."""
    swatches = image.crop((0, 0, 256, 1))
    swatches.putdata(range(256))
    palette = np.asarray(swatches.convert("RGBA"))[0].astype(np.int64)
    colors, ids = palette[:, :3] * (palette[:, 3:] > 0), np.arange(256)
    if len(np.unique(colors[used], axis=0)) == len(used):  # or else the palette means nothing
        if (colors[used] == colors[used, :1]).all():
            return colors[:, 0]
        if (blank := used[~colors[used].any(axis=1)]).size:
            ids[0], ids[blank] = 256, 0
    return np.where((np.arange(256) == 255) & (colors[255] == _VOC_VOID).all(), 0, ids)


def _array_ids(file: Path) -> Tensor:
    """[H, W] of ids, or [K, H, W] of zeros and ones."""
    array = read_array(file)
    array = array[:, 0] if array.ndim == 4 and array.shape[1] == 1 else array
    if array.ndim == 3 and array.shape[2] > 4 and (len(array) > 1 or array.dtype == torch.bool):
        if not ((array == 0) | (array == 1) | (array == 255)).all():
            raise UserError(f"'{file}' is a stack of {len(array)} maps that are not masks; save them as bool.")
        return array.bool()
    if (ids := array.squeeze()).ndim != 2:
        raise UserError(
            f"'{file}' is {array.dtype} {list(array.shape)}; save instance ids [H, W], or masks as bool [K, H, W]."
        )
    return _whole_numbers(ids.double(), file)


def _whole_numbers(values: Tensor, file: Path) -> Tensor:
    if not (values == values.long()).all():
        raise UserError(f"'{file}' holds values that are not whole numbers; save an instance's id in each pixel.")
    return values.long()


def _read_names(file: Path) -> dict[int | bytes, str | None]:
    """{"3": "chair", "#ff8000": "lamp"}, a list that starts at id 0, or Grounded-SAM's list or table of records."""
    listed = read_json(file)
    if isinstance(listed, Mapping):
        listed = listed.get("labels", listed.get("mask", listed))
    try:
        names: dict[int | bytes, str | None] = {}
        for key, name in listed.items() if isinstance(listed, Mapping) else enumerate(listed):
            if isinstance(name, Mapping):
                key = name.get("value", name.get("id", key))
                name = next((name[field] for field in ("name", "label", "class_name") if field in name), name)
            if not isinstance(name, str | None) or isinstance(listed, str):
                raise ValueError(f"the name of {key!r} is {name!r:.60}")
            names[bytes(ImageColor.getrgb(key)[:3]) if str(key).startswith("#") else int(key)] = name
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"""'{file}' is no table of names ({error}). Write it as {{"1": "chair"}}.""") from error
    return names
