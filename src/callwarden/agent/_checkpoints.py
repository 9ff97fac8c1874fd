"""Lets a long conversation be loaded without reading the runs that its requests leave out.

All that later runs need of those is small: their writes, and what `RunState` carries from one run to the next. A
checkpoint holds that. It is only a cache, made from the journals, and loading gives the same state without it.

A run that it covers may still be *open*: unfinished, or with a write that is unknown or has ended later than its call.
Such a run is read and brought up to date on every load all the same, and the checkpoint is used only if that run has
not changed.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from callwarden.agent._entries import Entry, read_results
from callwarden.agent._state import RunState
from callwarden.agent._transcript import Window
from callwarden.ledger._checkpoint import Checkpoint


class EarlierRun(NamedTuple):
    """An earlier run of a conversation, with its results as they stand now."""

    run_id: str
    entries: list[Entry]
    is_open: bool = False
    closing_results: list[dict[str, Any]] | None = None
    """If it paused or crashed in a turn, the results of that turn, in their stored form."""
    news: Sequence[str] = ()
    failed_later: Sequence[str | None] = ()
    """This and `news` are what the run adds to the fields of `RunState` that have these names."""

    def replay(self, previous: RunState | None) -> RunState:
        """Its state, which has no open turn."""
        state = RunState(self.entries, after=previous, run_id=self.run_id)
        if self.closing_results is not None:
            state.close_turn(read_results({"results": self.closing_results}, state.last_reply.calls))
        state.news.update(self.news)
        state.failed_later.update(self.failed_later)
        return state

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self).encode()).hexdigest()


def latest_window(journals: Sequence[list[Entry]]) -> Window:
    """The window that these journals, oldest first, leave in force."""
    for entries in reversed(journals):
        for entry in reversed(entries):
            if "window" in entry:
                return Window.from_json(entry["window"])
    return Window()


def is_current(checkpoint: Checkpoint, covered: Sequence[EarlierRun]) -> bool:
    """Whether the open runs that it covers still stand as they did when it was made."""
    return checkpoint.open_runs == {run.run_id: run.digest() for run in covered}


def make_checkpoint(state: RunState, covered: Sequence[EarlierRun], window: Window) -> Checkpoint:
    """A checkpoint of the conversation up to the end of this state's run. `covered` includes every open run so far."""
    open_runs = {run.run_id: run.digest() for run in covered if run.is_open}
    return Checkpoint(run_id=state.run_id, open_runs=open_runs, state=state.to_checkpoint(window))
