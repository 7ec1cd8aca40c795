"""Adam (Kingma and Ba, 2015) over several columns at once. Both moments of a value share an int32, as two bfloat16."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..frame import GEOMETRY, Frame
from ..native.backend import backend_for, span
from ..native.buffers import roomy
from ..native.structs import STRUCTS, packer

BETA1, BETA2 = 0.9, 0.999
MOST_COLUMNS = len(STRUCTS["Adam"]().columns)  # in one launch
_FLOAT = torch.float32
_COLUMN = packer(STRUCTS["AdamColumn"])  # the columns open the Adam struct


class Shapes(NamedTuple):
    """Contiguous float32. Means that are given these step along each Gaussian's axes, further along the longer ones."""

    quats: Tensor  # [N, 4]
    log_scales: Tensor  # [N, 3]
    usual_log_scale: float  # a ball of this size moves at the plain learning rate


class AdamColumn(NamedTuple):
    """Contiguous tensors on one device."""

    values: Tensor  # float32 [N, ...]
    moments: Tensor  # int32, of the same shape
    gradient: Tensor | None  # [rows, ...], float32, or bfloat16 on a GPU; None for the five of a `frame`
    step: int  # of this column, from 1
    learning_rate: float
    head: int = 0  # so many values at the start of each row take `head_learning_rate`
    head_learning_rate: float = 0.0
    shapes: Shapes | None = None  # for one column at most


def adam_step(
    columns: Sequence[AdamColumn],
    *,
    touched_rows: Tensor | None = None,  # int32 [V]: each gradient's row, or -1; by default the gradients are dense
    visible_index: Tensor | None = None,  # int32 [N], its inverse: also update the rows that have no gradient
    loss: Tensor | None = None,  # nothing changes unless its first value is finite
    dropped: Tensor | None = None,  # int64 [1]: counts the gradients that are not finite, which are taken as 0
    beta1: float = BETA1,
    epsilon: float = 1e-15,
    views: int = 1,  # the moments age as in so many steps
    frame: Frame | None = None,  # after `splats_backward`: it gives the touched rows, and the first five gradients
) -> None:
    if len(columns) > MOST_COLUMNS:
        for part, own in ((columns[:MOST_COLUMNS], frame), (columns[MOST_COLUMNS:], None)):
            rows = {"touched_rows": frame.touched_rows if frame else touched_rows, "visible_index": visible_index}
            adam_step(part, **rows, loss=loss, dropped=dropped, beta1=beta1, epsilon=epsilon, views=views, frame=own)
        return
    adam = STRUCTS["Adam"]()
    count = columns[0].values.shape[0]
    given = count if touched_rows is None else touched_rows.shape[0]
    if frame:
        touched_rows, given = frame.buffers["touched_rows"], frame.visible
    if given == 0 and visible_index is None:
        return
    allowed_rows = given, roomy(given)  # a frame rounds its gradients' rows up
    for index, (values, moments, gradient, step, learning_rate, head, head_learning_rate, shapes) in enumerate(columns):
        size = values.numel()
        width, narrow = size // count, gradient is not None and gradient.dtype == torch.bfloat16
        if gradient is None:
            fits = (
                frame is not None and index < len(GEOMETRY) and values.data_ptr() % 16 == moments.data_ptr() % 16 == 0
            )
        else:
            fits = gradient.numel() / width in allowed_rows and gradient.is_contiguous()
            fits &= gradient.is_cuda if narrow else gradient.dtype == _FLOAT
        if not (fits and values.shape[0] == count and moments.numel() == size):
            found = "no gradient" if gradient is None else f"a {gradient.dtype} gradient {list(gradient.shape)}"
            raise ValueError(
                f"column {index} has values {list(values.shape)}, moments {list(moments.shape)} and {found}; "
                f"expected {count} rows, and {given} contiguous ones of gradient"
            )
        if shapes is not None:
            if width != 3 or narrow or shapes.quats.shape != (count, 4) or shapes.log_scales.shape != (count, 3):
                raise ValueError(f"column {index} follows shapes, so it needs float32 means and {count} rows of each")
            adam.quats, adam.log_scales = span(shapes.quats), span(shapes.log_scales)
            adam.means_column, adam.usual_log_scale = index, shapes.usual_log_scale
        first, second = 1 - beta1**step, 1 - BETA2**step
        _COLUMN.pack_into(
            adam,
            index * _COLUMN.size,
            *(values.data_ptr(), 4 * size, moments.data_ptr(), 4 * size),
            *((0, 0) if gradient is None else (gradient.data_ptr(), gradient.nbytes)),
            *(narrow, width, head, learning_rate / first, head_learning_rate / first, second**-0.5),
        )
    adam.column_count, adam.rows = len(columns), given if visible_index is None else count
    adam.touched_rows, adam.visible_index, adam.loss = span(touched_rows), span(visible_index), span(loss)
    adam.dropped = span(dropped)
    adam.beta1, adam.beta2, adam.epsilon, adam.seed = beta1**views, BETA2**views, epsilon, columns[0].step
    adam.frame = frame and ctypes.addressof(frame.buffers.struct)
    backend_for(columns[0].values.device).run("adam", adam)
    if frame:
        frame.release_gradients()
