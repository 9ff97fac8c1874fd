"""Keeps a connection to one MCP server, and lets any event loop or thread list and call its tools.

The SDK's client must be entered and left by one task, and cancels that task when its transport fails. So each
`_Connection` has a task of its own, on the process's background event loop. `Link` hands all its work to that loop.

Every call is preceded by a listing of the tools. A listing is safe to repeat, so that is where a dead connection is
noticed and replaced. A call is never repeated, and only goes out on the connection that gave its listing: a server that
was restarted in between may have other tools.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.types.methods import validate_server_result
from pydantic_core import to_json

from callwarden.runtime._sync import background_loop

T = TypeVar("T")
Reply: TypeAlias = types.CallToolResult | types.InputRequiredResult

MAX_PAGES = 1000
MAX_TOOLS = 10_000
CLOSING_WAIT = 10  # In seconds. The SDK needs up to 6.5 to kill a server that ignores both its input's end and SIGTERM.
# Seconds to wait before continuing a request. The wait doubles up to the second value, as in the SDK's own client.
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 0.25
_UNCHECKED_TOOLS = "callwarden/tools"  # The key of a page's `_meta` under which its tools get past the SDK.
_CLOSED = "the connection was closed"


class ServerUnavailable(ConnectionError):
    """The server cannot be reached, or cannot list its tools. The text is for developers, not for a model."""


class _Connection:
    """One connection, from the handshake to the end of the server's process. Creating it starts to connect."""

    def __init__(self, server: Any, headers: Mapping[str, str] | None) -> None:
        self._cancel_scope = anyio.CancelScope()
        self._client: Client | None = None
        self._connected_or_failed = asyncio.Event()
        self._failure = _CLOSED
        self._last_http_status = 200
        self.calls_in_progress = 0
        self.task = asyncio.create_task(self._stay_connected(server, headers))

    async def _stay_connected(self, server: Any, headers: Mapping[str, str] | None) -> None:
        try:
            with self._cancel_scope:
                async with self._connect(server, headers) as client:
                    self._client = client
                    self._connected_or_failed.set()
                    await anyio.sleep_forever()
        except Exception as error:
            status = self._last_http_status
            self._failure = f"it answered HTTP {status}" if status >= 300 else _describe(error)
        finally:
            self._client = None
            self._connected_or_failed.set()

    @contextlib.asynccontextmanager
    async def _connect(self, server: Any, headers: Mapping[str, str] | None) -> AsyncIterator[Client]:
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(server, str):
                http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [self._note_status]})
                await stack.enter_async_context(http)
                server = streamable_http_client(server, http_client=http, keep_open_on_network_error=True)
            # A write that happened must not become unknown because its output does not match a schema.
            client = Client(server, cache=None, validate_tool_results=False, middleware=[_pass_tools_unchecked])
            yield await stack.enter_async_context(client)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which is what tells a wrong token from a wrong path."""
        self._last_http_status = response.status_code

    async def client(self) -> Client:
        """The SDK's client, once it has connected. Raises `ServerUnavailable`."""
        await self._connected_or_failed.wait()
        if self._client is None:
            raise ServerUnavailable(self._failure)
        return self._client

    def close(self) -> None:
        """Start to disconnect. `task` ends when that is done."""
        self._cancel_scope.cancel()


class ToolListing(NamedTuple):
    """A server's tools at one moment."""

    entries: list[Any]
    """One for each tool, as the server sent it. It may be malformed."""
    connection: _Connection


