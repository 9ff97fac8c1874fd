"""Rebuilds a run's state from the stored journals of the run and of the earlier runs in its conversation.

A journal says what was known when it was written, and the ledger may know more by now. So the stored results are
brought up to date as they are loaded. No tool runs here, and the stored journals do not change.

- A write that was unknown, accepted or awaiting approval may have ended since, and a success may have been taken back.
  The model must be told, or it could propose the same refund again, or promise one that has failed.
- In the run that is being resumed, the caller may have lost the right to see a write's data.

A long conversation is not read from its start. A *checkpoint* holds its state up to some run, and *covers* the runs up
to that one. Only those of them that are *open*, because a result may still change, are read again. The checkpoint is
used if they have not changed, and if the *window*, the part of the history that is sent to the model, starts after it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from callwarden.agent._checkpoints import EarlierRun, is_current, latest_window, make_checkpoint
from callwarden.agent._entries import Entry, as_it_ended, read_results, stored_results
from callwarden.agent._state import RunState, next_step
from callwarden.agent._steps import Steps
from callwarden.ledger._checkpoint import Checkpoint
from callwarden.ledger._errors import LedgerError
from callwarden.runtime.writes._results import WITHHELD
from callwarden.tools._calls import Result
from callwarden.wire._apis import translator_for
from callwarden.wire._translation import translate
from callwarden.wire._types import Item

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.runtime._journal import Journal


class Loaded(NamedTuple):
    """A run's state, and what else was learnt while loading it."""

    state: RunState
    new_checkpoint: Checkpoint | None = None
    """A later checkpoint for the caller to store, so that the next run has less to read."""
    read_covered_history: Callable[[], list[Item]] | None = None
    """If a checkpoint was used, reads the items that come before `state.history`. It blocks while it does."""
    revised: dict[str, Any] | None = None
    """The run's own results that differ from the stored ones, by their entry's position. The `end` entry keeps them."""


async def load(
    steps: Steps, earlier_runs: list[tuple[str, list[Entry]]], entries: list[Entry], start: Entry | None = None
) -> RunState:
    """The state of the run that `steps` belongs to.

    Args:
        earlier_runs: The id and the journal of each earlier run of the conversation, oldest first.
        entries: The run's own journal, which is empty if the run is new.
        start: The entry with the caller's prompt, or None for a resume. It is checked, but not applied.

    Raises:
        LookupError: There is neither a journal nor a prompt.
        ValueError: The stored run has another prompt.
    """
    loaded = await _load(steps, earlier_runs, entries, start, None, frozenset())
    return loaded.state


async def load_journal(steps: Steps, journal: Journal, start: Entry | None) -> Loaded:
    """Like `load`, for a journal whose earlier runs may begin at a checkpoint."""
    return await _load(steps, journal.earlier, journal.entries, start, journal.checkpoint, journal.changed_runs)


async def _load(
    steps: Steps,
    earlier_runs: list[tuple[str, list[Entry]]],
    entries: list[Entry],
    start: Entry | None,
    checkpoint: Checkpoint | None,
    changed_runs: frozenset[str],
) -> Loaded:
    """`changed_runs` has the ids of the runs with a write that ended after its call had returned."""
    if not entries and not start:
        raise LookupError(f"Run {steps.run_id!r} stopped before its prompt was stored; give it to run() again.")
    if entries and start and not _is_same_prompt(entries[0], start):
        raise ValueError(f"Run {steps.run_id!r} exists, with another prompt; give each user message a new run_id.")
    has_changed = steps.run_id in changed_runs
    if not earlier_runs and checkpoint is None:
        return await _load_own(steps, entries, None, has_changed=has_changed)

    runs = [
        await _up_to_date(steps, run_id, its_entries, has_changed=run_id in changed_runs)
        for run_id, its_entries in earlier_runs
    ]
    covered = [run for run in runs if checkpoint and run.run_id in checkpoint.open_runs]
    uncovered = runs[len(covered) :]
    window = latest_window([*(run.entries for run in uncovered), entries])
    run_ids = [*(run.run_id for run in uncovered), steps.run_id]
    # How many uncovered runs lie wholly before the window. None if the window does not start in any of these runs.
    runs_before_window = None
    if window.start and window.start.run_id in run_ids:
        runs_before_window = run_ids.index(window.start.run_id)

    previous = None
    read_covered_history = None
    if checkpoint is not None:
        if runs_before_window is None or not is_current(checkpoint, covered):
            # The checkpoint cannot be used, so start again with the whole conversation.
            all_runs = await steps.setup.runtime._required_ledger.read(partial(_read_earlier_runs, steps))
            return await _load(steps, all_runs, entries, start, None, changed_runs)
        previous = RunState.from_checkpoint(checkpoint.state)
        read_covered_history = partial(_read_covered_history, steps, checkpoint.run_id, covered)

    new_checkpoint = None
    for count, run in enumerate(uncovered, start=1):
        previous = run.replay(previous)
        if count == runs_before_window:
            new_checkpoint = make_checkpoint(previous, covered + uncovered[:count], window)
    loaded = await _load_own(steps, entries, previous, has_changed=has_changed)
    return loaded._replace(new_checkpoint=new_checkpoint, read_covered_history=read_covered_history)


async def _load_own(steps: Steps, entries: list[Entry], previous: RunState | None, *, has_changed: bool) -> Loaded:
    """Apply the run's own journal to `previous`, the state that the earlier runs left."""
    if not entries or entries[-1]["type"] == "end":
        return Loaded(RunState(as_it_ended(entries), after=previous, run_id=steps.run_id))
    state = RunState(after=previous, run_id=steps.run_id)
    revised = {}
    for position, stored in enumerate(entries):
        entry = stored
        if has_changed:
            # A reply's id lets a request refer to the server's copy of the history, which has the old results.
            without_reply_id = {key: stored[key] for key in stored if key != "id"}
            entry = await _with_late_changes(steps, state, without_reply_id)
            if entry.get("results") != stored.get("results"):
                revised[str(position)] = entry["results"]
        state.apply(await _without_forbidden_data(steps, state, entry))
    return Loaded(state, revised=revised)


