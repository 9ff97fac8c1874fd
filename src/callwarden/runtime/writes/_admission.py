"""Answering one write call: claim until the verdict is final, and do what each verdict asks for in between.

Nothing is decided here. A verdict may ask for a wait, a question to the service or a question to the tool. Those take
time or run the application's code, so they happen outside the transaction, and the call is then claimed again.
"""

import asyncio
import contextlib
import json
import secrets
from typing import Any, assert_never

from callwarden.ledger._digests import calls_under_key, digests_of, equal_calls_in_run, held_call_of_format_1
from callwarden.ledger._errors import BusyError, LedgerError, UnavailableError
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._related import Search
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._events import logger
from callwarden.runtime._semaphore import Semaphore
from callwarden.runtime._services import NO_FREE_SLOT, Services
from callwarden.runtime._turn import ActiveCall
from callwarden.runtime.writes import _results
from callwarden.runtime.writes._claim import Claim, records_turn
from callwarden.runtime.writes._decision import WriteCall
from callwarden.runtime.writes._execution import Execution
from callwarden.runtime.writes._history import McpClient
from callwarden.runtime.writes._identity import identities, key_fields
from callwarden.runtime.writes._reconcile import reconcile
from callwarden.runtime.writes._rules import answers_without_asking, ask_tool, shares_of
from callwarden.runtime.writes._stored_call import arguments_for_callback, as_declared_today, exact_arguments
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.runtime.writes._verdicts import (
    AlreadyDone,
    AnswerWith,
    AskTool,
    Held,
    KeyErased,
    KeyTaken,
    LimitExceeded,
    NotAskedToStart,
    Overwritten,
    Reconcile,
    Replaced,
    RequestApproval,
    Reread,
    RuleBroken,
    Start,
    StaysBehind,
    Verdict,
    Wait,
    Withdraw,
)
from callwarden.tools._calls import Result
from callwarden.tools._effects import Write
from callwarden.tools._envelope import MAX_OUTPUT
from callwarden.tools._errors import ToolError, refusal

_MOST_REREAD = 10_000  # Operations from before a deploy whose readings are kept.


