"""What the framework adapters share: reading the application's context, and taking one call down the pipeline."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from callwarden.ledger._marks import digest
from callwarden.ledger._operation import Operation, present
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._turn import CUT, Turn
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller


def read(context: object, name: str, default: Any = None) -> Any:
    return context.get(name, default) if isinstance(context, Mapping) else getattr(context, name, default)


def shown(operation: Operation) -> dict[str, Any]:
    """What a pause says about its operation, as JSON values, which any checkpointer can store."""
    return {
        "operation_id": operation.id,
        "tool": operation.tool,
        "arguments": dict(operation.arguments),
        "preview": operation.preview,
    }


@dataclass(frozen=True, kw_only=True)
class Scope:
    """One user message, as the application's context describes it."""

    runtime: Runtime
    caller: Caller
    run_id: str | None
    conversation_id: str | None
    deps: Any

    @classmethod
    def of(cls, runtime: Runtime, context: object, *, given_as: str, conversation_id: str | None = None) -> Self:
        # No framework's own run id will do: each is new after a resume or a retry, or lasts a whole conversation.
        caller, run_id = read(context, "caller"), read(context, "run_id")
        if runtime._registry.has_writes and (caller is None or run_id is None):
            raise TypeError(
                f"This runtime has a write tool, so {given_as} needs `caller` and `run_id`, as attributes or keys. "
                "Give one run_id for each user message, and the same again when you retry or resume it."
            )
        if (own := read(context, "conversation_id")) is not None:
            conversation_id = own
        check_ids(run_id=run_id, conversation_id=conversation_id)
        return cls(
            runtime=runtime,
            caller=runtime._require(caller),
            run_id=run_id,
            conversation_id=conversation_id,
            deps=read(context, "deps", context),
        )

    async def operation(self, id: str) -> Operation:
        return await self.runtime.operation(id, tenant=self.caller.tenant)

    async def operations(self) -> list[Operation]:
        """Those that this run made."""
        caller, run_id = self.caller, self.run_id or ""
        records = await self.runtime._books.read(lambda tx: tx.operations.of_run(caller.tenant, caller.user, run_id))
        return [present(record) for record in records]

    async def approve(self, operation: Operation, *, by: str | None, hint: str) -> None:
        """Record a framework's approval. If the ledger has decided already, that stands, and the model reads it."""
        if operation.state == "awaiting_approval":
            name = _named(by, operation, hint)
            with contextlib.suppress(ValueError):
                await self.runtime.approve(operation.id, tenant=self.caller.tenant, by=name)

    async def deny(self, operation: Operation, *, by: str | None, reason: str | None, hint: str) -> None:
        """Record a framework's rejection. Raises `ValueError` once the write has started: it would mislead."""
        if operation.state not in ("denied", "expired"):
            name = _named(by, operation, hint)
            await self.runtime.deny(operation.id, tenant=self.caller.tenant, by=name, reason=reason)


def _named(by: str | None, operation: Operation, hint: str) -> str:
    if not (isinstance(by, str) and by.strip()):
        raise TypeError(f"Say who decided on operation {operation.id}: {hint}, or decide in the ledger first.")
    return by


@dataclass(frozen=True)
class Proposal:
    """One call. A framework hands them over one by one, so each is a turn of its own."""

    scope: Scope
    call: Call
    uses: int = 1
    """The replies so far that used this call's id. It tells a reused id from a retry, and outlives serialization."""
    cut: bool = False
    """Its reply was cut short or filtered."""
    reply_id: str | None = None
    """Tells a reused call id from a retry when earlier replies have been trimmed from the history."""

    async def execute(self, *, recall_only: bool = False, prepare_only: bool = False) -> Result:
        scope = self.scope
        turn = Turn(
            calls=[self.call],
            caller=scope.caller,
            key=digest("framework", self.call.id, max(self.uses, 1)),
            reply=digest(self.reply_id) if self.reply_id else "",
            deps=scope.deps,
            run_id=scope.run_id,
            conversation_id=scope.conversation_id,
            refused={0: CUT} if self.cut else {},
            recall_only=recall_only,
            prepare_only=prepare_only,
        )
        return (await scope.runtime._execute(turn))[0]

    async def recall(self) -> Operation | None:
        """The operation that this very call made before. Only that one can have been shown to an approver."""
        id = (await self.execute(recall_only=True)).operation_id
        return None if id is None else await self.scope.operation(id)

    async def pending(self, result: Result) -> Operation | None:
        """The operation that the result waits on, if it does."""
        if result.status != "awaiting_approval" or result.operation_id is None:
            return None
        return await self.scope.operation(result.operation_id)
