import gc
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from utils.npy_file import map_npy


@pytest.fixture
def threads_switch_inside_the_parser():
    def let_another_run(*_):
        time.sleep(1e-5)

    usual = gc.get_threshold()
    gc.callbacks.append(let_another_run)
    gc.set_threshold(5, 10**6, 10**6)
    yield
    gc.set_threshold(*usual)
    gc.callbacks.remove(let_another_run)


def test_threads_read_side_by_side(tmp_path, threads_switch_inside_the_parser):
    np.save(tmp_path / "a.npy", np.arange(24).reshape(2, 3, 4))

    def total(depth):  # the parser's fault needs stacks of different depths
        return total(depth - 1) if depth else int(map_npy(tmp_path / "a.npy").sum())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, [turn % 7 for turn in range(300)])) == [276] * 300


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"}", b" "),
        (b"(2, 3)", b"(2, 3 "),
        (b"(2, 3)", b"(2, 9)"),
        (b"(2, 3), }" + b" " * 22, b"(2, 3" + b"0" * 22 + b"), }"),
        (b"'<f8'", b"()   "),
        (b"'<f8'", b"',f8'"),
        (b"'<f8'", b"'|O' "),
        (b"'descr'", b"[]     "),
        (b"NUMPY", b"numpy"),
    ],
)
def test_every_damaged_header_gives_the_same_kind_of_error(tmp_path, old, new):
    np.save(file := tmp_path / "a.npy", np.ones((2, 3)))
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    with pytest.raises(ValueError):
        map_npy(file)
