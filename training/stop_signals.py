"""Ctrl-C and SIGTERM, held back until the run is safe."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

ECHO_SECONDS = 0.5  # a wrapper such as timeout passes one signal on twice


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0  # none so far
        self._received_at = 0.0

    def receive(self, number: int, _frame: object) -> None:
        if not self.signal:
            self.signal, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_at >= ECHO_SECONDS:
            raise KeyboardInterrupt

    def exception(self) -> BaseException:
        """What ends the program as the signal would have."""
        return KeyboardInterrupt() if self.signal == signal.SIGINT else SystemExit(128 + self.signal)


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
    if request.signal:
        raise request.exception()
