"""Lists of bare calls that one process executes at the same time, for one run, count as one turn.

An application may split a reply and execute its calls concurrently. They then arrive with no reply and no history to
show that they were written together, and each would be refused for not having seen the others.
"""

import contextlib
import os
import secrets
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass


@dataclass(slots=True)
class _SharedTurn:
    id: str
    executions: int = 0


_lock = threading.Lock()
_turns: dict[Hashable, _SharedTurn] = {}


@contextlib.contextmanager
def shared_turn_id(run: Hashable) -> Iterator[str]:
    """Gives an id that all executions for this run share, for as long as they overlap."""
    with _lock:
        turn = _turns.get(run)
        if turn is None:
            turn = _SharedTurn(secrets.token_hex(16))
            _turns[run] = turn
        turn.executions += 1
    try:
        yield turn.id
    finally:
        with _lock:
            turn.executions -= 1
            if not turn.executions:
                _turns.pop(run, None)


def _reset_after_fork() -> None:
    """The executions that were under way go on in the parent alone."""
    global _lock
    _lock = threading.Lock()
    _turns.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
