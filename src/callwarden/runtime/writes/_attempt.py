"""One attempt at a write whose intent is committed: run the handler, and commit what is known of its end.

The handler's own word decides. If it returns, the write has succeeded, unless it returns `Accepted` or `Rejected`. If
it raises `ToolError`, this attempt did nothing. Any other ending, such as a timeout, a cancellation or another
exception, means that it may have happened. A returned value that reports a failure counts as the exception that it
stands for.

The attempt holds a lease, which is renewed while the handler lives. That is how other workers tell a slow handler from
a dead one. A handler on a thread cannot be stopped, so it may outlive its call. It then keeps its lease, and its end is
recorded when it comes.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from callwarden.ledger import _record
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._future import Future
from callwarden.ledger._record import AttemptEnd, OperationRecord
from callwarden.ledger._states import SUCCESSES
from callwarden.ledger._threads import wait_even_if_cancelled, wait_until_done
from callwarden.runtime._events import loggable_arguments
from callwarden.runtime._job import Job, JobResult
from callwarden.runtime._services import Services, error_of
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._lease import AttemptLease
from callwarden.runtime.writes._results import CANCELLED, UNKNOWN
from callwarden.runtime.writes._service_answer import room_for_output, service_answer
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.tools import _envelope
from callwarden.tools._errors import ToolError, UnclearFailure
from callwarden.tools._hide import hide_in_error

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

GRACE = 0.25  # Seconds for a cancelled task to unwind, so that its end is recorded together with its timeout.
_CLOCK_STEP = 0.001  # Seconds by which a timer may fire early, and by which SQLite's clock may lag.

_Change: TypeAlias = tuple[OperationRecord, OperationRecord]
"""An operation before and after a transaction."""


class RunningAttempt:
    """Holds a handler slot and a lease from its creation. Exactly one of `run` and `abandon` gives them back."""

    def __init__(self, services: Services, call: ActiveCall, record: OperationRecord, *, claimed_at: float) -> None:
        """`claimed_at` is when the intent was sent to the ledger, by the event loop's clock."""
        assert services.ledger is not None and call.tool is not None
        self._services, self._ledger, self._call, self._tool = services, services.ledger, call, call.tool
        self._record, self._number = record, len(record.attempts)
        self._lease_key = (record.id, self._number)
        self._clock = asyncio.get_running_loop().time
        self._created_at = self._clock()
        self._lease = AttemptLease(record, self._ledger.lease, self._clock, asked_at=claimed_at)
        self._record_is_current = True
        self._last_try_had_reports = False
        self.refusal: ToolError | None = None
        """What the handler answered, if it said that it did nothing."""
        self.lost_its_lease = False
        """Whether its lease had run out by the time that its end was recorded."""
        self._ledger.keep(self._lease_key, self._lease)

    async def is_still_ours(self) -> bool:
        """After a stall, another worker may have taken the operation over."""
        return self._lease.note_renewal(await self._ledger.write(self._lease.renew))

    # The handler.

    async def abandon(self) -> None:
        """Record that the handler was never started."""
        self._services.slots.release()
        await self._commit(self._end_of(JobResult(started=False), None))

    async def run(self, args: Mapping[str, Any], *, keep_for: float | None, log: TurnLog | None) -> None:
        """Run the handler, and leave the operation as it then stands in the call.

        Args:
            keep_for: After a retryable refusal, keep the operation for another attempt for this many seconds.
            log: The turn whose reports may go with a success.
        """
        self._call.attempts += 1
        job = self._services.start_handler(self._tool, self._call.context(self._number), args)
        try:
            await self._wait_for(job)
        except asyncio.CancelledError:
            job.stop()
            await self._conclude(job, keep_for=None, log=None, late=True)
            raise
        await self._conclude(job, keep_for=keep_for, log=log, late=False)

    async def _wait_for(self, job: Job) -> None:
        left = self._tool.timeout
        deadline = self._clock() + left
        # Another worker may resend the write `settle` seconds after our lease ends, so a task must stop with its lease.
        stops_with_lease = self._tool._is_async and getattr(self._tool.effect, "settle", None) is not None
        while stops_with_lease:
            left = min(deadline, self._lease.ends_at) - self._clock()
            if left <= _CLOCK_STEP:
                break
            if await wait_until_done(job.ended, left):
                return
        await job.wait(max(left, 0))

    async def _conclude(self, job: Job, *, keep_for: float | None, log: TurnLog | None, late: bool) -> None:
        try:
            if job.can_be_cancelled:
                await wait_until_done(job.ended, GRACE)
        finally:
            if job.ended.done():
                await self._commit(self._end_of(job.ended.result(), keep_for)._replace(late=late), log)
            else:
                await self._leave_running(job)

    def _end_of(self, ending: JobResult, keep_for: float | None) -> AttemptEnd:
        limit, hidden = room_for_output(self._record, self._tool), self._tool._hide
        if not ending.started:
            return AttemptEnd("refused", _envelope.failure(CANCELLED, limit))
        error = error_of(ending, of_write=True)
        if error is None:
            return AttemptEnd(*service_answer(ending.value, self._record, self._tool))
        if isinstance(error, ToolError):
            self.refusal = error
            return AttemptEnd(
                "refused",
                _envelope.failure(hide_in_error(error, hidden), limit),
                keep_for=keep_for if error.retryable else None,
            )
        if not isinstance(error, asyncio.CancelledError):
            self._services.reporter.crashed(self._tool.name, error)
        if isinstance(error, UnclearFailure):
            reason = ToolError(UNKNOWN.code, hide_in_error(error.error, hidden).message)
            return AttemptEnd("unknown", _envelope.failure(reason, limit))
        return AttemptEnd("unknown")

    # Recording the end.

    async def _commit(self, end: AttemptEnd, log: TurnLog | None = None) -> None:
        # If the commit fails and is made later, only a handler's own success has been told to the model meanwhile.
        is_success = end.outcome in SUCCESSES
        store_reports = log.reports_to_go_with(self._call) if log is not None and is_success else None
        commit = self._deliver(end, store_reports)
        try:
            await self._wait_for_commit(commit, end)
        finally:
            has_stored_reports = self._last_try_had_reports and commit.exception() is None
            if log is not None and store_reports is not None and not has_stored_reports:
                log.forget_reports()

    def _deliver(
        self, end: AttemptEnd, store_reports: Callable[[Transaction, OperationRecord], None] | None = None
    ) -> Future[_Change]:
        """Commit the end now or, if the database is down, as soon as it is back."""

        def work(tx: Transaction) -> _Change:
            before, after = self._store_end(end, tx)
            self._last_try_had_reports = False
            if store_reports is not None and after.state in SUCCESSES and not self.lost_its_lease:
                store_reports(tx, after)
                self._last_try_had_reports = True
            return before, after

        return self._ledger.deliver(self._lease_key, work, self._report_contradiction)

    def _store_end(self, end: AttemptEnd, tx: Transaction) -> _Change:
        self.lost_its_lease = self._clock() >= self._lease.ends_at
        if self.lost_its_lease:
            # Another worker may have told the user "unknown" by now, and our result may reach nobody.
            end = end._replace(late=True)
        end_attempt = partial(_record.end_attempt, number=self._number, end=end)
        knows_the_row = self._record_is_current and not self._lease.may_have_changed_row
        if end.outcome not in SUCCESSES or not knows_the_row:
            return tx.operations.change(self._record.id, self._record.tenant, end_attempt)
        # The usual success needs no read. If the row has changed or lapsed, the update fails and this runs again.
        self._record_is_current = False
        now = self._record.updated + max(self._clock() - self._created_at - _CLOCK_STEP, 0)
        return self._record, tx.operations.save_outcome(end_attempt(self._record, now), now)

    async def _leave_running(self, job: Job) -> None:
        """The handler goes on without us. Its lease is kept until it ends, and its end is recorded from its thread."""

        def record_late_end(ended: Future[JobResult]) -> None:
            self._deliver(self._end_of(ended.result(), None)._replace(late=True))

        end = AttemptEnd("unknown", still_running=True)
        self._record_is_current = False
        try:
            await self._wait_for_commit(self._ledger.submit(partial(self._store_end, end)), end)
        finally:
            job.ended.add_done_callback(record_late_end)

    async def _wait_for_commit(self, commit: Future[_Change], end: AttemptEnd) -> None:
        """Raises `LedgerError` if the end could not be recorded, unless it is a success, which is a fact either way."""
        try:
            await wait_even_if_cancelled(commit)
        finally:
            if commit.exception() is None:
                _, self._call.operation = commit.result()
            else:
                known = end if end.outcome in SUCCESSES else AttemptEnd("unknown")
                now = self._record.updated
                self._call.operation = _record.end_attempt(self._record, now, number=self._number, end=known)
        error = commit.exception()
        if isinstance(error, LedgerError) and end.outcome not in SUCCESSES:
            raise error

    def _report_contradiction(self, change: _Change) -> None:
        """Raise an event if this attempt succeeded after an operator had said that the write did not happen."""
        if change[0].state != "failed":
            return
        arguments = loggable_arguments(self._tool, self._call.args)
        self._services.reporter.note_contradiction(*change, call_id=self._call.proposed.id, arguments=arguments)
