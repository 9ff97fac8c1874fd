"""What the ledger knows of a conversation's checkpoint. `agent/_checkpoints.py` makes it, and says what it is for."""

from typing import Any, NamedTuple


class Checkpoint(NamedTuple):
    """Stands for the runs of a conversation from the first up to and including `run_id`."""

    run_id: str
    open_runs: dict[str, str]
    """Those of them that may still change, and so are read in spite of it: the id of each, and a digest."""
    state: dict[str, Any]
