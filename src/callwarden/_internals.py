"""The one way from the edges into the private parts of `Tool`, `Runtime`, `Agent` and `Result`.

The edges are the command line, the console, the integrations, the test kit, the contract tools, the evaluations and
the demo. They need more than the public API offers, such as a copy of a runtime with other tools. They get it here,
so that the core can rename or reshape its private parts and mend this file alone. Ruff's rule SLF001 refuses any
other use of a private attribute in an edge.

A view is a thin wrapper that holds no state of its own. Make one where it is needed: `ToolView(tool).validate(sent)`.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from callwarden.agent._cancelling import record_cancellation
from callwarden.ledger._operation import public_operation
from callwarden.runtime._decisions import StaleDecision
from callwarden.runtime._sync import run_sync
from callwarden.runtime.writes._edits import checked_edit
from callwarden.schema._strict import Reader
from callwarden.tools._parameters import TypedParameters

if TYPE_CHECKING:
    from callwarden.agent._agent import Agent
    from callwarden.agent._entries import Entry
    from callwarden.agent._options import Prompt
    from callwarden.agent._run import ModelError
    from callwarden.agent._steps import Steps
    from callwarden.ledger._notices import NoticeSummary
    from callwarden.ledger._operation import Operation
    from callwarden.ledger._runs import RunSummary
    from callwarden.ledger._totals import LimitUsage
    from callwarden.ledger.sql._address import Address
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._run_store import StoredRun
    from callwarden.runtime._journal import Journal
    from callwarden.runtime._runtime import Runtime
    from callwarden.runtime._turn import Turn
    from callwarden.tools._calls import Result
    from callwarden.tools._context import Caller, Context
    from callwarden.tools._effects import Retry
    from callwarden.tools._tool import Tool

__all__ = [
    "AgentView",
    "RuntimeView",
    "StaleDecision",
    "ToolView",
    "envelope",
    "retry_advice",
    "retry_delay",
    "run_sync",
    "sent_arguments",
]

T = TypeVar("T")
Output = TypeVar("Output")


def envelope(result: Result) -> dict[str, Any]:
    """What the model reads, parsed: `{"ok": true, "data": ...}` or `{"ok": false, "error": ...}`."""
    return result._envelope


def sent_arguments(result: Result) -> str | Mapping[str, Any]:
    """The arguments of the call that this result answers, as the model sent them. They may not even be JSON."""
    return result._sent


def retry_advice(error: ModelError) -> tuple[bool, float]:
    """Whether the same request may succeed later, and the seconds that the server asked us to wait first, or 0."""
    return error._transient, error._retry_after or 0.0


def retry_delay(retry: Retry, failures: int, jitter: float) -> float:
    """Seconds of backoff after that many failures. `jitter` is a random number from 0 up to 1."""
    return retry._delay(failures, jitter)


class ToolView:
    """A tool's whole declaration, and the steps that the runtime takes with its arguments.

    Attributes:
        wire_name: The name that the model sees. It differs from `tool.name` when the API would refuse that one.
        typed: Whether the schema was made from Python types, and not given as JSON Schema.
        is_converted: Whether the schema was converted to strict mode, so that a model may send another shape.
        declared_resource: The `resource` option as it was written: a template, a callback or None.
        resource_of: A function of `(ctx, args)` that names a call's resource, or None if the tool declares none.
        key_of: The same, for the key of a write.

    The other attributes are the options of `@tool`, with their defaults filled in.
    """

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self.wire_name = tool._wire_name
        self.typed = isinstance(tool._parameters, TypedParameters)
        self.is_converted = tool._conversion is not None
        self.strict = tool._strict
        self.scopes = tool._scopes
        self.after = tool._after
        self.approval = tool._approval
        self.may_pause = tool._may_pause
        self.has_rule = tool._require is not None
        self.limits = tool._limits
        self.hide = tool._hide
        self.editable = tool._editable
        self.max_output = tool._max_output
        self.declared_resource = tool._options.get("resource")
        self.resource_of = tool._resource
        self.key_of = tool._key
        self.is_async = tool._is_async

    @property
    def schema(self) -> dict[str, Any]:
        """The parameters as declared, before their conversion to strict mode. Copy the schema before changing it."""
        return self._tool._declared

    def to_wire(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Turn valid arguments of the declared shape into what a model would send for them."""
        conversion = self._tool._conversion
        return conversion.encode(arguments) if conversion else arguments

    def declared_shape_reader(self) -> Reader:
        """A new reader, whose `decode` raises unless arguments fit the declared schema. Keep it: making one is slow."""
        return Reader(self.schema, typed=self._tool._parameters._typed)

    def validate(self, sent: str | Mapping[str, Any]) -> dict[str, Any]:
        """The values that the handler would get. Raises `ToolError`, or whatever a user's validator raises."""
        return self._tool._validate(sent)

    def to_json(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Validated arguments as JSON values."""
        return self._tool._plain(args)

    def fingerprint(self, args: Mapping[str, Any]) -> str:
        """A digest of validated arguments, which is the same for arguments that the runtime takes for equal."""
        return self._tool._fingerprint(args)

    def call_handler(self, ctx: Context[Any], args: Mapping[str, Any]) -> Any:
        """Call the handler with no guard at all. An async handler gives an awaitable."""
        return self._tool._invoke(ctx, args)

    def copy_with(self, **changes: Any) -> Tool:
        """A tool with the same parameters, and another `handler(ctx, args)`, `effect` or options of `@tool`."""
        return self._tool._replace(**changes)


class RuntimeView:
    """A runtime's tools and ledger, and the entry points below `execute`.

    Attributes:
        registry: Finds a tool by either of its names, and says whether any tool writes.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.registry = runtime._registry

    @property
    def ledger_address(self) -> Address | None:
        """Where the ledger is, or None for a runtime that has none."""
        ledger = self._runtime._ledger
        return None if ledger is None else ledger.address

    @property
    def has_authorize(self) -> bool:
        return self._runtime._services.authorize is not None

    def copy_with(self, **changes: Any) -> Runtime:
        """A runtime with some arguments of `Runtime(...)` changed. Unless `ledger` is one, the two share a ledger."""
        return self._runtime._replace(**changes)

    def on_existing_ledger(self, location: str | None) -> Runtime:
        """A copy that refuses to create its ledger. `location` is a path or a URL; None means the runtime's own."""
        from callwarden.ledger.sql._address import parse
        from callwarden.ledger.sql._ledger import Ledger

        address = self._runtime._required_ledger.address if location is None else parse(location)
        return self.copy_with(ledger=Ledger(address, lease=30, create=False))

    def deciding_only_if(self, precondition: Callable[[Operation], bool]) -> Runtime:
        """A copy whose `approve`, `deny`, `resolve` and `release` first test the operation, in their own transaction.

        They raise `StaleDecision` if the test fails, or if the decision had been made already.
        """
        return self._runtime._only_if(precondition)

    async def with_changed_arguments(self, operation: Operation, changes: Mapping[str, Any], deps: Any) -> Operation:
        """The operation as `approve(arguments=changes)` would leave its arguments and its preview. Records nothing.

        Raises `ValueError` for changes that `approve` would refuse.
        """
        record = await self._runtime._get(operation.id, operation.caller.tenant)
        edit = await checked_edit(self._runtime._services, record, changes, deps)
        return dataclasses.replace(operation, arguments=edit.arguments, preview=edit.preview)

    def require_caller(self, caller: Caller | None) -> Caller:
        """The caller to act for. Raises `TypeError` if there is none and a tool writes."""
        return self._runtime._require(caller)

    async def execute_turn(self, turn: Turn) -> list[Result]:
        """Like `execute`, for an adapter that has to say for itself what identifies the turn."""
        return await self._runtime._execute(turn)

    async def read_ledger(self, query: Callable[[Transaction], T]) -> T:
        """Run a query in one read-only transaction."""
        return await self._runtime._required_ledger.read(query)

    async def limit_usage(self, tenant: str, is_wanted: Callable[[LimitUsage], bool], most: int) -> list[LimitUsage]:
        """What is used of the tenant's limits, the total with the latest write first."""
        from callwarden.ledger.sql._total_upkeep import limit_usage

        def query(tx: Transaction) -> list[LimitUsage]:
            return list(itertools.islice(filter(is_wanted, limit_usage(tx.connection, tenant)), most))

        return await self.read_ledger(query)

    async def read_run(self, tenant: str, user: str | None, run_id: str) -> tuple[StoredRun | None, list[Operation]]:
        """A run and the operations that it made, without waiting for a worker that holds it.

        Only an agent stores its runs. For a run of the application's own loop, there are operations and no run.
        """

        def query(tx: Transaction) -> tuple[StoredRun | None, list[Operation]]:
            records = tx.operations.of_run(tenant, user, run_id)
            return tx.runs.read(tenant, user, run_id), [public_operation(record) for record in records]

        return await self.read_ledger(query)

    async def operations_of_calls(self, caller: Caller, run_id: str) -> list[Operation]:
        """The operations that a run made, and the unstarted ones of other runs that its calls have joined."""

        def query(tx: Transaction) -> list[Operation]:
            made = tx.operations.of_run(caller.tenant, caller.user, run_id)
            joined = tx.operations.joined_by_run(caller.tenant, caller.user, run_id)
            return [public_operation(record) for record in (*made, *joined)]

        return await self.read_ledger(query)

    async def requests_of_conversation(self, caller: Caller, conversation_id: str) -> list[Operation]:
        """Those of its operations that have asked for approval, in whatever state they are now, oldest first."""
        records = await self.read_ledger(
            lambda tx: tx.operations.of_conversation(caller.tenant, caller.user, conversation_id)
        )
        return [public_operation(record) for record in records if record.preview is not None]

    async def last_sent_for_call(self, operation: Operation, call_id: str) -> str:
        """Of the operations that one call of this operation's turn has had, the newest one's arguments as they came.

        A call has several if a framework has let a reviewer replace its arguments.
        """
        caller = operation.caller
        records = await self.read_ledger(lambda tx: tx.operations.of_run(caller.tenant, caller.user, operation.run_id))
        [own] = [record for record in records if record.id == operation.id]
        later = [each for each in records if each.turn == own.turn and each.call_ids[0] == call_id]
        return (own, *later)[-1].sent

    async def runs(
        self,
        tenant: str,
        *,
        status: str | None = None,
        user: str | None = None,
        after: int | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> list[RunSummary]:
        """A page of the tenant's runs, of every agent. `after` is the `seq` of the last one on the page before."""
        return await self.read_ledger(
            lambda tx: tx.run_listing.page(
                tenant, status=status, user=user, after=after, limit=limit, newest_first=newest_first
            )
        )

    async def count_runs(self, tenant: str, status: str) -> int:
        return await self.read_ledger(lambda tx: tx.run_listing.count(tenant, status))

    async def run_summary(self, tenant: str, user: str | None, run_id: str) -> RunSummary | None:
        return await self.read_ledger(lambda tx: tx.run_listing.find(tenant, user, run_id))

    async def cancel_run(self, caller: Caller, run_id: str) -> None:
        """Like `Agent.cancel`, without the agent. A worker, or the next resume, then ends the run's journal."""
        await self._runtime._required_ledger.write(lambda tx: record_cancellation(tx, caller, run_id))

    async def undelivered_notices(
        self, tenant: str | None, *, after: int | None = None, limit: int | None = None
    ) -> list[NoticeSummary]:
        """A page of them, oldest first. None means all tenants, and `after` is as for `runs`."""
        return await self.read_ledger(lambda tx: tx.notices.page(tenant, after=after, limit=limit))

    async def count_undelivered_notices(self, tenant: str) -> int:
        return await self.read_ledger(lambda tx: tx.notices.count(tenant))

    def hold_run(
        self, caller: Caller, run_id: str, conversation_id: str | None = None, *, create: bool = False
    ) -> AbstractAsyncContextManager[Journal]:
        """Take the lease on a run for the length of a block, and give its journal to append to."""
        return self._runtime._journal(caller, run_id, conversation_id, create)

    def log_crash(self, what: str, error: Exception) -> None:
        """Log an exception of the application. Its text is left out unless the runtime has `log_exceptions`."""
        self._runtime._services.reporter.crashed(what, error)


class AgentView(Generic[Output]):
    """An agent's settings, and the parts of a run for code that drives the loop one turn at a time."""

    def __init__(self, agent: Agent[Output]) -> None:
        self._agent = agent

    @property
    def has_output_type(self) -> bool:
        """Whether the agent has `output=`, so that its answers are JSON and not prose."""
        return self._agent._setup.shape is not None

    @property
    def shows_receipts_instead(self) -> bool:
        """Whether the agent has `receipts="instead"`."""
        return self._agent._setup.receipts_instead

    def copy_with(self, **changes: Any) -> Agent[Output]:
        """An agent with some arguments of `Agent(...)` changed."""
        return self._agent._replace(**changes)

    async def client(self) -> Any:
        """The SDK client, made from the environment if none was given. Raises `ModelError` if that fails."""
        return await self._agent._setup.endpoint.clients.get()

    def steps(self, caller: Caller | None, deps: Any, run_id: str | None, conversation_id: str | None = None) -> Steps:
        """The steps of one run (ask the model, execute the calls, judge the answer), for the engine to take."""
        return self._agent._steps(caller, deps, run_id, conversation_id)

    def stored_steps(self, run_id: str, caller: Caller | None, deps: Any) -> Steps:
        """The same, for a run that is already in the ledger."""
        return self._agent._stored_steps(run_id, caller, deps)

    def start_entry(
        self, prompt: Prompt, tool_choice: str | Tool, allowed: Iterable[str | Tool] | None, locale: str | None = None
    ) -> Entry:
        """The first entry of a run's journal. It checks its arguments as `Agent.run` does."""
        return self._agent._start(prompt, tool_choice, allowed, locale)
