"""What the framework adapters share: reading the application's context, and taking one call down the pipeline."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from callwarden.ledger._marks import asked_link, digest, equal_mark, held_link, marks, run_mark
from callwarden.ledger._operation import Operation, present
from callwarden.ledger._record import Record
from callwarden.ledger._states import UNSTARTED
from callwarden.runtime._runtime import Runtime, check_ids
from callwarden.runtime._turn import CUT, Precedent, Turn
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Write

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction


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

    async def shared_requests(self) -> list[Operation]:
        """Those that another run proposed under a key, that this run has proposed too, and that have not started."""
        tenant, user = self.caller.tenant, self.caller.user
        run = run_mark(tenant, user, self.run_id or "")

        def find(tx: Transaction) -> list[Operation]:
            store, found = tx.operations, []
            for state in UNSTARTED:
                for record in store.page(tenant=tenant, state=state, after=None, limit=None, newest_first=False):
                    if record.keyed and record.user == user and record.run_id != self.run_id:
                        asked = store.recall(asked_link(run, marks(record).equal), "")
                        found += [present(record)] if asked and asked.id == record.id else []
            return found

        return await self.runtime._books.read(find)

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


def _turn_key(call: Call, uses: int) -> str:
    return digest("framework", call.id, max(uses, 1))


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
    beside: Sequence[tuple[Call, int]] = ()
    """All the calls of its reply, each with its `uses`, where the framework shows them."""

    async def execute(self, *, recall_only: bool = False, prepare_only: bool = False) -> Result:
        scope, reply = self.scope, digest(self.reply_id) if self.reply_id else ""
        turn = Turn(
            calls=[self.call],
            caller=scope.caller,
            key=_turn_key(self.call, self.uses),
            reply=reply,
            deps=scope.deps,
            run_id=scope.run_id,
            conversation_id=scope.conversation_id,
            refused={0: CUT} if self.cut else {},
            recall_only=recall_only,
            prepare_only=prepare_only,
            precedent=None if recall_only else self._shared_hold(reply),
        )
        return (await scope.runtime._execute(turn))[0]

    def _shared_hold(self, reply: str) -> Precedent | None:
        """Finds the success that stopped another write of this reply.

        That call's `CONFLICT` has ended the hold, but the model wrote this one before it could read it.
        """
        registry, writes = self.scope.runtime._registry, set[tuple[str, str, str]]()
        if not ((own := registry.get(self.call.name)) and isinstance(own.effect, Write)):
            return None
        for call, uses in self.beside:
            if (tool := registry.get(call.name)) and isinstance(tool.effect, Write):
                with contextlib.suppress(Exception):  # a call that is not valid was never held
                    writes.add((_turn_key(call, uses), tool.name, tool._fingerprint(tool._validate(call.arguments))))

        def find(tx: Transaction, draft: Record) -> Record | None:
            from callwarden.ledger.sql import _precedents  # and so SQLAlchemy, which a runtime of reads never needs

            of = marks(draft)
            if of.subject is None or (draft.resource is not None and _precedents.last_success(tx, of) is None):
                return None
            holds = {of.subject, of.equal, of.thread} - {None}
            for key, name, fingerprint in writes:
                holder = tx.operations.recall(held_link(of.run, key, equal_mark(of.owner, name, fingerprint)), reply)
                if holder is None or (holder.tool, holder.fingerprint) == (name, fingerprint):
                    continue  # a replay frees the writes beside it
                if holder.state == "succeeded" and not holds.isdisjoint(marks(holder)):
                    return holder
            return None

        return find if len(writes) > 1 else None

    async def recall(self) -> Operation | None:
        """The operation that this very call made before. Only that one can have been shown to an approver."""
        id = (await self.execute(recall_only=True)).operation_id
        return None if id is None else await self.scope.operation(id)

    async def pending(self, result: Result) -> Operation | None:
        """The operation that the result waits on, if it does."""
        if result.status != "awaiting_approval" or result.operation_id is None:
            return None
        return await self.scope.operation(result.operation_id)