def _read_earlier_runs(steps: Steps, tx: Transaction) -> list[tuple[str, list[Entry]]]:
    return tx.runs.all_earlier(steps.caller.tenant, steps.caller.user, steps.run_id)


def _read_covered_history(steps: Steps, last_run_id: str, open_runs: list[EarlierRun]) -> list[Item]:
    """The history that the checkpoint covers, which ends with the run `last_run_id`.

    The open runs are taken as they were when the state was loaded. The others cannot have changed, and are read now.
    """
    stored = steps.setup.runtime._required_ledger.submit(partial(_read_earlier_runs, steps), write=False).result()
    open_by_id = {run.run_id: run for run in open_runs}
    state = None
    for run_id, entries in stored:
        state = open_by_id.get(run_id, EarlierRun(run_id, entries)).replay(state)
        if run_id == last_run_id:
            return state.transcript.items_for(steps.setup.endpoint.translator)
    raise LedgerError("The start of this conversation is no longer in the ledger, so run.history cannot be read.")


def _is_same_prompt(stored: Entry, start: Entry) -> bool:
    """Whether two `start` entries have one prompt. A request may be repeated through an agent of another API."""
    source = translator_for(stored["api"])
    target = translator_for(start["api"])
    return bool(translate(stored["prompt"], source, target, seed=None) == start["prompt"])


async def _without_forbidden_data(steps: Steps, state: RunState, entry: Entry) -> Entry:
    """The entry, without the data of any successful write that the caller is no longer authorized to see."""
    if not any(result.get("write") and result["status"] == "succeeded" for result in entry.get("results", ())):
        return entry
    stored = read_results(entry, state.last_reply.calls)
    current = await results_from_ledger(steps, state)
    results = [new if new.output == WITHHELD else old for old, new in zip(stored, current, strict=True)]
    return entry | {"results": stored_results(results)}


async def _up_to_date(steps: Steps, run_id: str, entries: list[Entry], *, has_changed: bool) -> EarlierRun:
    """An earlier run of the conversation, with the results that the ledger gives now for those that were not final."""
    has_unknown = any("unknown" in _statuses(entry) for entry in entries if entry["type"] == "results")
    if entries[-1]["type"] == "end" and not (has_unknown or has_changed):
        return EarlierRun(run_id, entries)

    steps = replace(steps, run_id=run_id)
    state = RunState(run_id=run_id)
    updated = []
    for entry in entries:
        if has_changed or "unknown" in _statuses(entry):
            entry = await _with_late_changes(steps, state, entry)
        state.apply(entry)
        updated.append(entry)
    closing_results = None
    if next_step(state, steps.setup.limits) == "execute":
        # The run paused or crashed in a turn. Its calls need results before the history can be sent again.
        closing_results = stored_results(await _up_to_date_results(steps, state, state.paused_results))
    return EarlierRun(
        run_id,
        updated,
        is_open=True,
        closing_results=closing_results,
        news=sorted(state.news),
        failed_later=sorted(state.failed_later, key=str),
    )


async def _with_late_changes(steps: Steps, state: RunState, entry: Entry) -> Entry:
    """The entry that comes next in this state's journal, with what the ledger says now about its writes."""
    has_write = any(result.get("write") for result in entry.get("results", ()))
    # A paused turn is left as it is. A later entry supersedes it, or it is still open.
    if not has_write or "awaiting_approval" in _statuses(entry):
        return entry
    results = await _up_to_date_results(steps, state, read_results(entry, state.last_reply.calls))
    return entry | {"results": stored_results(results)}


def _statuses(entry: Entry) -> set[str]:
    return {result["status"] for result in entry.get("results", ())}


async def _up_to_date_results(steps: Steps, state: RunState, stored: list[Result] | None) -> list[Result]:
    """The open turn's results: the stored one where that still holds, and otherwise what the ledger says now.

    Also notes each operation that has ended in the meantime, in `state.failed_later` or in `state.news`.
    """
    current = await results_from_ledger(steps, state)
    results = []
    for old, new in zip(stored or current, current, strict=True):
        was_final = old.status not in ("awaiting_approval", "unknown")
        still_holds = was_final and not _service_changed_outcome(old, new)
        # A write that waits behind another has no operation yet, so the ledger would report it as cancelled. It is
        # not cancelled: resuming its run will still execute it.
        if stored and (still_holds or new.operation_id is None):
            results.append(old)
            continue
        if new.status == "failed" and not still_holds:
            state.failed_later.add(new.operation_id)
        # `_shows` has the ids of the successes that a result tells the model of.
        already_shown = old._shows if stored else ()
        state.news.update(each for each in new._shows if each not in already_shown)
        results.append(replace(new, _shows=already_shown if new._shows else ()))
    return results


def _service_changed_outcome(old: Result, new: Result) -> bool:
    """Whether the service has accepted, finished, refused or taken back the operation since `old` was stored."""
    is_same_operation = new.operation_id is not None and new.operation_id == old.operation_id
    return is_same_operation and new.status != old.status and new.status in ("succeeded", "accepted", "failed")


async def results_from_ledger(steps: Steps, state: RunState) -> list[Result]:
    """What the ledger says now about each call of the open turn. Nothing is executed."""
    turn = replace(steps.turn(state), recall_only=True)
    return await steps.setup.runtime._execute(turn) if turn.calls else []
