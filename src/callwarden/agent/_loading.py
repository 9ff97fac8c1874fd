"""Rebuilds a run's state from the stored journals of the run and of the earlier runs in its conversation.

A journal says what was known when it was written, and the ledger may know more by now. So the stored results are
brought up to date as they are loaded. No tool runs here, and the stored journals do not change.

- In an earlier run, a write that was unknown or awaiting approval may have ended since. The model must be told, or
  it could propose the same refund again.
- In the run that is being resumed, the caller may have lost the right to see a write's data.
"""

from dataclasses import replace

from callwarden.agent._entries import Entry, read_results, stored_results
from callwarden.agent._state import RunState, next_step
from callwarden.agent._steps import Steps
from callwarden.runtime.writes._results import WITHHELD
from callwarden.tools._calls import Result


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
        ValueError: The stored run has another prompt, or the conversation used another API.
    """
    if not entries and not start:
        raise LookupError(f"Run {steps.run_id!r} stopped before its prompt was stored; give it to run() again.")
    if entries and start and entries[0]["prompt"] != start["prompt"]:
        raise ValueError(f"Run {steps.run_id!r} exists, with another prompt; give each user message a new run_id.")
    _check_same_api(steps.setup.endpoint.translator.api, [*earlier_runs, (steps.run_id, entries)])

    previous = None
    for run_id, earlier_entries in earlier_runs:
        previous = await _load_earlier_run(replace(steps, run_id=run_id), earlier_entries, previous)

    if not entries or entries[-1]["type"] == "end":
        return RunState(entries, after=previous)  # A finished run is returned as it ended.
    state = RunState(after=previous)
    for entry in entries:
        state.apply(await _without_forbidden_data(steps, state, entry))
    return state


def _check_same_api(api: str, runs: list[tuple[str, list[Entry]]]) -> None:
    """A history is stored in the format of its API, and cannot be sent to another."""
    for run_id, entries in runs:
        if entries and entries[0]["api"] != api:
            raise ValueError(
                f'Run {run_id!r} used api="{entries[0]["api"]}", and its history does not fit api="{api}"; '
                "go on with the same api, or start another conversation."
            )


async def _without_forbidden_data(steps: Steps, state: RunState, entry: Entry) -> Entry:
    """The entry, without the data of any successful write that the caller is no longer authorized to see."""
    if not any(result.get("write") and result["status"] == "succeeded" for result in entry.get("results", ())):
        return entry
    stored = read_results(entry, state.last_reply.calls)
    current = await _results_from_ledger(steps, state)
    results = [new if new.output == WITHHELD else old for old, new in zip(stored, current, strict=True)]
    return entry | {"results": stored_results(results)}


async def _load_earlier_run(steps: Steps, entries: list[Entry], previous: RunState | None) -> RunState:
    """The state of an earlier run of the conversation, with up-to-date results and no open turn."""
    state = RunState(after=previous)
    for entry in entries:
        statuses = {result["status"] for result in entry.get("results", ())}
        # A paused turn is skipped here. Either a later entry supersedes it, or it is closed below.
        if "unknown" in statuses and "awaiting_approval" not in statuses:
            results = await _up_to_date_results(steps, state, read_results(entry, state.last_reply.calls))
            entry = entry | {"results": stored_results(results)}
        state.apply(entry)
    if next_step(state, steps.setup.limits) == "execute":
        # The run paused or crashed in a turn. Its calls need results before the history can be sent again.
        state.close_turn(await _up_to_date_results(steps, state, state.paused_results))
    return state


async def _up_to_date_results(steps: Steps, state: RunState, stored: list[Result] | None) -> list[Result]:
    """The open turn's results: the stored one where that was final, and otherwise what the ledger says now.

    Also notes each operation that has ended in the meantime, in `state.failed_later` or in `state.news`.
    """
    current = await _results_from_ledger(steps, state)
    results = []
    for old, new in zip(stored or current, current, strict=True):
        was_final = old.status not in ("awaiting_approval", "unknown")
        # A write that waits behind another has no operation yet, so the ledger would report it as cancelled. It is
        # not cancelled: resuming its run will still execute it.
        if stored and (was_final or new.operation_id is None):
            results.append(old)
            continue
        if new.status == "failed" and not was_final:
            state.failed_later.add(new.operation_id)
        state.news.update(new._shows)
        results.append(replace(new, _shows=()))
    return results


async def _results_from_ledger(steps: Steps, state: RunState) -> list[Result]:
    """What the ledger says now about each call of the open turn. Nothing is executed."""
    turn = replace(steps.turn(state), recall_only=True)
    return await steps.setup.runtime._execute(turn) if turn.calls else []
