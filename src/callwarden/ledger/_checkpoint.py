"""A checkpoint is the saved state of a long conversation, so that a new run need not read all the earlier journals.

The ledger only stores it. `agent/_checkpoints.py` makes it, and decides whether it can still be used.
"""

from typing import Any, NamedTuple


class Checkpoint(NamedTuple):
    """Stands for the runs of a conversation from the first up to and including `run_id`."""

    run_id: str
    open_runs: dict[str, str]
    """The covered runs whose results may still change. Each is read anyway, and compared with its digest here."""
    state: dict[str, Any]
