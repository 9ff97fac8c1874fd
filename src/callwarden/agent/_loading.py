"""A stored run's state, after the earlier runs of its conversation as the ledger knows them now."""

from dataclasses import replace

from callwarden.agent._entries import Entry, read_results, stored_results
from callwarden.agent._state import State, next_step
from callwarden.agent._steps import Steps
from callwarden.runtime._answers import WITHHELD
from callwarden.tools._calls import Result


async def load(
    steps: Steps, earlier: list[tuple[str, list[Entry]]], entries: list[Entry], start: Entry | None = None
) -> State:
    """`start` is what the caller asks for, when that is a run and not a resume. It must agree with what is stored."""
    if not (entries or start):
        raise LookupError(f"Run {steps.run_id!r} stopped before its prompt was stored; give it to run() again.")
    if entries and start and entries[0]["prompt"] != start["prompt"]:
        raise ValueError(f"Run {steps.run_id!r} exists, with another prompt; give each user message a new run_id.")
    api, previous = steps.setup.endpoint.api, None
    for run_id, stored in [*earlier, (steps.run_id, entries)]:
        if stored and stored[0]["api"] != api:
            raise ValueError(
                f'Run {run_id!r} used api="{stored[0]["api"]}", and its history does not fit api="{api}"; '
                "go on with the same api, or start another conversation."
            )
    for run_id, stored in earlier:
        previous = await _earlier_run(replace(steps, run_id=run_id), stored, previous)
    if not entries or entries[-1]["type"] == "end":
        return State(entries, after=previous)
    state = State(after=previous)
    for entry in entries:
        state.apply(await _authorized(steps, state, entry))
    return state


async def _authorized(steps: Steps, state: State, entry: Entry) -> Entry:
    """A resumed run's results, without the data of the writes that its caller may no longer see."""
    if not any(result.get("write") and result["status"] == "succeeded" for result in entry.get("results", ())):
        return entry
    pairs = zip(read_results(entry, state.last.calls), await _from_ledger(steps, state), strict=True)
    return entry | {"results": stored_results(now if now.output == WITHHELD else then for then, now in pairs)}


async def _earlier_run(steps: Steps, entries: list[Entry], previous: State | None) -> State:
    """The conversation has gone on without this run's last word on some calls. No refund may be forgotten."""
    state = State(after=previous)
    for entry in entries:
        statuses = {result["status"] for result in entry.get("results", ())}
        if "unknown" in statuses and "awaiting_approval" not in statuses:
            results = await _recall(steps, state, read_results(entry, state.last.calls))
            entry = entry | {"results": stored_results(results)}
        state.apply(entry)
    if next_step(state, steps.setup.limits) == "execute":
        state.close_turn(await _recall(steps, state, state.waiting))
    return state


async def _recall(steps: Steps, state: State, known: list[Result] | None) -> list[Result]:
    """The open turn's results, with the ledger's word on each that was not final. Nothing runs."""
    recalled = await _from_ledger(steps, state)
    results = []
    for then, now in zip(known or recalled, recalled, strict=True):
        # A write that waits behind another has no operation yet. It is not cancelled: a resume will still run it.
        is_open = then.status in ("awaiting_approval", "unknown") and now.operation_id is not None
        if is_open and now.status == "failed":
            state.fell_through.add(now.operation_id)
        results.append(now if is_open else then)
    return results


async def _from_ledger(steps: Steps, state: State) -> list[Result]:
    turn = replace(steps.turn(state), recall_only=True)
    return await steps.setup.runtime._execute(turn) if turn.calls else []
