"""Lists of bare calls that one process executes at the same time, for one run, count as one turn.

An application may split a reply and execute its calls concurrently. They then arrive with no reply and no history to
show that they were written together, and each would be refused for not having seen the others.
"""

import contextlib
import os
import secrets
import threading
from collections import Counter
from collections.abc import Hashable, Iterator

_lock = threading.Lock()
_ids: dict[Hashable, str] = {}
_executions: Counter[Hashable] = Counter()


@contextlib.contextmanager
def shared_turn_id(run: Hashable) -> Iterator[str]:
    """Gives an id that all executions for this run share, for as long as they overlap."""
    with _lock:
        if not _executions[run]:
            _ids[run] = secrets.token_hex(16)
        _executions[run] += 1
        turn_id = _ids[run]
    try:
        yield turn_id
    finally:
        with _lock:
            _executions[run] -= 1
            if _executions[run] <= 0:
                del _executions[run]
                _ids.pop(run, None)


def _reset_after_fork() -> None:
    """The executions that were under way go on in the parent alone."""
    global _lock
    _lock = threading.Lock()
    _ids.clear()
    _executions.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
