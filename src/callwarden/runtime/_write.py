"""Running a write: find or claim its operation, then follow that operation as far as is safe."""

from __future__ import annotations

import asyncio
import json
import secrets
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from callwarden.ledger import _record
from callwarden.ledger._admission import Verdict
from callwarden.ledger._errors import BusyError, LedgerError
from callwarden.ledger._marks import digest, links, marks, owner_mark
from callwarden.ledger._record import Ending, Record
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger._threads import outlast
from callwarden.runtime import _answers
from callwarden.runtime._attempt import Attempt
from callwarden.runtime._claim import Approval, Claim
from callwarden.runtime._events import logger
from callwarden.runtime._gate import Gate
from callwarden.runtime._inquiry import change, inquire, revive, stored_arguments
from callwarden.runtime._services import CROWDED, FORBIDDEN, Services
from callwarden.runtime._turn import Step
from callwarden.tools import _envelope
from callwarden.tools._calls import Result
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError, refusal

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

FIRST_POLL, LONGEST_POLL = 0.002, 0.2  # seconds between looks at an operation that another worker runs


class Writer:
    """Takes one call through the ledger. `step.record` always holds the last that is known of its operation."""

    def __init__(self, services: Services, step: Step) -> None:
        assert services.ledger is not None and step.tool is not None and isinstance(step.tool.effect, Write)
        self._services, self._ledger, self._step = services, services.ledger, step
        self._tool, self._effect = step.tool, step.tool.effect
        self._now = asyncio.get_running_loop().time
        self._patience = self._now() + self._tool.timeout  # when to stop waiting for other workers
        self._attempt: Attempt | None = None  # claimed, and not run yet
        self._paused = False  # this call keeps the operation between two attempts
        self._late = False  # its own attempt ended after the operation had lapsed
        self._delay = 0.0
        self._may_resend = step.refusal is None
        self._queue: Gate | None = None

    async def run(self) -> Result:
        step, visible = self._step, True
        try:
            if step.record is None or step.record.state in UNSTARTED:
                if result := await self._admit():
                    return result
            elif not (visible := await self._may_see(step.record)):
                return _answers.of_own(step, self._tell(step.record), visible=False)
            return _answers.of_own(step, self._tell(await self._follow()))
        except LedgerError as error:
            logger.error("%s", error)
            return self._without_ledger(error, visible=visible)
        finally:
            await self._tidy()

    def _without_ledger(self, error: LedgerError, *, visible: bool) -> Result:
        step = self._step
        if step.record is None or step.record.state in UNSTARTED:
            busy = refusal("BUSY", _answers.NO_LEDGER.message)
            return step.fail(busy if isinstance(error, BusyError) else _answers.NO_LEDGER)
        if step.record.state == "running":
            return step.fail(_answers.UNKNOWN, "unknown")
        return _answers.of_own(step, step.record, visible=visible)

    async def _tidy(self) -> None:
        """After a cancellation or an error, give back what this call holds and will not use."""
        try:
            if self._attempt is not None:
                await self._attempt.forgo()
            elif self._paused:
                await self._give_up(_answers.CANCELLED)
        except LedgerError as error:
            logger.error("%s", error)
        finally:
            if self._queue is not None:
                self._queue.leave()

    async def _admit(self) -> Result | None:
        """None once the call has an operation of its own; otherwise why it cannot have one."""
        step, claim, kind, asked = self._step, None, None, set[str]()
        assert step.args is not None
        while True:
            # Asked again after each wait, as the right may have been withdrawn meanwhile.
            if kind != "new" and not await self._services.permits(self._tool, step.context(), step.args):
                return step.fail(FORBIDDEN)
            claim = claim or await self._draft(step.args)
            if (verdict := await self._transact(claim)) is None:
                return step.fail(CROWDED)
            kind, other = verdict
            if kind in ("start", "own"):
                return None
            if kind == "ready":
                return step.fail(_answers.CANCELLED)
            if kind == "new":
                claim.approval = await self._approval(step.args)
            elif kind == "wait":
                if not await self._wait_behind(other, claim):
                    return step.fail(_answers.TAKEN)
            elif other.state == "unknown" and other.id not in asked:
                asked.add(other.id)
                await inquire(self._services, other, step.turn.deps, believe_none=other.same_user(claim.draft))
            else:
                same_user = other.same_user(claim.draft)
                visible = same_user and await self._may_see(other)
                step.reported = other if same_user and other.untold else None
                return _answers.of_other(step, verdict, same_user=same_user, visible=visible)

    async def _draft(self, args: dict[str, Any]) -> Claim:
        step, tool, caller = self._step, self._tool, self._step.turn.caller
        assert step.turn.run_id is not None
        key, fingerprint = await self._services.name("key", tool, step.context(), args), tool._fingerprint(args)
        identity = None
        if key is not None:
            identity = digest("key", caller.tenant, tool.name, key)
        elif self._effect.dedupe:
            identity = digest("call", owner_mark(caller.tenant, caller.user), step.turn.run_id, tool.name, fingerprint)
        sent = step.call.arguments
        draft = Record(
            id=f"op_{secrets.token_hex(16)}",
            tenant=caller.tenant,
            user=caller.user,
            scopes=tuple(sorted(caller.scopes)),
            run_id=step.turn.run_id,
            conversation_id=step.turn.conversation_id,
            tool=tool.name,
            version=tool.version,
            arguments=tool._plain(args),
            sent=sent if isinstance(sent, str) else json.dumps(dict(sent), default=str),
            fingerprint=fingerprint,
            resource=step.resource,
            keyed=key is not None,
            identity=identity,
            idempotent_for=self._effect.idempotent_for,
            approval_ttl=self._services.approval_ttl,
            call_ids=(step.call.id,),
        )
        if (own := step.record) is not None:  # it keeps the key that it was approved under, whatever the clock says
            draft = draft.but(identity=own.identity, keyed=own.keyed, conversation_id=own.conversation_id)
        of, approval = marks(draft), None if tool._approval else Approval(False)
        if len(step.turn.calls) > 1:
            await asyncio.sleep(0)  # the turn's other writes catch up, so that their intents share a commit
        return Claim(
            draft=draft,
            marks=of,
            links=links(step.name, step.turn.key, step.turn.reply, of),
            heard=step.turn.heard,
            lease=self._ledger.lease,
            timeout=tool.timeout,
            approval=approval,
            precedent=step.turn.precedent,
            may_start=not step.turn.prepare_only,
        )

    async def _approval(self, args: dict[str, Any]) -> Approval:
        tool, ask, ctx = self._tool, self._services.ask, self._step.context()
        if callable(tool._approval):
            # A condition that raises, or that forgets to return, asks for approval.
            answer = (await ask("approval", tool._approval, tool, ctx, args)).value
            if answer is not None and not answer:
                return Approval(False)
        preview = (await ask("preview", tool._preview, tool, ctx, args)).value if tool._preview else None
        if preview is None:
            preview = f"{tool.name} {json.dumps(tool._plain(args), ensure_ascii=False)}"
        return Approval(
            True, preview if isinstance(preview, str) else json.dumps(preview, ensure_ascii=False, default=str)
        )

    async def _transact(self, work: Callable[[Transaction], Verdict]) -> Verdict | None:
        """Run a transaction that may start an attempt. The slot comes first, so that no intent waits for one."""
        if not await self._services.slots.enter(self._tool.timeout):
            return None
        began, commit = self._now(), self._ledger.submit(work)
        try:
            await outlast(commit)
        finally:
            verdict = None if commit.exception() else commit.result()
            if verdict and verdict.kind in ("start", "own"):
                self._step.record, self._paused = verdict.record, False
            if verdict and verdict.kind == "start":
                self._attempt = Attempt(self._services, self._step, verdict.record, claimed_at=began)
            else:
                self._services.slots.leave()
        # A slow answer may be out of date, and so may a slow answer to the check. The deadline ends this loop.
        while self._attempt is not None and self._now() - began > min(self._ledger.lease, self._tool.timeout) / 2:
            began = self._now()
            if not await self._attempt.still_mine():
                attempt, self._attempt = self._attempt, None
                await attempt.forgo()
        return commit.result()

    async def _wait_behind(self, other: Record, claim: Claim) -> bool:
        """Wait for a running operation that is in the way; False when the time is up."""
        if self._now() >= self._patience:
            return False
        if self._queue is not None:
            await self._watch(other, self._patience)
            return True
        place = claim.marks.equal if claim.draft.resource is None else claim.marks.subject
        queue = self._services.queues.setdefault(place or "", Gate(1))
        if await queue.enter(self._patience - self._now()):
            self._queue = queue
        return True

    async def _watch(self, record: Record, until: float) -> Record:
        """Look at an operation until its state changes or the time is up."""
        poll, latest = FIRST_POLL, record
        while latest.state == record.state and (left := until - self._now()) > 0:
            await asyncio.sleep(min(poll, left))
            poll = min(poll * 1.5, LONGEST_POLL)
            latest = (await self._ledger.read(lambda tx: tx.operations.get(record.id, tenant=record.tenant)))[0]
        return latest

    async def _follow(self) -> Record:
        step = self._step
        while (record := step.record) is not None and not step.turn.prepare_only:
            if self._attempt is not None:
                await self._run_attempt(self._attempt, record)
            elif self._paused:
                await self._resend(record)
            elif record.state == "running" and self._now() < self._patience:
                step.record = await self._watch(record, self._patience)
            elif record.state != "unknown" or not await self._recover(record):
                break
        assert step.record is not None
        return step.record

    def _pause(self, made: int) -> float | None:
        """For how long to keep the operation if attempt number `made` of this call is to be followed by another."""
        if not self._may_resend or made >= self._effect.retry.attempts:
            return None
        self._delay = self._effect.retry._delay(made, self._services.jitter()) if made else 0.0
        return self._delay + self._ledger.lease

    async def _run_attempt(self, attempt: Attempt, record: Record) -> None:
        step = self._step
        # An earlier attempt may have changed the lists and models that it was given.
        args = revive(self._tool, record) if step.attempts else step.args
        self._attempt = None
        await attempt.run(args or step.args or {}, pause=self._pause(step.attempts + 1))
        assert step.record is not None
        self._paused = step.record.state == "running" and len(step.record.attempts) == len(record.attempts)
        self._late = attempt.lapsed and step.record.untold
        if attempt.refusal is not None and not attempt.refusal.retryable:
            self._may_resend = False

    async def _recover(self, record: Record) -> bool:
        """Try to get past "unknown", by asking the service or by its idempotency; False if nothing more can be done."""
        step = self._step
        if record.version != self._tool.version or revive(self._tool, record) is None:
            self._may_resend = False
        pause, give_up = self._pause(step.attempts), self._now() + self._tool.timeout
        while True:
            step.record, wait = await inquire(self._services, record, step.turn.deps, pause=pause)
            if step.record.state != "unknown":
                self._paused = step.record.state == "running" and not step.record.doubts and pause is not None
                return True
            if wait is None or self._now() + wait > give_up:
                break
            await self._watch(step.record, self._now() + wait + FIRST_POLL)
        return pause is not None and self._effect.idempotent_for is not None and await self._resend(step.record)

    async def _resend(self, record: Record) -> bool:
        """After the backoff, start another attempt if that is still allowed and still safe."""
        step = self._step
        await asyncio.sleep(self._delay)
        after, args = len(record.attempts), stored_arguments(self._tool, record)
        lease, window = self._ledger.lease, self._effect.idempotent_for
        restart = partial(_record.restart, after=after, window=window, lease=lease, timeout=self._tool.timeout)

        def work(tx: Transaction) -> Verdict:
            before, now = tx.operations.change(record.id, record.tenant, restart)
            return Verdict("own" if now is before else "start", now)

        permitted = await self._services.permits(self._tool, step.context(after + 1), args)
        if not permitted or (verdict := await self._transact(work)) is None:
            if self._paused:
                await self._give_up(CROWDED if permitted else FORBIDDEN)
            return False
        step.args = args
        return verdict.record.state != "unknown" or len(verdict.record.attempts) != after

    async def _give_up(self, error: ToolError) -> None:
        """Fail an operation that was kept for another attempt."""
        record, self._paused = self._step.record, False
        assert record is not None
        ending = Ending("refused", _envelope.failure(error, self._tool._max_output))
        self._step.record = await change(
            self._ledger, record, partial(_record.end, number=len(record.attempts), ending=ending)
        )

    async def _may_see(self, record: Record) -> bool:
        return await may_see(self._services, self._step, record)

    def _tell(self, record: Record) -> Record:
        """Mark the hold for `end_holds`, unless this worker was away so long that it may have lost the user's ear."""
        if record.untold and not self._late:
            self._step.reported = record
            self._step.turn.heard.add(record.id)
        return record


async def end_holds(services: Services, steps: Sequence[Step]) -> None:
    """Let the user write again after a result has reported a success that they did not know of.

    This comes once the turn has all its results, so that neither a cancellation nor a failure of the ledger ends a
    hold and loses the result. A turn that also calls the operation unknown ends nothing.
    """
    doubted = {step.result.operation_id for step in steps if step.result and step.result.status == "unknown"}
    for record in {step.reported.id: step.reported for step in steps if step.reported}.values():
        assert services.ledger is not None
        try:
            if record.id not in doubted:
                await change(services.ledger, record, _record.tell)
        except (LedgerError, LookupError) as error:
            logger.error("%s", error)


async def may_see(services: Services, step: Step, record: Record) -> bool:
    """Whether the caller would be allowed to make that operation now, and so may read its data."""
    if (tool := services.registry.get(record.tool)) is None:
        return False
    ctx = Step(step.turn, step.position, step.call, tool, record=record).context(max(len(record.attempts), 1))
    return await services.permits(tool, ctx, stored_arguments(tool, record))
