"""The loop behind every run, whether it is plain, streamed, sync, resumed or driven by Temporal.

The loop asks `next_step` what to do, takes that step, and applies the entry that it returns to the run's state. It
goes on until the run ends or pauses for an approval.

With a ledger, entries are also saved to the run's journal. To keep transactions few, they are saved only at three
points: at the start, before a turn that has a write, and when the loop exits. After a crash, a resume finds the reply
that proposed each write, so it executes that same turn again, and the runtime recognizes the write. Whatever was not
saved consists of model requests and reads, which are safe to repeat, and of results that the ledger can give again.

What a turn had seen is stored in the same transaction as its reply, and what it reported in the same one as its
results. So the ledger and the journal always agree, and a write costs the run no further commit.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Container
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from callwarden.agent._cancelling import closing_entries, record_cancellation
from callwarden.agent._drivers import ApplicationDriver
from callwarden.agent._entries import Entry, make_entry
from callwarden.agent._loading import Loaded, load_journal
from callwarden.agent._requests import refuses_prompt
from callwarden.agent._run import CallEvent, ModelError, ResultEvent, Run, RunStatus
from callwarden.agent._state import RunState, StepName, next_step
from callwarden.agent._steps import Steps
from callwarden.agent._telemetry import run_span
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._journal import Journal, RunCancelled, RunIsHeld
from callwarden.tools._calls import Result
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden.ledger._checkpoint import Checkpoint
    from callwarden.ledger._operation import Operation
    from callwarden.ledger.sql._database import Transaction
    from callwarden.runtime._turn import Turn

Observer: TypeAlias = Callable[[Run[Any], str | None], None]
"""Called when the loop exits, with the run as it then stands and the id of its conversation."""

_ALL_STEPS = get_args(StepName)


async def drive(steps: Steps, start: Entry | None) -> Run[Any]:
    """Take a run as far as it can go. `start` is the entry with its prompt, or None to resume a stored run."""
    runtime = steps.setup.runtime
    with run_span(steps.setup.endpoint.model, steps.run_id) as observe:
        if runtime._ledger is None:
            return await _Loop(steps, Loaded(RunState(run_id=steps.run_id)), None, observe).run(start)
        try:
            return await _take_and_drive(steps, start, observe)
        except RunCancelled:
            return await _end_cancelled(steps, observe)


async def _take_and_drive(steps: Steps, start: Entry | None, observe: Observer, *, wait: bool = True) -> Run[Any]:
    driver = ApplicationDriver(steps.setup.name, steps.caller, steps.run_id, wait=wait, is_detached=steps.is_detached)
    opening = steps.setup.runtime._journal(
        steps.caller, steps.run_id, steps.conversation_id, create=start is not None, first=start, driver=driver
    )
    async with opening as journal:
        return await drive_journal(steps, journal, start, observe)


async def cancel_run(steps: Steps) -> Run[Any]:
    ledger = steps.setup.runtime._required_ledger
    caller = steps.caller
    await ledger.write(lambda tx: record_cancellation(tx, caller, steps.run_id))
    stored = await ledger.read(lambda tx: tx.runs.read(caller.tenant, caller.user, steps.run_id))
    if stored is not None and not stored.entries:  # Its prompt was never stored, so it has no journal to end.
        return await describe_run(steps, RunState(run_id=steps.run_id), "cancelled")
    with run_span(steps.setup.endpoint.model, steps.run_id) as observe:
        return await _end_cancelled(steps, observe)


async def _end_cancelled(steps: Steps, observe: Observer) -> Run[Any]:
    """End the journal of a run that takes no more steps. If another process holds it, only say how it will end."""
    with contextlib.suppress(RunIsHeld):
        return await _take_and_drive(steps, None, observe, wait=False)
    caller = steps.caller
    ledger = steps.setup.runtime._required_ledger
    stored = await ledger.read(lambda tx: tx.runs.read(caller.tenant, caller.user, steps.run_id, earlier=True))
    if stored is None:
        raise LookupError(f"There is no run {steps.run_id!r} for this caller.")
    return await drive_journal(steps, Journal(stored), None, lambda *_: None, only=())


async def describe_run(steps: Steps, state: RunState, status: RunStatus) -> Run[Any]:
    """The `Run` for a state that was read from the ledger."""
    return await _Loop(steps, Loaded(state), None, lambda *_: None).describe(status)


async def drive_journal(
    steps: Steps, journal: Journal, start: Entry | None, observe: Observer, only: Container[StepName] = _ALL_STEPS
) -> Run[Any]:
    """Like `drive`, for a run whose journal is already open.

    The loop exits before the first step that is not in `only`, and the run's status is then "interrupted". Temporal
    uses this to put model requests and tool calls in separate activities.
    """
    steps.conversation_id = journal.conversation_id
    loaded = await load_journal(steps, journal, start)
    if journal.entries:
        start = None  # The journal already begins with it.
    return await _Loop(steps, loaded, journal, observe).run(start, only)


class _Loop:
    """Drives one run, once. `journal` is None when the runtime has no ledger, and then nothing is saved."""

    def __init__(self, steps: Steps, loaded: Loaded, journal: Journal | None, observe: Observer) -> None:
        self._steps = steps
        self._setup = steps.setup
        self._emitter = steps.emitter
        self._state = loaded.state
        self._new_checkpoint = loaded.new_checkpoint
        self._read_covered_history = loaded.read_covered_history
        self._revised_results = loaded.revised
        self._journal = journal
        self._observe = observe
        self._unsaved: list[Entry] = []
        self._unsaved_reports: list[Callable[[Transaction], None]] = []
        self._has_asked_model = False
        self._ended_by_review = False
        self._clock = asyncio.get_running_loop().time
        max_seconds = self._setup.max_seconds
        steps.deadline = None if max_seconds is None else self._clock() + max_seconds

    async def run(self, start: Entry | None, only: Container[StepName] = _ALL_STEPS) -> Run[Any]:
        try:
            if start:
                await self._record(start)
                await self._save()
            if self._journal and self._journal.is_cancelled and not self._state.end:
                for entry in await closing_entries(self._steps, self._state):
                    await self._record(entry)
            await self._take_steps(only)
            run = await self._finish()
        except BaseException as error:
            await self._interrupt(error)
            raise
        self._observe(run, self._steps.conversation_id)
        return run

    # Taking steps

    async def _take_steps(self, only: Container[StepName]) -> None:
        state = self._state
        steps = self._steps
        while True:
            out_of_time = steps.deadline is not None and self._clock() >= steps.deadline
            step = next_step(state, self._setup.limits, out_of_time=out_of_time)
            if step is None or step not in only:
                return
            match step:
                case "ask":
                    await self._ask()
                case "execute":
                    await self._execute()
                    if state.paused_results:
                        return
                case "review":
                    await self._record(self._with_news(await steps.review(state, out_of_time=out_of_time)))
                    self._ended_by_review = state.end is not None
                case "stop":
                    await self._record(await steps.stop(state, out_of_time=out_of_time))

    async def _ask(self) -> None:
        try:
            await self._record(await self._steps.ask(self._state))
        except ModelError as error:
            if refuses_prompt(self._state, error) and not self._state.prompt_was_refused:
                await self._record(make_entry("refusal"))
            raise
        self._has_asked_model = True

    async def _execute(self) -> None:
        """Take the "execute" step, with the saving and the stream events that surround it."""
        state = self._state
        turn = self._steps.turn(state)
        results_at_pause = state.paused_results
        if self._emitter and not results_at_pause:  # A paused turn's calls were announced before it paused.
            for call in turn.calls:
                self._emitter.emit(CallEvent(call=call))

        try:
            if self._unsaved and self._has_write(turn):
                await self._save(turn=turn)
            entry = await self._steps.execute(state, turn)
        except asyncio.CancelledError:
            if turn.results:
                # This gives the caller a history in which every call has a result. It is not saved, because a resume
                # must execute the turn again.
                state.close_turn(turn.results)
            raise

        if results_at_pause and _is_unchanged(results_at_pause, entry):
            return  # Nobody has decided yet. An application may poll with `resume`, which must not grow the journal.
        await self._record(entry)
        log = turn.take_log()
        if log is not None:
            self._unsaved_reports.append(log.report_in)
        if self._emitter and turn.calls:
            for result in state.results[-len(turn.calls) :]:
                receipts = await self._steps.receipts.of_results(state, [result])
                self._emitter.emit(ResultEvent(result=result, receipt=receipts[0] if receipts else None))
        if not results_at_pause:
            self._emit_text(entry.get("text"))

    def _with_news(self, entry: Entry) -> Entry:
        """If this entry completes the run, add the successes of earlier runs that the model has now been told of."""
        news = sorted(self._state.news - self._state.seen_operations - self._state.forgotten_operations())
        if not (news and self._has_asked_model and entry.get("status") == "completed"):
            return entry
        log = self._setup.runtime._log_of(self._steps.turn(self._state))
        self._unsaved_reports.append(partial(log.report_news_in, news))
        return entry | {"news": news}

    def _has_write(self, turn: Turn) -> bool:
        registry = self._setup.runtime._registry
        tools = (registry.get(call.name) for call in turn.calls)
        return any(tool and isinstance(tool.effect, Write) for tool in tools)

    def _emit_text(self, replacement: str | None) -> None:
        """Once the last reply has been checked, stream what was held back of its text, or else its replacement."""
        if not self._emitter:
            return
        if replacement is None:
            self._emitter.finish_reply(self._state.last_reply.full_text)
        else:
            self._emitter.send_replacement(replacement)

    # The journal

    async def _record(self, entry: Entry) -> None:
        """Apply an entry to the state, and keep it for the next save."""
        if entry["type"] == "end":
            entry = await self._steps.with_text_to_show(self._state, entry)
            if self._revised_results:
                entry = entry | {"revised": self._revised_results}
        self._state.apply(entry)
        if self._journal:
            self._unsaved.append(entry)

    async def _save(self, status: str | None = None, *, last: bool = False, turn: Turn | None = None) -> None:
        """Append the unsaved entries to the journal. The `last` save also stores the status and gives up the run.

        `turn` is the open turn, if it is about to be executed.
        """
        journal = self._journal
        if not journal or not (self._unsaved or last):
            return
        entries = self._unsaved
        also = self._unsaved_reports
        self._unsaved = []
        self._unsaved_reports = []
        if entries and entries[-1]["type"] == "reply":
            turn = turn or self._steps.turn(self._state)
            if self._has_write(turn):
                also.append(self._setup.runtime._log_of(turn).arrive_and_record_in)
        if self._new_checkpoint is not None:
            also.append(partial(self._store_checkpoint, self._new_checkpoint))
            self._new_checkpoint = None
        if last:
            self._journal = None  # Nothing may be saved after this, even if this save fails.
        await journal.append(*entries, status=status, last=last, also=also)

    def _store_checkpoint(self, checkpoint: Checkpoint, tx: Transaction) -> None:
        caller = self._steps.caller
        tx.runs.store_checkpoint(caller.tenant, caller.user, self._steps.conversation_id, checkpoint)

    # Leaving the loop

    async def _finish(self) -> Run[Any]:
        """Save and return a run that has ended, has paused, or has reached a step that it may not take."""
        end = self._state.end
        status: RunStatus = "interrupted"
        if end:
            status = end["status"]
        elif self._state.paused_results:
            status = "awaiting_approval"

        had_ended_before = end and not self._unsaved
        if not had_ended_before:
            await self._save(status, last=True)
        run = await self.describe(status)

        if self._emitter:
            if end and (self._ended_by_review or "text" in end):
                self._emit_text(end.get("text"))
            if end and "fallback" in end:
                self._emit_text(end["fallback"])
            if not self._emitter.has_sent_text:
                self._emit_text(run.text)  # A resumed run may have taken no step, and its reader still needs the text.
        return run

    async def describe(self, status: RunStatus) -> Run[Any]:
        pending = [] if self._state.end else await self._pending_operations()
        run = self._build_run(status, pending)
        run.receipts.extend(await self._steps.receipts.of_results(self._state, run.results))
        return run

    async def _interrupt(self, error: BaseException) -> None:
        """Attach to the error what the run has done so far, and try to save that."""
        if isinstance(error, RunCancelled):
            return  # The run is about to be ended, from what was stored before the cancellation.
        run = self._build_run("interrupted", [])
        if isinstance(error, ModelError | LedgerError | asyncio.CancelledError):
            vars(error)["run"] = run
        self._observe(run, self._steps.conversation_id)
        # There is no use in saving to a ledger that has just failed, and a coroutine that is being closed cannot wait.
        if not isinstance(error, LedgerError | GeneratorExit):
            # If this save fails, a resume repeats the lost steps. The original error is the one worth raising.
            with contextlib.suppress(LedgerError):
                await self._save("interrupted", last=True)
        if isinstance(error, ModelError | LedgerError | asyncio.CancelledError):
            # These come last, since a second cancellation must not cost the run its save.
            reads_ledger = isinstance(error, ModelError)
            run.receipts.extend(
                await self._steps.receipts.of_results(self._state, run.results, reads_ledger=reads_ledger)
            )

    async def _pending_operations(self) -> list[Operation]:
        """The paused turn's operations that still wait for a decision."""
        waiting = [result for result in self._state.paused_results or [] if result.status == "awaiting_approval"]
        # Two equal calls share one operation.
        operation_ids = dict.fromkeys(result.operation_id for result in waiting if result.operation_id)
        runtime = self._setup.runtime
        tenant = self._steps.caller.tenant
        operations = [await runtime.operation(operation_id, tenant=tenant) for operation_id in operation_ids]
        return [operation for operation in operations if operation.state == "awaiting_approval"]

    def _build_run(self, status: RunStatus, pending: list[Operation]) -> Run[Any]:
        state = self._state
        is_at_rest = state.end is not None or status == "awaiting_approval"
        text = state.text if is_at_rest and status != "interrupted" else ""  # Any other text has not been checked.

        output = None
        if self._setup.shape and status == "completed":
            with contextlib.suppress(ToolError):  # A stored run may have been completed with an older output type.
                output = self._setup.shape.validate(text)

        # The state also counts the unsettled results of earlier runs, but a `Run` lists only its own.
        results = state.results
        own_ids = {id(result) for result in results}
        unsettled = [result for result in state.unsettled() if id(result) in own_ids]

        run = Run(
            id=self._steps.run_id,
            status=status,
            caller=self._steps.caller,
            conversation_id=self._steps.conversation_id,
            text=text,
            output=output,
            reason=state.end.get("reason") if state.end else None,
            revision=state.revision if text else None,
            results=results,
            pending=pending,
            unsettled=unsettled,
            usage=state.usage,
            history=state.history_with_paused_turn(),
            left_out=state.transcript.omissions(),
        )
        if self._read_covered_history is not None:
            run._defer_start_of_history(self._read_covered_history)
        return run


def _is_unchanged(results: list[Result], entry: Entry) -> bool:
    """Whether a `results` entry has the same statuses and codes as these results."""
    before = [(result.status, result.code) for result in results]
    after = [(stored["status"], stored.get("code")) for stored in entry["results"]]
    return before == after
