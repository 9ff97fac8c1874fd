"""What the framework adapters share: reading the application's context, and taking one call down the pipeline."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from callwarden.ledger._digests import digest
from callwarden.ledger._operation import Operation, present
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._turn import CUT, Turn
from callwarden.runtime.writes._history import History
from callwarden.runtime.writes._identity import normal_arguments
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.wire._history import PastResult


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

    async def joined_requests(self) -> list[Operation]:
        """Those that another run proposed, that a call of this run has joined, and that have not started."""
        caller, run_id = self.caller, self.run_id or ""
        ledger = self.runtime._books
        records = await ledger.read(lambda tx: tx.operations.joined_by_run(caller.tenant, caller.user, run_id))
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


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a framework shows of the reply that a call came in."""

    history: History | None = None
    """The results that the model had been given when it wrote the reply."""
    turn: str | None = None
    """Text that all calls of the reply share, and no other reply of the run has."""
    position: int = 0
    """The call's place in the reply."""
    uses: int = 1
    """The replies so far that used this call's id. It tells a reused id from a retry, and outlives serialization."""
    reply_id: str | None = None
    """Tells a reused call id from a retry when earlier replies have been trimmed from the history."""
    cut: bool = False
    """The reply was cut short or filtered."""


class PastReply(NamedTuple):
    """One of the model's replies in a framework's messages."""

    calls: Sequence[Call]
    id: str | None
    cut: bool


def origin_of(call_id: str, messages: Iterable[PastReply | PastResult]) -> Origin:
    """Find the latest reply that has this call, and the results that came before that reply."""
    origin = Origin()
    uses: Counter[str] = Counter()
    arguments: dict[str, object] = {}
    results: list[PastResult] = []
    for message in messages:
        if isinstance(message, PastResult):
            results.append(message._replace(arguments=arguments.get(message.call_id)))
            continue
        call_ids = [call.id for call in message.calls]
        uses.update(set(call_ids))
        arguments.update((call.id, call.arguments) for call in message.calls)
        if call_id in call_ids:
            # A reply may have no id, and a history may be trimmed, so its calls are part of what tells it apart.
            calls = [(call.id, uses[call.id], call.name, normal_arguments(call.arguments)) for call in message.calls]
            origin = Origin(
                history=History(tuple(results)),
                turn=json.dumps([message.id, calls]),
                position=call_ids.index(call_id),
                uses=uses[call_id],
                reply_id=message.id,
                cut=message.cut,
            )
    return origin


@dataclass(frozen=True)
class Proposal:
    """One call. A framework hands them over one by one, so each goes down the pipeline alone."""

    scope: Scope
    call: Call
    origin: Origin = Origin()

    async def execute(self, *, recall_only: bool = False, prepare_only: bool = False, can_pause: bool = True) -> Result:
        scope, origin = self.scope, self.origin
        turn = Turn(
            calls=[self.call],
            caller=scope.caller,
            key=digest("framework", self.call.id, max(origin.uses, 1)),
            reply=digest(origin.reply_id) if origin.reply_id else "",
            deps=scope.deps,
            run_id=scope.run_id,
            conversation_id=scope.conversation_id,
            knowledge=origin.history,
            group=None if origin.turn is None else digest("framework turn", scope.run_id, origin.turn),
            first_position=origin.position,
            refused={0: CUT} if origin.cut else {},
            recall_only=recall_only,
            prepare_only=prepare_only,
            can_pause=can_pause,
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
