"""What the three framework adapters share.

`RunScope` reads who is calling, and for which user message, from the context that the application gave its framework.
It also copies a person's approval or rejection from the framework into the ledger. `FrameworkCall` takes one call
through the runtime, which alone decides whether it runs.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from callwarden._internals import RuntimeView, ToolView, sent_arguments
from callwarden.integrations._origin import Origin
from callwarden.ledger._digests import digest
from callwarden.ledger._operation import Operation
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._turn import Turn, refused_by_ending
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._tool import Tool


def read_field(source: object, name: str, default: Any = None) -> Any:
    """A key of a mapping, or an attribute of any other object. Applications use both for their context."""
    if isinstance(source, Mapping):
        return source.get(name, default)
    return getattr(source, name, default)


def describe_request(operation: Operation) -> dict[str, Any]:
    """What a paused framework shows the approver. The values are JSON, so that any checkpointer can store them."""
    return {
        "operation_id": operation.id,
        "tool": operation.tool,
        "arguments": dict(operation.arguments),
        "preview": operation.preview,
        "state": operation.state,
    }


@dataclass(frozen=True, kw_only=True)
class RunScope:
    """The caller, ids and dependencies of one user message."""

    runtime: Runtime
    caller: Caller
    run_id: str | None
    conversation_id: str | None
    deps: Any
    results: list[Result] | None = None
    """The context's `callwarden_results`, where the application collects results to make receipts of."""

    @classmethod
    def from_context(
        cls, runtime: Runtime, context: object, *, given_as: str, conversation_id: str | None = None
    ) -> Self:
        """Read the application's context. Raises `TypeError` if it lacks what a write needs.

        Args:
            given_as: How this framework takes the context, for the error's message.
            conversation_id: The framework's own, which is used unless the context has one.
        """
        view = RuntimeView(runtime)
        caller = read_field(context, "caller")
        # No framework's own run id will do: each is new after a resume or a retry, or lasts a whole conversation.
        run_id = read_field(context, "run_id")
        if view.registry.has_writes and (caller is None or run_id is None):
            raise TypeError(
                f"This runtime has a write tool, so {given_as} needs `caller` and `run_id`, as attributes or keys. "
                "Give one run_id for each user message, and the same again when you retry or resume it."
            )
        given_conversation_id = read_field(context, "conversation_id")
        if given_conversation_id is not None:
            conversation_id = given_conversation_id
        check_ids(run_id=run_id, conversation_id=conversation_id)
        results = read_field(context, "callwarden_results")
        if not isinstance(results, list | None):
            raise TypeError(f"`callwarden_results` in {given_as} is a {type(results).__name__}; give an empty list.")
        return cls(
            runtime=runtime,
            caller=view.require_caller(caller),
            run_id=run_id,
            conversation_id=conversation_id,
            deps=read_field(context, "deps", context),
            results=results,
        )

    def collect(self, result: Result) -> None:
        """Add a final result to the application's list. A call that is executed again keeps its one place there."""
        if self.results is None or result.status == "awaiting_approval":
            return
        for position, earlier in enumerate(self.results):
            if _call_of(earlier) == _call_of(result):
                self.results[position] = result
                return
        self.results.append(result)

    async def operation(self, id: str) -> Operation:
        return await self.runtime.operation(id, tenant=self.caller.tenant)

    async def operations(self) -> list[Operation]:
        """The operations that this run made, and the unstarted ones of other runs that its calls have joined."""
        return await RuntimeView(self.runtime).operations_of_calls(self.caller, self.run_id or "")

    async def requests_of_conversation(self) -> list[Operation]:
        """The operations of the whole conversation that have asked for approval, oldest first."""
        if self.conversation_id is None:
            return []
        return await RuntimeView(self.runtime).requests_of_conversation(self.caller, self.conversation_id)

    async def approve(self, operation: Operation, *, by: str | None, hint: str) -> None:
        """Record a framework's approval. A decision that the ledger already has stands, and the model reads it.

        Raises `TypeError` if `by` names nobody. `hint` then says how this framework takes the name.
        """
        if operation.state != "awaiting_approval":
            return
        name = _require_name(by, operation, hint)
        with contextlib.suppress(ValueError):  # It was denied, or it expired, since it was read.
            await self.runtime.approve(operation.id, tenant=self.caller.tenant, by=name)

    async def deny(self, operation: Operation, *, by: str | None, reason: str | None, hint: str) -> None:
        """Record a framework's rejection. `by` and `hint` are as for `approve`.

        Raises `ValueError` if the write has started, because the framework would tell the model that it had not.
        """
        if operation.state in ("denied", "expired"):
            return
        name = _require_name(by, operation, hint)
        await self.runtime.deny(operation.id, tenant=self.caller.tenant, by=name, reason=reason)


