"""Puts off the end of the process by SIGTERM until all of its workers have stopped.

A process has one handler for a signal, and may have several workers, such as one for each agent. So they share a
handler: the first to start sets it, and the last to finish puts the default back and lets the signal take its course.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class _Handler:
    def __init__(self) -> None:
        self.stop_callbacks: list[Callable[[], None]] = []
        self.was_received = False

    def __call__(self, *_: object) -> None:
        self.was_received = True
        for stop in list(self.stop_callbacks):
            stop()


@contextlib.contextmanager
def stopping_on_sigterm(stop: Callable[[], None]) -> Iterator[None]:
    """Have SIGTERM call `stop` during the block. An application's own handler is left alone."""
    is_main_thread = threading.current_thread() is threading.main_thread()  # No other may set a handler.
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _Handler())
    current = signal.getsignal(signal.SIGTERM)
    if not (is_main_thread and isinstance(current, _Handler)):
        yield
        return
    handler: _Handler = current
    handler.stop_callbacks.append(stop)
    try:
        if handler.was_received:
            stop()
        yield
    finally:
        handler.stop_callbacks.remove(stop)
        if not handler.stop_callbacks:
            if signal.getsignal(signal.SIGTERM) is handler:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if handler.was_received:
                signal.raise_signal(signal.SIGTERM)
