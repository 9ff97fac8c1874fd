"""Taking a call's operation as far as is safe: run its attempts, wait for another worker's, and get past a doubt.

Another attempt is made in three cases only: the last one said that it did nothing and may be retried; the service was
asked late enough and has no trace of it; or the service honours the operation's id as an idempotency key. Otherwise an
unknown operation stays unknown.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from callwarden.ledger import _record
from callwarden.ledger._errors import LedgerError, UnavailableError
from callwarden.ledger._record import AttemptEnd, OperationRecord
from callwarden.ledger._threads import wait_even_if_cancelled
from callwarden.ledger.sql._group import Grouping
from callwarden.runtime._events import logger
from callwarden.runtime._services import FORBIDDEN, NO_FREE_SLOT, Services
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes._attempt import RunningAttempt
from callwarden.runtime.writes._reconcile import change, reconcile
from callwarden.runtime.writes._results import CANCELLED
from callwarden.runtime.writes._stored_call import arguments_for_callback, exact_arguments
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.runtime.writes._verdicts import AnswerWith, NotAskedToStart, RequestApproval, Start, Verdict
from callwarden.tools import _envelope
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

# Seconds between two looks at an operation that another worker runs.
FIRST_POLL = 0.002
LONGEST_POLL = 0.2


class Execution:
    """One call's work on one operation. `call.operation` always holds the last that is known of it."""

    def __init__(self, services: Services, call: ActiveCall, log: TurnLog | None) -> None:
        """`log` is None when the operation is not the call's own, so that its success does not finish the turn."""
        assert services.ledger is not None and call.tool is not None and isinstance(call.tool.effect, Write)
        self._services, self._ledger, self._call, self._log = services, services.ledger, call, log
        self._tool, self._effect = call.tool, call.tool.effect
        self._clock = asyncio.get_running_loop().time
        self.waits_until = self._clock() + self._tool.timeout
        """When the call stops waiting for other workers."""
        self.may_have_stored_intent = False
        """Whether a claim had decided to start when the ledger went away, so that its commit may have gone through."""
        self._claimed: RunningAttempt | None = None  # Its intent is committed, and its handler has not run yet.
        self._is_between_attempts = False  # The operation is being kept for this call's next attempt.
        self._backoff = 0.0
        self._may_resend = call.refusal is None

    async def commit_claim(
        self, claim: Callable[[Transaction], Verdict], grouping: Grouping | None = None
    ) -> Verdict | None:
        """Run a transaction that may commit an intent. None if no handler slot came free in time.

        The slot is taken first, so that a committed intent never waits for one.
        """
        if not await self._services.slots.acquire(self._tool.timeout):
            return None
        decided: Verdict | None = None

        def claim_and_remember(tx: Transaction) -> Verdict:
            nonlocal decided
            decided = None  # An earlier try has been rolled back.
            decided = claim(tx)
            return decided

        sent_at = self._clock()
        commit = self._ledger.submit(claim_and_remember, grouping=grouping)
        try:
            await wait_even_if_cancelled(commit)
        finally:
            # Even a cancelled call must take over what it has claimed, so that `release` can give it back.
            self._take_over(None if commit.exception() else commit.result(), sent_at)
            was_cut_off = isinstance(commit.exception(), UnavailableError)
            self.may_have_stored_intent = was_cut_off and isinstance(decided, Start)
        await self._drop_claim_if_lost(sent_at)
        return commit.result()

    def _take_over(self, verdict: Verdict | None, sent_at: float) -> None:
        if isinstance(verdict, Start | RequestApproval | AnswerWith):
            self._call.operation = verdict.operation
            self._is_between_attempts = False
        if isinstance(verdict, Start):
            self._claimed = RunningAttempt(self._services, self._call, verdict.operation, claimed_at=sent_at)
        else:
            self._services.slots.release()

    async def _drop_claim_if_lost(self, asked_at: float) -> None:
        """A slow answer from the ledger may be out of date, so it is checked. A slow check is checked again."""
        too_slow = min(self._ledger.lease, self._tool.timeout) / 2
        while self._claimed is not None and self._clock() - asked_at > too_slow:
            asked_at = self._clock()
            if not await self._claimed.is_still_ours():
                attempt, self._claimed = self._claimed, None
                await attempt.abandon()

    async def follow(self) -> OperationRecord:
        """Go on until the operation is settled, or nothing more can safely be done. Gives it as it then stands."""
        call = self._call
        while True:
            operation = call.operation
            assert operation is not None
            if call.turn.prepare_only:
                return operation
            if self._claimed is not None:
                await self._run_attempt(self._claimed, operation)
            elif self._is_between_attempts:
                await self._resend(operation)
            elif operation.state == "running" and self._clock() < self.waits_until:
                call.operation = await self.watch(operation, self.waits_until)
            elif operation.state != "unknown" or not await self._recover(operation):
                return call.operation or operation

    async def watch(self, operation: OperationRecord, until: float) -> OperationRecord:
        """Look at an operation until its state changes or the time is up."""
        poll, latest = FIRST_POLL, operation
        while latest.state == operation.state and self._clock() < until:
            await asyncio.sleep(min(poll, until - self._clock()))
            poll = min(poll * 1.5, LONGEST_POLL)
            latest, _ = await self._ledger.read(lambda tx: tx.operations.get(operation.id, tenant=operation.tenant))
        return latest

    async def release(self) -> None:
        """After a cancellation or an error, give back what this call holds and will not use."""
        try:
            if self._claimed is not None:
                await self._claimed.abandon()
            elif self._is_between_attempts:
                await self._give_up(CANCELLED)
        except LedgerError as error:  # Its lease then runs out.
            logger.error("%s", error)

    async def _run_attempt(self, attempt: RunningAttempt, operation: OperationRecord) -> None:
        call = self._call
        # An earlier attempt may have changed the lists and models that it was given.
        args = exact_arguments(self._tool, operation) if call.attempts else call.args
        self._claimed = None
        try:
            await attempt.run(args or call.args or {}, keep_for=self._plan_retry(call.attempts + 1), log=self._log)
        finally:
            # A cancellation can come while the refusal is being committed. `release` must then know of that refusal.
            after = call.operation
            assert after is not None
            is_ours = after.state == "running" and len(after.attempts) == len(operation.attempts)
            self._is_between_attempts = is_ours and after.attempts[-1].outcome == "refused"

        call.may_go_unread = attempt.lost_its_lease
        if attempt.refusal is not None and not attempt.refusal.retryable:
            self._may_resend = False

    def _plan_retry(self, attempts_made: int) -> float | None:
        """Choose the backoff after that many attempts. Gives how long to keep the operation, or None for no retry."""
        if not self._may_resend or attempts_made >= self._effect.retry.attempts:
            return None
        self._backoff = self._effect.retry._delay(attempts_made, self._services.jitter()) if attempts_made else 0.0
        return self._backoff + self._ledger.lease

    async def _recover(self, operation: OperationRecord) -> bool:
        """Try to get past "unknown", by asking the service or by its idempotency. False if nothing more can be done."""
        call = self._call
        if operation.version != self._tool.version or exact_arguments(self._tool, operation) is None:
            self._may_resend = False  # After a deploy, the handler would not send the same request.
        keep_for = self._plan_retry(call.attempts)
        give_up_at = self._clock() + self._tool.timeout
        while True:
            operation, ask_again_in = await reconcile(self._services, operation, call.turn.deps, keep_for=keep_for)
            call.operation = operation
            if operation.state != "unknown":
                was_ruled_out = operation.state == "running" and not operation.doubtful_attempts
                self._is_between_attempts = was_ruled_out and keep_for is not None
                return True
            if ask_again_in is None or self._clock() + ask_again_in > give_up_at:
                break
            await self.watch(operation, self._clock() + ask_again_in + FIRST_POLL)
        if keep_for is None or self._effect.idempotent_for is None:
            return False
        return await self._resend(operation)

    async def _resend(self, operation: OperationRecord) -> bool:
        """After the backoff, claim another attempt if that is still allowed and safe. False if nothing has changed."""
        call = self._call
        await asyncio.sleep(self._backoff)
        made = len(operation.attempts)
        args = arguments_for_callback(self._tool, operation)
        window, lease, timeout = self._effect.idempotent_for, self._ledger.lease, self._tool.timeout
        restart = partial(_record.restart, after=made, window=window, lease=lease, timeout=timeout)

        # The call's run counts, not the operation's: a later run may want a write that a cancelled one began.
        run = (call.turn.caller.tenant, call.turn.caller.user, call.turn.run_id or operation.run_id)

        def claim(tx: Transaction) -> Verdict:
            tx.runs.delay_cancellation(*run)
            if tx.runs.is_cancelled(*run):
                return NotAskedToStart()
            before, after = tx.operations.change(operation.id, operation.tenant, restart)
            return AnswerWith(after) if after is before else Start(after)

        is_permitted = await self._services.permits(self._tool, call.context(made + 1), args)
        verdict = await self.commit_claim(claim) if is_permitted else None
        if not is_permitted:
            obstacle = FORBIDDEN
        elif verdict is None:
            obstacle = NO_FREE_SLOT
        elif isinstance(verdict, NotAskedToStart):
            obstacle = CANCELLED
        else:
            obstacle = None
        if obstacle is not None:
            if self._is_between_attempts:
                await self._give_up(obstacle)
            return False
        call.args = args
        assert call.operation is not None
        return call.operation.state != "unknown" or len(call.operation.attempts) != made

    async def _give_up(self, error: ToolError) -> None:
        """Fail an operation that was being kept for another attempt."""
        operation, self._is_between_attempts = self._call.operation, False
        assert operation is not None
        end = AttemptEnd("refused", _envelope.failure(error, self._tool._max_output))
        fail = partial(_record.end_attempt, number=len(operation.attempts), end=end)
        self._call.operation = await change(self._ledger, operation, fail)