def _call_of(result: Result) -> tuple[object, ...]:
    """What tells the calls of a run apart. The id alone does not, because some models give every call the same one."""
    return result.call_id, result.tool, sent_arguments(result)


def _require_name(by: str | None, operation: Operation, hint: str) -> str:
    if not (isinstance(by, str) and by.strip()):
        raise TypeError(f"Say who decided on operation {operation.id}: {hint}, or decide in the ledger first.")
    return by


@dataclass(frozen=True)
class FrameworkCall:
    """One call that a framework has handed over. The runtime executes it apart from the other calls of its reply."""

    scope: RunScope
    call: Call
    origin: Origin = field(default_factory=Origin)

    async def execute(self, *, can_pause: bool = True) -> Result:
        """Without `can_pause`, an approved write that cannot start now is withdrawn, and is not left waiting."""
        result = await self._result(can_pause=can_pause)
        self.scope.collect(result)
        return result

    async def prepare(self) -> Result:
        """Store a request for approval if the call needs one, but start no write."""
        return await self._result(prepare_only=True)

    async def result_from_ledger(self) -> Result:
        """What the ledger has for this very call. Nothing runs, and nothing is stored."""
        return await self._result(recall_only=True)

    async def own_operation(self) -> Operation | None:
        """The operation that this very call got earlier. No other can have been shown to its approver."""
        result = await self.result_from_ledger()
        if result.operation_id is None:
            return None
        return await self.scope.operation(result.operation_id)

    async def operation_to_reject(self) -> Operation | None:
        """The operation that a rejection of this call means, even if its run was resumed under another id.

        That is its own or else the conversation's latest request with this call's id, tool and arguments.
        """
        own = await self.own_operation()
        if own is not None:
            return own
        for request in reversed(await self.scope.requests_of_conversation()):
            if self.call.id in request.call_ids and self._has_proposed(request):
                return request
        return None

    def _has_proposed(self, operation: Operation) -> bool:
        validated = self._validated()
        if validated is None:
            return False
        tool, arguments = validated
        return tool.name == operation.tool and ToolView(tool).to_json(arguments) == operation.proposed

    def fingerprint(self) -> str | None:
        """A digest that is equal for arguments that mean the same. None if they are not valid."""
        validated = self._validated()
        return None if validated is None else ToolView(validated[0]).fingerprint(validated[1])

    def _validated(self) -> tuple[Tool, dict[str, Any]] | None:
        """Its tool and its validated arguments. None if the runtime would refuse either."""
        tool = RuntimeView(self.scope.runtime).registry.get(self.call.name)
        try:
            return None if tool is None else (tool, ToolView(tool).validate(self.call.arguments))
        except Exception:  # An application's own validator may raise anything.
            return None

    async def awaited_operation(self, result: Result) -> Operation | None:
        """The operation that this result waits for, or None if the result is final."""
        if result.status != "awaiting_approval" or result.operation_id is None:
            return None
        return await self.scope.operation(result.operation_id)

    async def _result(self, *, recall_only: bool = False, prepare_only: bool = False, can_pause: bool = True) -> Result:
        scope = self.scope
        origin = self.origin
        runtime = RuntimeView(scope.runtime)
        turn = Turn(
            calls=[self.call],
            caller=scope.caller,
            # Stored operations are found again by these two digests, so their recipes may never change.
            key=digest("framework", self.call.id, origin.uses_of_call_id),
            reply=digest(origin.reply_id) if origin.reply_id else "",
            deps=scope.deps,
            run_id=scope.run_id,
            conversation_id=scope.conversation_id,
            knowledge=origin.history,
            group=None if origin.turn is None else digest("framework turn", scope.run_id, origin.turn),
            first_position=origin.position,
            refused=refused_by_ending(origin.ending, [self.call], runtime.registry),
            recall_only=recall_only,
            prepare_only=prepare_only,
            can_pause=can_pause,
        )
        [result] = await runtime.execute_turn(turn)
        return result
