"""A runtime as an MCP server: it lists the runtime's tools, and passes each call to the runtime.

MCP has no runs or turns, and a server never learns whether its reply arrived. So a retry and a second wish look alike.
To tell them apart, a write tool gets one more optional argument, `after_operation`, in which the client quotes the id
of the last write that it has seen. The server passes that id on, and the runtime decides whether the write runs.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server

from callwarden._internals import RuntimeView, ToolView
from callwarden.integrations.mcp._default_resource import with_default_resource
from callwarden.integrations.mcp._replies import AFTER_OPERATION, reply_with_error, reply_with_result
from callwarden.ledger._digests import MCP_CONVERSATION, MCP_RUN_PREFIX
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._events import logger
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._turn import Turn
from callwarden.runtime.writes._history import McpClient
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Write
from callwarden.tools._errors import DefinitionError, refusal
from callwarden.tools._tool import Tool

_AFTER_OPERATION_SCHEMA = {
    "type": "string",
    "description": "Only for a further write that the user wants on top of an earlier one with this tool or on this "
    "record: the operation_id from that one's result. Never add or change it when retrying.",
}
_BAD_AFTER_OPERATION = refusal(
    "INVALID_ARGUMENTS", f"{AFTER_OPERATION}: expected the operation_id of an earlier result, as text"
)
_NO_LEDGER = refusal("BUSY", "The ledger cannot be read. This call did nothing, but an earlier one may have.")


class Service:
    """Answers MCP requests for one caller. It keeps nothing between requests but the ledger.

    Args:
        window: Seconds after a write during which a related call that does not quote its id counts as a retry.
    """

    def __init__(self, runtime: Runtime, *, caller: Caller | None, deps: Any, window: float) -> None:
        self._caller = RuntimeView(runtime).require_caller(caller)
        self._deps = deps
        self._window = window
        self._with_after_operation = _tools_that_need_after_operation(runtime.tools)
        self._runtime = RuntimeView(runtime).copy_with(tools=[with_default_resource(tool) for tool in runtime.tools])
        self._reader_of = cache(lambda tool: ToolView(tool).declared_shape_reader())
        self._writes_in_flight: set[asyncio.Task[types.CallToolResult]] = set()
        self._definitions = [
            _definition(tool, with_after_operation=tool.name in self._with_after_operation)
            for tool in runtime.tools
            if ToolView(tool).scopes <= self._caller.scopes
        ]
        self.server: Server[Any] = Server(
            "callwarden", version=version("callwarden"), on_list_tools=self._list_tools, on_call_tool=self._call_tool
        )

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Opens the ledger. Leaving the block waits for the writes in flight, each of which has its timeout."""
        async with self._runtime:
            try:
                yield
            finally:
                if self._writes_in_flight:
                    await asyncio.wait(self._writes_in_flight)

    async def _list_tools(self, ctx: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(self._definitions))

    async def _call_tool(self, ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        tool = RuntimeView(self._runtime).registry.get(params.name)
        arguments = dict(params.arguments or {})
        if tool is None:
            return reply_with_result(await self._execute(params.name, arguments))
        if not isinstance(tool.effect, Write):
            return reply_with_result(await self._execute(params.name, self._to_wire(tool, arguments)))

        # A write that is cut short becomes unknown. So it goes on if its client gives up, and a retry gets its result.
        task = asyncio.create_task(self._write(tool, arguments, has_key=tool.effect.key is not None))
        self._writes_in_flight.add(task)
        task.add_done_callback(self._writes_in_flight.discard)
        return await asyncio.shield(task)

    async def _write(self, tool: Tool, arguments: dict[str, Any], *, has_key: bool) -> types.CallToolResult:
        quoted_id = None if _declares_after_operation(tool) else arguments.pop(AFTER_OPERATION, None)
        if not isinstance(quoted_id, str | None):
            return reply_with_error(_BAD_AFTER_OPERATION)
        client = McpClient(acknowledged=quoted_id or None, window=self._window)
        try:
            result = await self._execute(tool.name, self._to_wire(tool, arguments), client)
        except LedgerError as error:
            logger.error("%s", error)
            return reply_with_error(_NO_LEDGER)
        return reply_with_result(result, takes_after_operation=tool.name in self._with_after_operation, has_key=has_key)

    async def _execute(self, name: str, arguments: dict[str, Any], client: McpClient | None = None) -> Result:
        """Each call of a write is a run of its own. `client` is None for any other call."""
        call_id = f"{MCP_RUN_PREFIX}{secrets.token_hex(12)}"
        turn = Turn(
            calls=[Call(id=call_id, name=name, arguments=arguments)],
            caller=self._caller,
            key=call_id,
            deps=self._deps,
            run_id=None if client is None else call_id,
            conversation_id=MCP_CONVERSATION,
            knowledge=client,
        )
        [result] = await RuntimeView(self._runtime).execute_turn(turn)
        return result

    def _to_wire(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """Turn a client's arguments into what a model would send for them in strict mode, which the runtime expects.

        A client is shown the declared schema, where "42" is text and null is null. In strict mode, the first may be a
        number as JSON text, and the second may ask for the default.
        """
        view = ToolView(tool)
        if not view.is_converted:
            return arguments
        try:
            self._reader_of(tool).decode(arguments)
            return view.to_wire(arguments)
        except (Invalid, TooLarge, RecursionError):
            return arguments  # The runtime will tell the client what is wrong with them.


def _tools_that_need_after_operation(tools: tuple[Tool, ...]) -> frozenset[str]:
    """The names of the writes that the runtime can take for a retry. Raises `DefinitionError` if the name is in use.

    A setter never counts as a retry. A key tells a tool's own calls apart, so a keyed tool needs the argument only if
    another tool may write to its resource.
    """
    writes = [(tool, tool.effect) for tool in tools if isinstance(tool.effect, Write) and tool.effect.dedupe]
    with_resource = [tool.name for tool, _ in writes if ToolView(tool).resource_of is not None]
    names = set()
    for tool, effect in writes:
        may_share_resource = tool.name in with_resource and len(with_resource) > 1
        if effect.key is not None and not may_share_resource:
            continue
        if _declares_after_operation(tool):
            raise DefinitionError(
                f"Tool {tool.name}: {AFTER_OPERATION} is reserved for MCP clients; rename that parameter."
            )
        names.add(tool.name)
    return frozenset(names)


def _declares_after_operation(tool: Tool) -> bool:
    return AFTER_OPERATION in ToolView(tool).schema.get("properties", ())


def _definition(tool: Tool, *, with_after_operation: bool) -> types.Tool:
    schema = {"properties": {}, **ToolView(tool).schema, "type": "object"}
    if with_after_operation:
        schema["properties"] = {**schema["properties"], AFTER_OPERATION: _AFTER_OPERATION_SCHEMA}
    if isinstance(tool.effect, Write):
        # A repeat of a keyed write or of a setter is harmless for ever. Any other is stopped only within the window.
        is_idempotent = tool.effect.key is not None or not tool.effect.dedupe
        hints = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=is_idempotent)
    else:
        hints = types.ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True)
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema, annotations=hints)