class Link:
    """The way to one server, over as many connections as it takes. `timeout` is in seconds, for one listing."""

    def __init__(self, server: Any, headers: Mapping[str, str] | None, timeout: float) -> None:
        self._server = server
        self._headers = headers
        self._timeout = timeout
        self.closed = False
        """While it is set, no new connection is made."""
        self._reset(None)

    async def list_tools(self) -> ToolListing:
        """The server's tools now. Connects if need be. Raises `ServerUnavailable`."""
        return await self._on_background_loop(self._shared_listing())

    async def call_tool(self, listing: ToolListing, name: str, arguments: dict[str, Any], meta: Any) -> Reply:
        """Make one call on the connection that gave the listing. The caller must set a timeout.

        Raises `ServerUnavailable` only if nothing was sent.
        """
        return await self._on_background_loop(self._call_tool(listing.connection, name, arguments, meta))

    async def close(self) -> None:
        """Disconnect, even from a server that has calls in progress."""
        self.closed = True
        await self._on_background_loop(self._close())

    def _reset(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self._connection: _Connection | None = None
        self._listing_task: asyncio.Task[ToolListing] | None = None
        self._abandoned: set[_Connection] = set()
        """The connections that take no new calls, and have not ended yet."""

    async def _on_background_loop(self, work: Coroutine[Any, Any, T]) -> T:
        loop = background_loop()
        if loop is not self._loop:  # A forked process has a new loop, and must not use its parent's connection.
            self._reset(loop)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    # The methods below run on the background loop.

    async def _shared_listing(self) -> ToolListing:
        """Calls that come together wait for one listing. It goes on if they give up, as a server may start slowly."""
        if self._listing_task is None or self._listing_task.done():
            self._listing_task = asyncio.create_task(self._list_or_reconnect())
            self._listing_task.add_done_callback(_ignore_error)
        return await asyncio.shield(self._listing_task)

    async def _list_or_reconnect(self) -> ToolListing:
        try:
            async with asyncio.timeout(self._timeout):
                if self._connection is not None:
                    with contextlib.suppress(Exception):
                        return await _read_all_pages(self._connection)
                    self._abandon_connection()
                if self.closed:
                    raise ServerUnavailable(_CLOSED)
                self._connection = _Connection(self._server, self._headers)
                return await _read_all_pages(self._connection)
        except Exception as error:
            self._abandon_connection()
            too_slow = f"it did not list its tools within {self._timeout:g} s"
            raise ServerUnavailable(too_slow if isinstance(error, TimeoutError) else _describe(error)) from error

    def _abandon_connection(self) -> None:
        """Stop using the connection. A server that cannot list may only be busy with a write, so its calls may end."""
        connection = self._connection
        if connection is None:
            return
        self._connection = None
        self._abandoned.add(connection)
        connection.task.add_done_callback(lambda _: self._abandoned.discard(connection))
        if not connection.calls_in_progress:
            connection.close()

    async def _call_tool(self, connection: _Connection, name: str, arguments: dict[str, Any], meta: Any) -> Reply:
        if connection is not self._connection:
            raise ServerUnavailable(_CLOSED)
        connection.calls_in_progress += 1
        try:
            return await _call_to_the_end(await connection.client(), name, arguments, meta)
        finally:
            connection.calls_in_progress -= 1
            was_abandoned = connection is not self._connection
            if was_abandoned and not connection.calls_in_progress:
                connection.close()

    async def _close(self) -> None:
        self._abandon_connection()
        for connection in self._abandoned:
            connection.close()
        if self._abandoned:
            await asyncio.wait([connection.task for connection in self._abandoned], timeout=CLOSING_WAIT)


async def _call_to_the_end(client: Client, name: str, arguments: dict[str, Any], meta: Any) -> Reply:
    """Send a call, and continue it for as long as the server asks for nothing but that.

    A server may answer with a `requestState` in place of a result. Sending that state back continues the same call, and
    is not a second one. A reply that also asks for input, such as a user's answer, is returned as it is.
    """
    state = None
    pause = _FIRST_PAUSE
    while True:
        # `client.call_tool` would continue it too, but it also sends a call again after some errors.
        reply = await client.session.call_tool(
            name, arguments, meta=meta, request_state=state, allow_input_required=True
        )
        if isinstance(reply, types.CallToolResult) or reply.input_requests:
            return reply
        state = reply.request_state
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


async def _read_all_pages(connection: _Connection) -> ToolListing:
    """Follow the cursors to the end of the list.

    By the protocol, an empty string is a cursor like any other. But some servers send one to mean "no more pages". So
    it is followed, and the list ends there if the server refuses it or has no new tool to give for it.
    """
    client = await connection.client()
    entries: list[Any] = []
    cursor = None
    used_cursors: set[str] = set()
    for _ in range(MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                return ToolListing(entries, connection)
            raise
        on_page = (page.meta or {})[_UNCHECKED_TOOLS]
        has_started_over = cursor == "" and bool(on_page) and on_page == entries[: len(on_page)]
        if has_started_over:
            return ToolListing(entries, connection)
        entries += on_page
        if len(entries) > MAX_TOOLS:
            raise ServerUnavailable(f"it lists more than {MAX_TOOLS} tools")
        if page.next_cursor is None or page.next_cursor == cursor == "":
            return ToolListing(entries, connection)
        cursor = page.next_cursor
        if cursor in used_cursors:
            raise ServerUnavailable("its list of tools never ends, as a cursor came twice")
        used_cursors.add(cursor)
    raise ServerUnavailable(f"its list of tools has more than {MAX_PAGES} pages")


async def _pass_tools_unchecked(message: Any, send: Any) -> Any:
    """A middleware for the SDK's client, which moves a page's tools into its `_meta`, where the SDK does not look.

    The SDK refuses a whole page for one malformed tool, and is slow to check them. It is left only the tools that it
    has to know: those with arguments that it must copy into HTTP headers.
    """
    page = await send(message)
    if message.method != "tools/list" or not isinstance(page.get("tools"), list):
        return page
    with_headers = []
    for tool in page["tools"]:
        if b"x-mcp-header" in to_json(tool):
            with contextlib.suppress(ValueError):  # A malformed one is not left for the SDK either.
                validate_server_result(message.method, message.context.protocol_version, {**page, "tools": [tool]})
                with_headers.append(tool)
    return {**page, "tools": with_headers, "_meta": {_UNCHECKED_TOOLS: page["tools"]}}


def _ignore_error(task: asyncio.Task[Any]) -> None:
    """Read a task's error, or asyncio would log it when no call was left to wait for the task."""
    if not task.cancelled():
        task.exception()


def _describe(error: BaseException) -> str:
    """Why the server cannot be used, for a developer."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ServerUnavailable):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {str(error)[:200]}"
