"""One turn, top to bottom: recall, check, order, run each call, and report.

Every way of executing calls comes through here: the application's own loop, the agent, the adapters and the MCP server.
Each call gets exactly one result. A mistake of the model, or a fault in the application's code, becomes a result and
never raises.

A turn may be executed twice, as after a crash. To *recall* is to find the operations that its calls got the first time.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from callwarden.ledger import _record
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._checks import call_to_order, check, find_resource
from callwarden.runtime._events import HOOK_WAIT, Event, call_span, loggable_arguments, logger
from callwarden.runtime._order import PlannedCall, plan
from callwarden.runtime._read import read
from callwarden.runtime._services import INTERNAL, Services
from callwarden.runtime._turn import MAX_CALLS, ActiveCall, Turn
from callwarden.runtime.writes import _results
from callwarden.runtime.writes._admission import Admission, may_see
from callwarden.runtime.writes._reconcile import change
from callwarden.runtime.writes._turn_log import TurnLog
from callwarden.tools._calls import Result
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError, refusal

if TYPE_CHECKING:
    from opentelemetry.trace import Span

MOST_AT_ONCE = 32  # Calls of one turn that run at the same time, so that one reply cannot flood a dependency.

_TOO_MANY = refusal("LIMIT_EXCEEDED", f"Not run: a reply may hold at most {MAX_CALLS} calls.")


class Pipeline:
    """One execution of one turn."""

    def __init__(self, services: Services, turn: Turn) -> None:
        self._services = services
        self._turn = turn
        self._calls = [
            ActiveCall(turn, position, proposed, services.registry.get(proposed.name))
            for position, proposed in enumerate(turn.calls)
        ]
        self._hooks: list[asyncio.Task[None]] = []

    async def run(self) -> list[Result]:
        """Raises `LedgerError`, with nothing run, if the ledger cannot say whether this turn was executed before."""
        turn = self._turn
        try:
            await self._run()
        except asyncio.CancelledError:
            for call in self._calls:
                if call.result is None:
                    self._finish(call, self._result_if_cancelled(call))
            if turn.log is not None and not turn.recall_only:
                await turn.log.cancel()
            raise
        finally:
            turn.results = [call.result for call in self._calls if call.result is not None]
        return turn.results

    async def _run(self) -> None:
        if len(self._calls) > MAX_CALLS:
            for call in self._calls:
                self._finish(call, call.fail(_TOO_MANY))
        elif self._turn.recall_only:
            await self._recall()
            for call in self._calls:
                call.result = await self._from_ledger(call)
        else:
            await self._execute()
        if self._hooks:
            await asyncio.wait(self._hooks, timeout=HOOK_WAIT)

    async def _execute(self) -> None:
        log = await self._recall()
        if log is not None:
            log.record_soon()
        for call in self._calls:
            call.refusal = check(self._services, call)
        await self._run_in_order(await self._plan())
        if log is not None:
            await log.finish()

    async def _recall(self) -> TurnLog | None:
        """Find what the turn had seen, and its operations if it was executed before. Reads alone need no ledger."""
        ledger = self._services.ledger
        turn = self._turn
        # A tool that is unknown today may have been a write when the turn was first executed.
        may_write = any(call.is_write or call.tool is None for call in self._calls)
        if not may_write or ledger is None or turn.run_id is None:
            return None
        log = turn.log or TurnLog(ledger, turn)
        turn.log = log
        log.calls = self._calls
        try:
            await log.arrive()
        finally:
            for call, name in zip(self._calls, log.call_names, strict=True):
                call.operation = log.recalled.get(name)
        return log

    async def _plan(self) -> list[PlannedCall]:
        calls = self._calls
        has_order = len(calls) > 1 and any(call.is_write or (call.tool and call.tool._after) for call in calls)
        for call in calls:
            if has_order or call.is_write:
                await find_resource(self._services, call)
        if not has_order:
            return [PlannedCall(call.position, [], []) for call in calls]
        plans = plan([call_to_order(call) for call in calls])
        for place, planned in enumerate(plans):
            calls[planned.position].place_in_order = place
        return plans

    async def _run_in_order(self, plans: Sequence[PlannedCall]) -> None:
        if len(plans) == 1:
            await self._answer(self._calls[0], ())
            return
        tasks: dict[int, asyncio.Task[None]] = {}
        limit = asyncio.Semaphore(MOST_AT_ONCE) if len(plans) > MOST_AT_ONCE else contextlib.nullcontext()

        async def wait_and_answer(planned: PlannedCall) -> None:
            if planned.waits_for:
                await asyncio.wait([tasks[position] for position in planned.waits_for])
            async with limit:
                needed = [self._calls[position] for position in planned.needs]
                await self._answer(self._calls[planned.position], needed)

        async with asyncio.TaskGroup() as group:
            for planned in plans:
                tasks[planned.position] = group.create_task(wait_and_answer(planned))

    async def _answer(self, call: ActiveCall, needed: Sequence[ActiveCall]) -> None:
        """Give the call its result. `needed` are the earlier calls that must have succeeded."""
        began = time.perf_counter()
        with call_span(call.tool, call.proposed.id) as span:
            try:
                result = await self._run_and_catch_errors(call, needed)
                result = await self._settle_request(call, result)
            except asyncio.CancelledError:
                self._finish(call, self._result_if_cancelled(call), began, span)
                raise
            self._finish(call, result, began, span)

    async def _run_and_catch_errors(self, call: ActiveCall, needed: Sequence[ActiveCall]) -> Result:
        """If one call goes wrong, the others keep their results, and a started write is not called failed."""
        try:
            return await self._run_call(call, needed)
        except Exception as error:
            if not isinstance(error, ToolError):
                self._services.reporter.crashed(f"Handling a call of {call.tool and call.tool.name}", error)
            if call.operation is not None and call.operation.attempts:
                return _results.from_own_operation(call, call.operation, visible=bool(call.attempts))
            return call.fail(error if isinstance(error, ToolError) else INTERNAL)

    async def _run_call(self, call: ActiveCall, needed: Sequence[ActiveCall]) -> Result:
        """Send the call to the ledger, to `read` or to `Admission`, which runs writes, or else refuse it."""
        services = self._services
        tool = call.tool
        own = call.operation  # It is set if the turn was executed before.
        log = self._turn.log
        is_write_tool = tool is not None and isinstance(tool.effect, Write)
        if own is not None and own.state not in UNSTARTED:
            if is_write_tool and log is not None:
                return await Admission(services, call, log).answer()
            return await self._from_ledger(call)

        if tool is None or call.args is None or (call.refusal is not None and own is not None):
            call.obstacle_may_pass = call.refusal is not None and call.refusal.code == INTERNAL.code
            return call.fail(call.refusal or INTERNAL)
        if call.refusal is not None:
            # It comes from the resource callback, and may reveal whether a record exists.
            is_permitted = await services.permits(tool, call.context(), call.args)
            return call.fail(call.refusal) if is_permitted else call.forbid()
        if not is_write_tool:
            # A request that was made while the tool was still a write must not run as a read.
            return await read(services, call) if own is None else call.fail(_results.OUTDATED)

        statuses = {_status_as_dependency(earlier, tool._after) for earlier in needed}
        assert log is not None
        if statuses <= {"succeeded"}:
            return await Admission(services, call, log).answer()
        if not await services.permits(tool, call.context(), call.args):
            return call.forbid()
        if statuses <= {"succeeded", "awaiting_approval"}:
            was_replaced = await Admission(services, call, log).claim_behind(self._request_of_turn())
            if was_replaced:
                return call.fail(_results.WITHDRAWN["corrected"])
            return call.fail(_results.BEHIND_PENDING, "awaiting_approval")
        await Admission(services, call, log).claim_behind(None)
        return call.fail(_results.BEHIND_FAILED)

    def _request_of_turn(self) -> OperationRecord:
        """A request that one of the turn's calls waits for. If any call awaits approval, one of them has a request."""
        waiting = (call for call in self._calls if call.result and call.result.status == "awaiting_approval")
        return next(call.operation for call in waiting if call.operation is not None)

    async def _settle_request(self, call: ActiveCall, result: Result) -> Result:
        """A call must not be told that it failed while its operation can still run.

        If what stopped it may be temporary, the turn stays paused. Otherwise the operation is withdrawn.
        """
        request = call.operation
        ledger = self._services.ledger
        if result.status != "failed" or request is None or request.state not in UNSTARTED:
            return result
        if ledger is None or self._turn.prepare_only:
            return result
        if call.obstacle_may_pass and self._turn.can_pause:
            return _results.still_waiting(call, request, result.code)
        try:
            call.operation = await change(ledger, request, partial(_record.withdraw, output=result.output))
        except LedgerError as error:
            logger.error("%s", error)
            return _results.still_waiting(call, request, result.code) if self._turn.can_pause else result
        if call.operation.attempts:  # Another run that shares the operation has started it in the meantime.
            return await self._from_ledger(call)
        return result

    async def _from_ledger(self, call: ActiveCall) -> Result:
        if call.operation is None:
            return call.fail(_results.CANCELLED)
        visible = await may_see(self._services, call, call.operation)
        return _results.from_own_operation(call, call.operation, visible=visible)

    def _result_if_cancelled(self, call: ActiveCall) -> Result:
        if call.operation is None:
            return call.fail(_results.CANCELLED)
        # There is no time to authorize, so data is shown only if this call made it, or if it is an error.
        visible = bool(call.attempts) or call.operation.state == "failed"
        return _results.from_own_operation(call, call.operation, visible=visible)

    def _finish(self, call: ActiveCall, result: Result, began: float | None = None, span: Span | None = None) -> None:
        """Set the call's result, and emit its event."""
        call.result = result
        turn = self._turn
        reporter = self._services.reporter
        # A call that was only prepared is executed again, and gets its event then.
        is_only_prepared = turn.prepare_only and result.status != "awaiting_approval"
        if turn.recall_only or is_only_prepared or not reporter.has_listener(span):
            return
        event = Event(
            tool=result.tool,
            version=call.tool.version if call.tool else None,
            call_id=result.call_id,
            run_id=turn.run_id,
            operation_id=result.operation_id,
            arguments=loggable_arguments(call.tool, call.args),
            duration=0.0 if began is None else time.perf_counter() - began,
            status=result.status,
            code=result.code,
            attempts=call.attempts,
        )
        hook = reporter.emit(event, span)
        if hook is not None:
            self._hooks.append(hook)


def _status_as_dependency(earlier: ActiveCall, after: Sequence[str]) -> str:
    """An accepted write lets the next one on its resource go ahead, but `after=` needs a real success."""
    if earlier.result is None:
        return "failed"
    if earlier.result.status == "accepted" and earlier.result.tool not in after:
        return "succeeded"
    return earlier.result.status
