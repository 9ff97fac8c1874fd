"""Telling a client's retry from a new write, although MCP has no runs and never confirms that a reply arrived.

The only proof that a client knows of a write is that it quotes the operation's id, which is random. So for a
window of time, a user's last success on a record answers in the place of any new write there, unless the call
carries that receipt. All of it is read from the ledger: connections and processes play no part.
"""

import inspect
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from callwarden.ledger._marks import digest, equal_mark, held_link, marks, owner_mark
from callwarden.ledger._record import Record
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger.sql import _precedents
from callwarden.ledger.sql._database import Transaction
from callwarden.ledger.sql._tables import clock
from callwarden.tools._context import Caller, Context
from callwarden.tools._effects import Write
from callwarden.tools._tool import Tool

CONVERSATION = "mcp"


def with_resource(tool: Tool, caller: Caller) -> Tool:
    """A write with neither key nor resource gets one: all of this user's calls of it may be the same wish."""
    if not isinstance(tool.effect, Write) or tool.effect.key is not None or not tool.effect.dedupe:
        return tool
    declared, fallback = tool._resource, f"mcp:{tool.name}:{caller.user or ''}"
    if declared is None:
        return tool._replace(resource=fallback.replace("{", "{{").replace("}", "}}"))
    if not callable(tool._options.get("resource")):
        return tool

    def settled(found: Any) -> Any:
        return fallback if found is None else found

    async def awaited(found: Any) -> Any:
        return settled(await found)

    def locate(ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        found = declared(ctx, args)
        return awaited(found) if inspect.isawaitable(found) else settled(found)

    return tool._replace(resource=locate)


@dataclass(frozen=True)
class Place:
    """Where a call stands in the ledger. With `sent`, it is an earlier call's turn, to be executed again."""

    run_id: str
    call_id: str
    sent: str | None = None


@dataclass(kw_only=True)
class Retries:
    """One call of a write."""

    caller: Caller
    tool: Tool
    guarded: bool
    """Its definition offers the client a place for a receipt."""
    receipt: str | None
    window: float
    unacknowledged: str | None = None
    """The id of the success that answered in the call's place."""

    def place(self, fingerprint: str, tx: Transaction) -> Place:
        """The turn of an equal call that is pending, in flight or lately denied; else a new one."""
        tenant = self.caller.tenant
        equal = equal_mark(owner_mark(tenant, self.caller.user), self.tool.name, fingerprint)
        for id in _precedents.unfinished(tx, tenant, equal):
            record, now = tx.operations.get(id, tenant=tenant)
            lapsed = record.state == "expired" or (record.state == "denied" and now - _ended(record) > self.window)
            if record.conversation_id != CONVERSATION or lapsed:
                continue
            if not self._past_its_hold(tx, record):
                return Place(record.run_id, record.call_ids[0], record.sent)
            if record.identity is not None:  # by which a new turn finds it; a setter must be approved anew
                return Place(record.run_id, new_call_id(), record.sent)
        # Equal calls that arrive together share a run, and so one request for approval. A run ends with its window.
        period = int(clock(tx.connection) // self.window)
        return Place(f"mcp_{digest(equal, self.receipt, period)}", new_call_id())

    def _past_its_hold(self, tx: Transaction, record: Record) -> bool:
        """Whether the client knows of the success that held this approved call. Its old turn stays refused for good."""
        if record.state not in UNSTARTED:
            return False
        of = marks(record)
        holder = tx.operations.recall(held_link(of.run, record.call_ids[0], of.equal), "")
        if holder is None or holder.state != "succeeded":
            return False
        if not holder.untold and (holder.id == self.receipt or not self.guarded):
            return True
        self.unacknowledged = holder.id if self.guarded else None
        return False

    def precedent(self, tx: Transaction, draft: Record) -> Record | None:
        """The success that this call may be a retry of. It runs inside the claim, so no write can slip in between."""
        of, self.unacknowledged = marks(draft), None
        if draft.identity is None or of.subject is None:
            return None
        found = _precedents.last_success(tx, of)
        if found is None or found == self.receipt:
            return None
        last, now = tx.operations.get(found, tenant=draft.tenant)
        if now - _ended(last) > self.window or (draft.keyed and last.tool == draft.tool):  # its key tells them apart
            return None
        self.unacknowledged = last.id
        return last


def new_call_id() -> str:
    return f"mcp_{secrets.token_hex(12)}"


def _ended(record: Record) -> float:
    """Not `updated`, which each replay moves."""
    return max([*(a.ended or a.started for a in record.attempts), *(ruling.at for ruling in record.rulings)])
