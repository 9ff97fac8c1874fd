"""One attempt at a write whose intent is committed: run the handler, and commit what is known of its end."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

from callwarden.ledger import _record
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._record import Ending, Record
from callwarden.ledger._threads import arrival, outlast
from callwarden.runtime._answers import CANCELLED
from callwarden.runtime._events import Event, sanitized
from callwarden.runtime._job import Exit, Job
from callwarden.runtime._services import Services, reported_failure
from callwarden.runtime._turn import Step
from callwarden.tools import _envelope
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

GRACE = 0.25  # seconds for a cancelled task to unwind, so that its end is recorded with its timeout
_TICK = 0.001  # seconds by which a timer may fire early


class Attempt:
    """Holds a slot and a lease from its creation. Exactly one of `run` and `forgo` gives them back."""

    def __init__(self, services: Services, step: Step, record: Record, *, claimed_at: float) -> None:
        assert services.ledger is not None and step.tool is not None
        self._services, self._ledger, self._step, self._tool = services, services.ledger, step, step.tool
        self._record, self._number = record, len(record.attempts)
        self._key = (record.id, self._number)
        self.refusal: ToolError | None = None
        """What the handler answered, if it said that it did nothing."""
        self.lapsed = False
        """Whether its lease had run out when its end was recorded."""
        self._now = asyncio.get_running_loop().time
        self._leased_at = claimed_at  # by this process's clock, and never later than by the database's
        self._ledger.keep(self._key, self._renew, self._renewed)

    def _renew(self, tx: Transaction) -> tuple[float, Record]:
        renew = partial(_record.renew, number=self._number, lease=self._ledger.lease)
        return self._now(), tx.operations.change(self._record.id, self._record.tenant, renew)[1]

    def _renewed(self, renewal: tuple[float, Record]) -> bool:
        asked_at, record = renewal
        if mine := record.state == "running" and len(record.attempts) == self._number:
            self._leased_at = max(self._leased_at, asked_at)
        return mine

    async def still_mine(self) -> bool:
        """After a stall, another worker may have taken the operation over."""
        return self._renewed(await self._ledger.write(self._renew))

    async def forgo(self) -> None:
        self._services.slots.leave()
        await self._commit(self._ending(Exit(started=False), None))

    async def run(self, args: Mapping[str, Any], *, pause: float | None) -> None:
        """Updates the step's record. With `pause`, a retryable refusal keeps the operation for another attempt."""
        self._step.attempts += 1
        job = self._services.launch(self._tool, self._step.context(self._number), args)
        try:
            await self._wait(job)
        except asyncio.CancelledError:
            job.stop()
            await self._conclude(job, None, told=False)
            raise
        await self._conclude(job, pause, told=True)

    async def _wait(self, job: Job) -> None:
        """`settle` after a lost lease, another worker may send the write again. So a task stops when its lease does."""
        left, deadline = self._tool.timeout, self._now() + self._tool.timeout
        if self._tool._is_async and getattr(self._tool.effect, "settle", None) is not None:
            while (left := min(deadline, self._leased_at + self._ledger.lease) - self._now()) > _TICK:
                if await arrival(job.ended, left):
                    return
        await job.wait(max(left, 0))

    async def _conclude(self, job: Job, pause: float | None, *, told: bool) -> None:
        try:
            if job.stoppable:
                await arrival(job.ended, GRACE)
        finally:
            if job.ended.done():
                await self._commit(self._ending(job.ended.result(), pause)._replace(told=told))
            else:
                await self._leave_running(job)

    def _ending(self, exit: Exit, pause: float | None) -> Ending:
        limit = self._tool._max_output
        if not exit.started:
            return Ending("refused", _envelope.failure(CANCELLED, limit))
        if refused := reported_failure(exit):
            self.refusal = refused
            return Ending("refused", _envelope.failure(refused, limit), pause=pause if refused.retryable else None)
        if exit.error is None:
            return Ending("succeeded", _envelope.success_of_write(exit.value, limit))
        if not isinstance(exit.error, asyncio.CancelledError):
            self._services.reporter.crashed(self._tool.name, exit.error)
        return Ending("unknown")

    def _end(self, ending: Ending, tx: Transaction) -> tuple[Record, Record]:
        self.lapsed = self._now() - self._leased_at >= self._ledger.lease
        if self.lapsed:
            # Another worker may have told the user "unknown" by now, and this one's result may reach nobody.
            ending = ending._replace(told=False)
        end = partial(_record.end, number=self._number, ending=ending)
        return tx.operations.change(self._record.id, self._record.tenant, end, known=self._record)

    def _deliver(self, ending: Ending) -> Future[tuple[Record, Record]]:
        return self._ledger.deliver(self._key, partial(self._end, ending), self._report_contradiction)

    async def _commit(self, ending: Ending) -> None:
        await self._adopt(self._deliver(ending), ending)

    async def _leave_running(self, job: Job) -> None:
        """The handler goes on without us. Its lease is kept until it ends, and its end is recorded from its thread."""
        ending = Ending("unknown", alive=True)
        try:
            await self._adopt(self._ledger.submit(partial(self._end, ending)), ending)
        finally:
            job.ended.add_done_callback(
                lambda ended: self._deliver(self._ending(ended.result(), None)._replace(told=False))
            )

    async def _adopt(self, commit: Future[tuple[Record, Record]], ending: Ending) -> None:
        """Raises `LedgerError` if the end could not be recorded, unless it is a success, which is a fact either way."""
        try:
            await outlast(commit)
        finally:
            if commit.exception() is None:
                self._step.record = commit.result()[1]
            else:
                known = ending if ending.outcome == "succeeded" else Ending("unknown")
                self._step.record = _record.end(self._record, self._record.updated, number=self._number, ending=known)
        if isinstance(error := commit.exception(), LedgerError) and ending.outcome != "succeeded":
            raise error

    def _report_contradiction(self, change: tuple[Record, Record]) -> None:
        before, after = change
        if (before.state, after.state) != ("failed", "succeeded"):
            return
        event = Event(
            tool=after.tool,
            version=after.version,
            call_id=self._step.call.id,
            run_id=after.run_id,
            operation_id=after.id,
            arguments=sanitized(self._tool, self._step.args),
            duration=after.updated - after.attempts[self._number - 1].started,
            status="succeeded",
            code="CONTRADICTED",
            attempts=self._number,
        )
        self._services.reporter.emit(event)
