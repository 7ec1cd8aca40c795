"""Ctrl-C and SIGTERM, held back until the run is safe."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0  # none so far

    def receive(self, number: int, _frame: object) -> None:
        if self.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number


@contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """A signal is noted, and takes its usual effect when the block ends. A second Ctrl-C does not wait."""
    request = StopRequest()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if request.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if request.signal:
        raise SystemExit(128 + request.signal)
