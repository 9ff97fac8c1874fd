"""A runtime as an MCP server: its declarations as tool definitions, and its results as replies."""

import asyncio
import contextlib
import json
import secrets
from collections.abc import AsyncIterator
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server

from callwarden.integrations.mcp._retries import with_resource
from callwarden.ledger._digests import MCP_CONVERSATION, MCP_RUN_PREFIX
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._events import logger
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._turn import Turn
from callwarden.runtime.writes._history import McpClient
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._strict import Reader
from callwarden.tools import _envelope
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Write
from callwarden.tools._errors import DefinitionError, ToolError, refusal
from callwarden.tools._tool import Tool

RECEIPT = "after_operation"

_RECEIPT_SCHEMA = {
    "type": "string",
    "description": "Only for a further write that the user wants on top of an earlier one with this tool or on this "
    "record: the operation_id from that one's result. Never add or change it when retrying.",
}
_BAD_RECEIPT = refusal("INVALID_ARGUMENTS", f"{RECEIPT}: expected the operation_id of an earlier result, as text")
_NO_LEDGER = refusal("BUSY", "The ledger cannot be read. This call did nothing, but an earlier one may have.")
# The usual messages forbid the call, which here, unlike in a run, is the client's only way to learn more.
_MESSAGES = {
    "APPROVAL_REQUIRED": "Not done yet: a person must approve it first.",
    "OUTCOME_UNKNOWN": "It may or may not have happened, and must be checked.",
    "IN_PROGRESS": "This very operation is still running.",
}
_CHECKING = (
    "Tell the user neither that it succeeded nor that it failed, and try no other way. The same call, unchanged, "
    "can be sent later: it gives the outcome, or runs the write if that is then known not to have happened."
)
_NEXT = {
    "APPROVAL_REQUIRED": "Tell the user that it awaits approval, which no tool can give. Once it is approved, "
    "send the same call again, unchanged: it then runs once.",
    "APPROVAL_DENIED": "Tell the user that it was refused, and try no other way.",
    "OUTCOME_UNKNOWN": _CHECKING,
    "IN_PROGRESS": _CHECKING,
    "HELD": "Tell the user that an earlier operation must be checked first, and try no other way.",
    "CONFLICT": "Tell the user what the message says of the earlier operation. This call did nothing.",
}


