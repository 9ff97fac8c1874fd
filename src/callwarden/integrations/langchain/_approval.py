"""Pauses a LangGraph graph for an approval, and records the decision that it is resumed with.

LangGraph pauses by raising from `interrupt`. On resume it runs the whole node again, and `interrupt` then returns the
values that the node has been resumed with so far, one for each call, before it raises again. Three things follow:

- The calls that ran before the pause are executed again. The ledger answers them, so nothing happens twice.
- Values are handed out in order, to whichever call asks next. So each value must name its operation.
- A value is kept for good, so raising on a bad one would block the thread for ever. The graph pauses again instead.
"""

import asyncio
import contextlib
import weakref
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.types import interrupt

from callwarden.integrations._adapter import FrameworkCall, RunScope, describe_request, read_field
from callwarden.ledger._operation import Operation
from callwarden.tools._calls import Result

_HOW_TO_RESUME = 'resume with {"operation_id": ..., "approved": True or False, "by": who, "reason": optional text}'


class NodeWrites:
    """Executes the writes of one run of a node, one at a time.

    A `ToolNode` ends at its first interrupt and abandons the calls that are still running. An abandoned write would be
    left unknown. So no write runs beside one that may pause, and none starts once the node has paused.
    """

    _by_execution: ClassVar["weakref.WeakValueDictionary[int, NodeWrites]"] = weakref.WeakValueDictionary()

    def __init__(self, execution: object) -> None:
        self._execution = execution  # Keeping it stops Python from giving its id to another object.
        self._lock = asyncio.Lock()
        self._pause: GraphInterrupt | None = None

    @classmethod
    def of(cls, graph: ToolRuntime[Any, Any]) -> "NodeWrites":
        execution = graph.execution_info or graph
        return cls._by_execution.setdefault(id(execution), cls(execution))

    async def execute(self, call: FrameworkCall, *, may_pause: bool) -> Result:
        async with self._lock:
            if self._pause is not None:
                raise self._pause
            if not may_pause:
                return await call.execute()
            try:
                return await _execute_with_approval(call)
            except GraphInterrupt as pause:
                self._pause = pause
                raise


async def _execute_with_approval(call: FrameworkCall) -> Result:
    """The call's final result. Raises `GraphInterrupt` for as long as its operation has to wait."""
    request = await call.operation_to_reject()
    is_approved = request is not None and request.state == "approved"
    if request is not None and is_approved:
        # Any of the node's resume values may be a later rejection, so all of them are read before the write starts.
        with contextlib.suppress(GraphInterrupt):
            while True:
                await _record_decision(call.scope, request)
        if (await call.scope.operation(request.id)).state == "denied":
            # Under another run id the call would ask for approval anew, so it is answered as in the run that paused.
            call = replace(call, scope=replace(call.scope, run_id=request.run_id))

    while True:
        result = await call.execute()
        request = await call.awaited_operation(result)
        if request is None:
            return result
        if request.state == "awaiting_approval" or (request.state == "approved" and is_approved):
            # In the second case, it was executed after its approval and could not start, as when it is held.
            await _record_decision(call.scope, request)
        # Otherwise it was decided just after this execution, and the next one will find that.
        is_approved = request.state == "approved"


class _Decision(NamedTuple):
    operation: Operation
    approved: bool
    by: str
    reason: str | None


async def _record_decision(scope: RunScope, request: Operation) -> None:
    """Record the node's resume values up to the next one for this operation. Raises `GraphInterrupt` if it has none."""
    question = describe_request(request)
    while True:
        decision = await _read_decision(scope, request, interrupt(question))
        question = describe_request(request)
        if decision is None:
            question["error"] = f"Nothing was decided on this operation: {_HOW_TO_RESUME}."
            continue
        if decision.approved:
            await scope.approve(decision.operation, by=decision.by, hint=_HOW_TO_RESUME)
        else:
            with contextlib.suppress(ValueError):  # The write has started, and the model will read its real result.
                await scope.deny(decision.operation, by=decision.by, reason=decision.reason, hint=_HOW_TO_RESUME)
        if decision.operation.id == request.id:
            return


async def _read_decision(scope: RunScope, request: Operation, value: object) -> _Decision | None:
    """None if the resume value has the wrong shape, or names no operation of this run."""
    operation_id = read_field(value, "operation_id")
    approved = read_field(value, "approved")
    by = read_field(value, "by")
    reason = read_field(value, "reason")
    if not (isinstance(approved, bool) and isinstance(by, str) and by.strip()):
        return None
    candidates = [request] if operation_id == request.id else await scope.operations()
    for operation in candidates:
        if operation.id == operation_id:
            return _Decision(operation, approved, by, None if reason is None else str(reason))
    return None
