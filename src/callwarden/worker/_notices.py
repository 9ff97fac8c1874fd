"""`Notice`, and how one is made from the row that names its operation or its run."""

import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from callwarden.agent._agent import Agent
from callwarden.agent._receipts import locale_of
from callwarden.agent._run import Run
from callwarden.agent._state import RunState
from callwarden.agent._stored_runs import stored_run
from callwarden.ledger._notices import NoticeRecord
from callwarden.ledger._operation import Operation, caller_of, public_operation
from callwarden.ledger._record import OperationRecord
from callwarden.runtime.receipts._receipt import Receipt
from callwarden.tools._context import Caller
from callwarden.tools._hide import hide
from callwarden.tools._receipt_options import DEFAULT_LOCALE
from callwarden.worker._application import Callbacks


@dataclass(frozen=True, kw_only=True)
class Notice:
    """Says that something has happened which no call has told the application. It is delivered at least once."""

    id: str
    """The same on each delivery, so that a receiver can ignore a repeat."""
    type: str
    """`operation.` and the state that it entered, `run.finished` or `run.given_up`. More types may come."""
    tenant: str
    """The tenant of its operation or run."""
    operation: Operation | None = None
    """As it stands at this delivery, so its state may be later than the one in `type`."""
    run: Run[Any] | None = None
    """For a notice about a run. Exactly one of `operation` and `run` is set."""
    receipts: tuple[Receipt, ...] = ()
    """What the customer can be told now: the operation's receipt, or one for each write of the run."""
    created_at: datetime
    """When the change was stored, in UTC."""


@dataclass(kw_only=True)
class NoticeReader:
    """Makes the `Notice` for a stored row, from its operation or run as that stands now."""

    agent: Agent[Any]
    """Reads the runs that notices are about."""
    callbacks: Callbacks
    is_for_webhook: bool
    """Whether the notices go to a URL. They then carry no receipt, since a receipt may quote a result."""

    async def read(self, record: NoticeRecord) -> Notice | None:
        """None if its operation or run has just been deleted."""
        ledger = self.agent.runtime._required_ledger
        notice = partial(Notice, id=record.id, type=record.type, created_at=datetime.fromtimestamp(record.created, UTC))
        if record.operation is not None:
            operation = await ledger.read(lambda tx: tx.notices.operation_of(record))
            if operation is None:
                return None
            if self.is_for_webhook:
                return notice(tenant=operation.tenant, operation=_with_masked_preview(operation))
            receipt = await self._receipt(operation)
            return notice(tenant=operation.tenant, operation=public_operation(operation), receipts=(receipt,))

        summary = await ledger.read(lambda tx: tx.run_listing.with_seq(record.run))
        if summary is None:
            return None
        async with self._deps_for_receipts(summary.head.caller) as deps:
            run = await stored_run(self.agent._setup, summary, deps)
        return notice(tenant=summary.head.tenant, run=run, receipts=() if self.is_for_webhook else tuple(run.receipts))

    async def _receipt(self, operation: OperationRecord) -> Receipt:
        """In the language of the operation's run. An application with its own loop stores no run, and gets English."""
        runtime = self.agent.runtime
        run = await runtime._required_ledger.read(
            lambda tx: tx.runs.read(operation.tenant, operation.user, operation.run_id)
        )
        locale = DEFAULT_LOCALE if run is None else locale_of(RunState(run.entries))
        async with self._deps_for_receipts(caller_of(operation)) as deps:
            return await runtime.receipt(operation.id, tenant=operation.tenant, locale=locale, deps=deps)

    @contextlib.asynccontextmanager
    async def _deps_for_receipts(self, caller: Caller) -> AsyncIterator[Any]:
        """Only a tool's `receipt` callback needs them. Without them a receipt is plainer, but is still delivered."""
        runtime = self.agent.runtime
        deps = None
        async with contextlib.AsyncExitStack() as stack:
            if any(callable(tool._receipt) for tool in runtime.tools):
                try:
                    deps = await stack.enter_async_context(self.callbacks.deps_for(caller))
                except Exception as error:
                    runtime._services.reporter.crashed("deps", error)
            yield deps


def _with_masked_preview(operation: OperationRecord) -> Operation:
    """A tool that declares no preview gets one that quotes the arguments. An argument may be a hidden field."""
    public = public_operation(operation)
    start = f"{operation.tool} {{"
    if not (operation.hide and operation.preview and operation.preview.startswith(start)):
        return public
    arguments = json.dumps(hide(operation.arguments, operation.hide), ensure_ascii=False)
    return replace(public, preview=f"{operation.tool} {arguments}")