class Admission:
    """One call of a write tool, from its authorization to its result."""

    def __init__(self, services: Services, call: ActiveCall, log: TurnLog) -> None:
        assert services.ledger is not None and call.tool is not None and isinstance(call.tool.effect, Write)
        self._services, self._ledger, self._call, self._log = services, services.ledger, call, log
        self._tool, self._effect = call.tool, call.tool.effect
        self._execution = Execution(services, call, log)
        self._clock = asyncio.get_running_loop().time
        self._place_in_queue: Semaphore | None = None

    async def answer(self) -> Result:
        call = self._call
        try:
            if call.operation is None or call.operation.state in UNSTARTED:
                refused = await self._admit()
                if refused is not None:
                    return refused
            elif not await may_see(self._services, call, call.operation):
                return _results.from_own_operation(call, call.operation, visible=False)
            return _results.from_own_operation(call, await self._execution.follow())
        except LedgerError as error:
            logger.error("%s", error)
            return self._without_ledger(error)
        finally:
            try:
                await self._execution.release()
            finally:
                if self._place_in_queue is not None:
                    self._place_in_queue.release()

    async def claim_behind(self, request: OperationRecord | None) -> bool:
        """For an authorized call that cannot start, because an earlier call of its turn has failed or awaits `request`.

        With a key and a conversation it is claimed all the same, since it may correct another call or be corrected.
        Gives whether it has been corrected.
        """
        call = self._call
        if call.operation is None and self._effect.key is not None and call.turn.conversation_id is not None:
            # Whatever goes wrong here, the call's result is that of the call before it.
            with contextlib.suppress(ToolError, LedgerError):
                return isinstance(await self._verdict_behind(request), Replaced)
        return False

    async def _verdict_behind(self, request: OperationRecord | None) -> Verdict | None:
        write, search = await self._prepare_claim()
        write.behind = StaysBehind(None if request is None else request.id)
        while True:
            verdict = await self._commit(write, search)
            if not isinstance(verdict, Reread):
                return verdict
            await self._reread(write, verdict.operations)

    def _without_ledger(self, error: LedgerError) -> Result:
        """What can truthfully be said when the ledger has failed in the middle of a call."""
        call, operation = self._call, self._call.operation
        can_be_resent = self._effect.idempotent_for is not None or self._effect.settle is not None
        if operation is None and self._execution.may_have_stored_intent and can_be_resent:
            # A stored intent soon reads as unknown, and a `Worker` then sends it. "Not run" could turn out false.
            return call.fail(_results.UNKNOWN, "unknown")
        if operation is None or operation.state in UNSTARTED:
            call.obstacle_may_pass = True
            if isinstance(error, BusyError | UnavailableError):
                return call.fail(refusal("BUSY", _results.NO_LEDGER.message))
            return call.fail(_results.NO_LEDGER)
        if operation.state == "running":
            return call.fail(_results.UNKNOWN, "unknown")
        return _results.from_own_operation(call, operation)

    async def _admit(self) -> Result | None:
        """None once the call has an operation to follow. Otherwise, the result that says why it has none."""
        call = self._call
        forbidden = await self._authorize()
        if forbidden is not None:
            return forbidden
        write, search = await self._prepare_claim()
        times_asked = 0
        while True:
            verdict = await self._commit(write, search)
            match verdict:
                case AnswerWith(operation) if operation.state == "approved":
                    # An approver has changed its arguments, so those are what must pass every check, and run.
                    call.args = exact_arguments(self._tool, operation)
                    return call.fail(_results.OUTDATED) if call.args is None else await self._admit()
                case Start() | RequestApproval() | AnswerWith():
                    return None

                case AlreadyDone(operations, was_overwritten):
                    others = await self._describe_all(operations)
                    return _results.already_done(call, others, equal_was_overwritten=was_overwritten)
                case Held(other):
                    call.obstacle_may_pass = True
                    return _results.held(call, await self._describe(other))
                case KeyTaken(other):
                    return _results.key_taken(call, await self._describe(other))
                case KeyErased():
                    return call.fail(_results.KEY_OF_ANOTHER_USER)
                case Replaced():
                    return call.fail(_results.WITHDRAWN["corrected"])
                case RuleBroken(error, may_pass, limit):
                    call.obstacle_may_pass = may_pass
                    return call.fail(error, details=None if limit is None else {"limit": limit})
                case LimitExceeded(share, total):
                    return _results.limit_exceeded(call, share, total, search.digests.owner)
                case Overwritten(other):
                    return _results.overwritten(call, await self._describe(other))
                case NotAskedToStart():
                    return call.fail(_results.CANCELLED)
                case None:  # No handler slot came free, so nothing was claimed.
                    call.obstacle_may_pass = True
                    return call.fail(NO_FREE_SLOT)

                case Reread(operations):
                    await self._reread(write, operations)
                    continue
                case AskTool():
                    # Being asked again and again means that other writes keep getting in first.
                    if times_asked >= 2 and self._is_out_of_time():
                        call.obstacle_may_pass = True
                        return call.fail(_results.RESOURCE_BUSY)
                    times_asked += 1
                    write.answers = await ask_tool(self._services, call, verdict)
                    continue
                case Wait(other):
                    if self._is_out_of_time():
                        call.obstacle_may_pass = True
                        return call.fail(_results.RESOURCE_BUSY)
                    with contextlib.suppress(LookupError):  # It was pruned or erased, and is no longer in the way.
                        await self._wait_behind(other, search)
                case Reconcile(other, may_resend):
                    write.reconciled |= {other.id}
                    with contextlib.suppress(LookupError):
                        await self._settle(other, may_resend=may_resend)
                case Withdraw():
                    raise AssertionError("The claim carries out a withdrawal itself.")
                case StaysBehind():
                    raise AssertionError("This call waits for no other.")
                case _:
                    assert_never(verdict)

            # Time has passed, and another write has ended, so the call is decided again from the top.
            forbidden = await self._authorize()
            if forbidden is not None:
                return forbidden
            write.answers = answers_without_asking(self._tool)
            write.shares = await shares_of(self._services, call)

    async def _authorize(self) -> Result | None:
        call = self._call
        assert call.args is not None
        authorization = await self._services.authorization(self._tool, call.context(), call.args)
        if authorization == "granted":
            return None
        call.obstacle_may_pass = authorization == "failed"
        return call.forbid()

    async def _prepare_claim(self) -> tuple[WriteCall, Search]:
        """The call as `decide` takes it, and what to look for in the ledger."""
        call, turn, tool = self._call, self._call.turn, self._tool
        assert call.args is not None
        draft, all_identities = await self._draft(call.args)
        digests = digests_of(draft)
        mcp_client = turn.knowledge if isinstance(turn.knowledge, McpClient) else None
        fields = key_fields(tool) if len(all_identities) > 1 else ()
        name_under_key = None
        if draft.keyed and draft.identity is not None and digests.conversation is not None and mcp_client is None:
            name_under_key = calls_under_key(digests.conversation, draft.identity)
        search = Search(
            digests=digests,
            identities=all_identities,
            key_fields=[tool._plain_field(call.args, each) for each in fields],
            declarations=draft.declarations,
            reply=turn.reply,
            call_name=self._log.call_names[call.position],
            name_in_run=equal_calls_in_run(digests),
            name_if_held_in_format_1=held_call_of_format_1(digests, turn.key),
            name_under_key=name_under_key,
            is_setter_without_resource=draft.identity is None and draft.resource is None,
            is_from_mcp=mcp_client is not None,
        )
        write = WriteCall(
            draft=draft,
            position=turn.first_position + call.place_in_order,
            may_start=not turn.prepare_only,
            mcp_client=mcp_client,
            answers=answers_without_asking(tool),
            shares=await shares_of(self._services, call),
            reread=self._services.reread.get(digests.owner, {}),
        )
        if len(turn.calls) > 1:
            await asyncio.sleep(0)  # The turn's other writes catch up, so that their intents can share a commit.
        return write, search

    async def _draft(self, args: dict[str, Any]) -> tuple[OperationRecord, list[str]]:
        """The operation that the call would become, and the digests under which an earlier one may be stored."""
        call, turn, tool, caller = self._call, self._call.turn, self._tool, self._call.turn.caller
        assert turn.run_id is not None
        fingerprint, own = tool._fingerprint(args), call.operation
        if own is None:
            key = await self._services.key_of(tool, call.context(), args)
            all_identities = identities(tool, caller, turn.run_id, key, fingerprint)
        else:
            # A request keeps the key that it was made under, even if a callback would give another by now.
            all_identities = [] if own.identity is None else [own.identity]
        sent = call.proposed.arguments
        draft = OperationRecord(
            id=f"op_{secrets.token_hex(16)}",
            tenant=caller.tenant,
            user=caller.user,
            scopes=tuple(sorted(caller.scopes)),
            run_id=turn.run_id,
            conversation_id=turn.conversation_id if own is None else turn.conversation_id or own.conversation_id,
            tool=tool.name,
            version=tool.version,
            arguments=tool._plain(args),
            sent=sent if isinstance(sent, str) else json.dumps(dict(sent), default=str),
            fingerprint=fingerprint,
            resource=call.resource,
            keyed=self._effect.key is not None if own is None else own.keyed,
            identity=all_identities[0] if all_identities else None,
            idempotent_for=self._effect.idempotent_for,
            approval_ttl=self._services.approval_ttl,
            call_ids=(call.proposed.id,),
            max_output=None if tool._max_output == MAX_OUTPUT else tool._max_output,
            hide=tool._hide,
            turn=self._log.seen.turn,
            declarations=self._services.declarations,
        )
        return draft, all_identities

    async def _commit(self, write: WriteCall, search: Search) -> Verdict | None:
        claim = Claim(write, search, self._log, lease=self._ledger.lease, timeout=self._tool.timeout)
        self._log.claims_under_way += 1
        try:
            verdict = await self._execution.commit_claim(claim, claim.grouping())
        finally:
            self._log.claims_under_way -= 1
        if verdict is not None and records_turn(verdict):
            self._log.mark_recorded()
        return verdict

    def _is_out_of_time(self) -> bool:
        return self._clock() >= self._execution.waits_until

    # What verdicts ask for.

    async def _reread(self, write: WriteCall, operations: tuple[OperationRecord, ...]) -> None:
        """An old doubt is met by every write until it is settled, so each reading is kept for the user's next call."""
        readings = dict(write.reread)
        for operation in operations:
            readings[operation.id] = await as_declared_today(self._services, operation, self._call.turn.deps)
        write.reread = readings
        kept = self._services.reread
        if sum(map(len, kept.values())) > _MOST_REREAD:
            kept.clear()
        # A callback that failed this time may answer the next.
        known = {id: reading for id, reading in readings.items() if reading.resource_is_known}
        kept[digests_of(write.draft).owner] = known

    async def _wait_behind(self, running: OperationRecord, search: Search) -> None:
        """Calls that wait for one resource line up in this process, so that only the first of them polls the ledger."""
        waits_until = self._execution.waits_until
        if self._place_in_queue is not None:
            await self._execution.watch(running, waits_until)
            return
        has_resource = self._call.resource is not None
        name = search.digests.resource_or_tool if has_resource else search.digests.equal_calls
        queue = self._services.queues.setdefault(name or "", Semaphore(1))
        if await queue.acquire(waits_until - self._clock()):
            self._place_in_queue = queue

    async def _settle(self, unknown: OperationRecord, *, may_resend: bool) -> None:
        """Try to settle another call's unknown operation."""
        call = self._call
        if not (may_resend and self._effect.idempotent_for is not None):
            same_user = (unknown.tenant, unknown.user) == (call.turn.caller.tenant, call.turn.caller.user)
            await reconcile(self._services, unknown, call.turn.deps, believe_none=same_user)
            return
        # This call sends the operation again under its own id, but is not answered by it until that is decided.
        as_that_call = ActiveCall(call.turn, call.position, call.proposed, call.tool, operation=unknown)
        execution = Execution(self._services, as_that_call, log=None)
        try:
            await execution.follow()
        finally:
            await execution.release()

    # Telling the model of other operations.

    async def _describe(self, other: OperationRecord) -> _results.Other:
        caller = self._call.turn.caller
        is_callers = (other.tenant, other.user) == (caller.tenant, caller.user)
        visible = is_callers and await may_see(self._services, self._call, other)
        return _results.Other(other, is_callers, visible, self._services.registry.get(other.tool))

    async def _describe_all(self, operations: tuple[OperationRecord, ...]) -> list[_results.Other]:
        described = [await self._describe(other) for other in operations[: _results.MOST_DESCRIBED]]
        counted = [_results.Other(other, is_callers=True, visible=False) for other in operations[len(described) :]]
        return described + counted


async def may_see(services: Services, call: ActiveCall, operation: OperationRecord) -> bool:
    """Whether the caller would be allowed to make that operation now, and so may read its data."""
    tool = services.registry.get(operation.tool)
    if tool is None:
        return False
    as_that_call = ActiveCall(call.turn, call.position, call.proposed, tool, operation=operation)
    ctx = as_that_call.context(max(len(operation.attempts), 1))
    return await services.permits(tool, ctx, arguments_for_callback(tool, operation))
