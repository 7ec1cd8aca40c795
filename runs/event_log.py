"""A run's curves and pictures for TensorBoard.

PyTorch's SummaryWriter meets a full disk in a thread of its own, which dies with a traceback and can leave a flush
waiting for ever. Here the next call raises the error. TensorBoard's own checksum is a loop in Python, which would keep
the interpreter from the training steps for a second after each set of pictures.
"""

import struct
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import google_crc32c
import numpy as np


class EventLog:
    def __init__(self, folder: Path, first_step: int) -> None:
        """TensorBoard hides what an earlier try logged from `first_step` on."""
        from tensorboard.compat.proto import event_pb2

        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._records = (folder / f"events.out.tfevents.{seconds}.{nanoseconds:09}").open("xb")
        self._event = event_pb2.Event
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="events")
        self._pending: deque[Future[None]] = deque()
        self._add(0, lambda: {"file_version": "brain.Event:2"})
        self._add(first_step, lambda: {"session_log": {"status": event_pb2.SessionLog.START}})

    def add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        self._add(step, lambda: {"summary": {"value": values}})

    def add_pictures(self, step: int, pictures: Mapping[str, np.ndarray]) -> None:
        """uint8 [H, W, 3], by tag."""

        def encoded() -> dict[str, Any]:
            values = [{"tag": tag, "image": _image(picture)} for tag, picture in pictures.items()]
            return {"summary": {"value": values}}

        self._add(step, encoded)

    def flush(self) -> None:
        while self._pending:
            self._pending.popleft().result()

    def close(self) -> None:
        self._writer.shutdown()
        self._records.close()
        self.flush()

    def _add(self, step: int, content: Callable[[], dict[str, Any]]) -> None:
        def write() -> None:
            event = self._event(wall_time=time.time(), step=step, **content()).SerializeToString()
            self._records.write(_with_checksum(struct.pack("<Q", len(event))) + _with_checksum(event))
            self._records.flush()

        while self._pending and self._pending[0].done():
            self._pending.popleft().result()
        self._pending.append(self._writer.submit(write))


def _image(picture: np.ndarray) -> dict[str, Any]:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()
    return {"height": picture.shape[0], "width": picture.shape[1], "colorspace": 3, "encoded_image_string": jpeg}


def _with_checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as the TFRecord format asks."""
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)