class Service:
    """Answers MCP requests for one caller. It keeps nothing between them but the ledger."""

    def __init__(self, runtime: Runtime, *, caller: Caller | None, deps: Any, window: float) -> None:
        self._caller, self._deps, self._window = runtime._require(caller), deps, window
        self._guarded = _guarded(runtime.tools)
        self._runtime = runtime._replace(tools=[with_resource(tool) for tool in runtime.tools])
        self._reader = cache(lambda tool: Reader(tool._declared, typed=tool._parameters._typed))
        self._writes: set[asyncio.Task[dict[str, Any]]] = set()
        usable = [tool for tool in runtime.tools if tool._scopes <= self._caller.scopes]
        self._listed = {tool.name: _describe(tool, guarded=tool.name in self._guarded) for tool in usable}
        self.server: Server[Any] = Server(
            "callwarden", version=version("callwarden"), on_list_tools=self._list, on_call_tool=self._call
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Opens the ledger. Leaving waits for the writes in flight, each of which has its timeout."""
        async with self._runtime:
            try:
                yield
            finally:
                if self._writes:
                    await asyncio.wait(self._writes)

    async def _list(self, ctx: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._listed.values()))

    async def _call(self, ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        tool, arguments = self._runtime._registry.get(params.name), dict(params.arguments or {})
        if tool is None or not isinstance(tool.effect, Write):
            sent = arguments if tool is None else self._for_wire(tool, arguments)
            return _reply(_advised(await self._execute(params.name, sent)))
        # A client that gives up must not cut a write short: finished, it is a fact that its retry can be told.
        task = asyncio.create_task(self._write(tool, arguments))
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        return _reply(await asyncio.shield(task))

    async def _write(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        receipt = None if RECEIPT in tool._declared.get("properties", ()) else arguments.pop(RECEIPT, None)
        if not isinstance(receipt, str | None):
            return _refused(_BAD_RECEIPT)
        sent = self._for_wire(tool, arguments)
        try:
            result = await self._execute(tool.name, sent, McpClient(acknowledged=receipt or None, window=self._window))
        except LedgerError as error:
            logger.error("%s", error)
            return _refused(_NO_LEDGER)
        envelope = result._envelope
        has_key = isinstance(tool.effect, Write) and tool.effect.key is not None
        is_repeatable_replay = "replayed" in envelope and not has_key
        was_stopped_as_retry = "may_repeat" in envelope.get("error", {}).get("earlier", ())
        return _advised(
            result, wants_receipt=tool.name in self._guarded and (is_repeatable_replay or was_stopped_as_retry)
        )

    async def _execute(self, name: str, sent: Any, client: McpClient | None = None) -> Result:
        """MCP has no runs, so each call of a write is a run of its own. `client` is None for a read."""
        call_id = f"{MCP_RUN_PREFIX}{secrets.token_hex(12)}"
        turn = Turn(
            calls=[Call(id=call_id, name=name, arguments=sent)],
            caller=self._caller,
            key=call_id,
            deps=self._deps,
            run_id=None if client is None else call_id,
            conversation_id=MCP_CONVERSATION,
            knowledge=client,
        )
        return (await self._runtime._execute(turn))[0]

    def _for_wire(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """Clients see the declared schema, where "42" is text and null is null. The strict form may read them apart."""
        with contextlib.suppress(Invalid, TooLarge, RecursionError):
            if tool._conversion is not None:
                self._reader(tool).decode(arguments)
                return tool._conversion.encode(arguments)
        return arguments


def _guarded(tools: tuple[Tool, ...]) -> frozenset[str]:
    """The writes that can be stopped for want of a receipt."""
    writes = [(tool, tool.effect) for tool in tools if isinstance(tool.effect, Write) and tool.effect.dedupe]
    shared = sum(tool._resource is not None for tool, _ in writes) > 1
    guarded = [tool for tool, effect in writes if effect.key is None or (shared and tool._resource is not None)]
    for tool in guarded:
        if RECEIPT in tool._declared.get("properties", ()):
            raise DefinitionError(f"Tool {tool.name}: {RECEIPT} is reserved for MCP clients; rename that parameter.")
    return frozenset(tool.name for tool in guarded)


def _describe(tool: Tool, *, guarded: bool) -> types.Tool:
    schema = {"properties": {}, **tool._declared, "type": "object"}
    if guarded:
        schema["properties"] = {**schema["properties"], RECEIPT: _RECEIPT_SCHEMA}
    if isinstance(effect := tool.effect, Write):
        # Only a key, or a setter, makes a repeat harmless for ever; the guard against retries has a window.
        repeatable = effect.key is not None or not effect.dedupe
        hints = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=repeatable)
    else:
        hints = types.ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True)
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema, annotations=hints)


def _advised(result: Result, *, wants_receipt: bool = False) -> dict[str, Any]:
    """The envelope, with the operation's id and with what to do next."""
    envelope = result._envelope
    if result.operation_id is not None:
        envelope["operation_id"] = result.operation_id
    if result.status in ("awaiting_approval", "unknown") and result.code in _MESSAGES:
        envelope["error"]["message"] = _MESSAGES[result.code]
    if wants_receipt:
        envelope["next"] = (
            "Tell the user what was already done; this call did nothing more. Only if the user wants a further "
            f'write on top of that one, send this call with {RECEIPT}="{result.operation_id}".'
        )
    elif result.status != "succeeded":
        envelope["next"] = _NEXT.get(result.code or "") or _after_failure(envelope)
    return envelope


def _after_failure(envelope: dict[str, Any]) -> str:
    if envelope["error"]["retryable"]:
        return "This call did nothing. Correct it if the message says how, and send it again."
    return "This call did nothing. Tell the user why, and do not send it again as it is."


def _refused(error: ToolError) -> dict[str, Any]:
    envelope: dict[str, Any] = json.loads(_envelope.failure(error))
    return envelope | {"next": _after_failure(envelope)}


def _reply(envelope: dict[str, Any]) -> types.CallToolResult:
    # A lone surrogate cannot be sent as UTF-8, and would take the connection down with it.
    text = json.dumps(envelope, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()
    return types.CallToolResult(
        content=[types.TextContent(text=text)], structured_content=json.loads(text), is_error=not envelope["ok"]
    )
