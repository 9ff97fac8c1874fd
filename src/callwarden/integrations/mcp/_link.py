"""The connection to one MCP server. No wait on it is unbounded, and a dead one is replaced on the next listing.

The SDK's client must be entered and left by one task, and takes that task down when its transport fails. So it
has a task of its own, on the process's background loop, where any other loop or thread can reach it.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Mapping
from typing import Any, NamedTuple, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.types.methods import validate_server_result
from pydantic_core import to_json

from callwarden.runtime._sync import background_loop

T = TypeVar("T")

MAX_PAGES = 1000
MAX_TOOLS = 10_000
CLOSING_WAIT = 10  # seconds; the SDK needs up to 6.5 to kill a server that ignores both its input's end and SIGTERM
_RAW = "callwarden/tools"


class Unusable(ConnectionError):
    """The server cannot be reached, or cannot list its tools. The text is for developers, not for a model."""


class _Session:
    """One connection, from the handshake to the end of the server's process."""

    def __init__(self, server: Any, headers: Mapping[str, str] | None) -> None:
        self._scope = anyio.CancelScope()
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._failure = "the connection was closed"
        self._status = 200
        self.calls = 0
        self.task = asyncio.create_task(self._live(server, headers))

    async def _live(self, server: Any, headers: Mapping[str, str] | None) -> None:
        try:
            with self._scope:
                async with self._connect(server, headers) as self._client:
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self._failure = f"it answered HTTP {self._status}" if self._status >= 300 else _reason(error)
        finally:
            self._client = None
            self._settled.set()

    @contextlib.asynccontextmanager
    async def _connect(self, server: Any, headers: Mapping[str, str] | None) -> AsyncIterator[Client]:
        async with contextlib.AsyncExitStack() as stack:
            if isinstance(server, str):
                http = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks={"response": [self._note]})
                await stack.enter_async_context(http)
                server = streamable_http_client(server, http_client=http, keep_open_on_network_error=True)
            # A write that happened must not become unknown because its output strays from a schema.
            client = Client(server, cache=None, validate_tool_results=False, middleware=[_keep_raw])
            yield await stack.enter_async_context(client)

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK's errors leave out the status, which is what tells a wrong token from a wrong path."""
        self._status = response.status_code

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise Unusable(self._failure)
        return self._client

    def end(self) -> None:
        self._scope.cancel()


class Listing(NamedTuple):
    definitions: list[Any]
    """As the server sent them."""
    session: _Session


class Link:
    def __init__(self, server: Any, headers: Mapping[str, str] | None, timeout: float) -> None:
        self._server, self._headers, self._timeout = server, headers, timeout
        self.closed = False
        self._forget(None)

    def _forget(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self._loop = loop
        self._session: _Session | None = None
        self._listing: asyncio.Task[Listing] | None = None
        self._retired: set[_Session] = set()

    async def _at_home(self, work: Coroutine[Any, Any, T]) -> T:
        if (loop := background_loop()) is not self._loop:  # after a fork, the connection is the parent's
            self._forget(loop)
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, loop))

    async def listing(self) -> Listing:
        """The server's tools now. Raises `Unusable`."""
        return await self._at_home(self._shared_listing())

    async def call(self, after: Listing, name: str, arguments: dict[str, Any], meta: Any) -> types.CallToolResult:
        """Sends it at most once, and only on the connection that gave that listing. The caller bounds the wait."""
        return await self._at_home(self._call(after.session, name, arguments, meta))

    async def close(self) -> None:
        self.closed = True
        await self._at_home(self._close())

    async def _shared_listing(self) -> Listing:
        """Calls that come together wait for one listing, which goes on when they give up: a server may start slowly."""
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list())
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listing)

    async def _list(self) -> Listing:
        try:
            async with asyncio.timeout(self._timeout):
                if self._session is not None:
                    with contextlib.suppress(Exception):
                        return await _pages(self._session)
                    self._retire()
                if self.closed:
                    raise Unusable("the connection was closed")
                self._session = _Session(self._server, self._headers)
                return await _pages(self._session)
        except Exception as error:
            self._retire()
            late = f"it did not list its tools within {self._timeout:g} s"
            raise Unusable(late if isinstance(error, TimeoutError) else _reason(error)) from error

    def _retire(self) -> None:
        """A server that cannot list may only be busy with a write, so its calls are left to end first."""
        session, self._session = self._session, None
        if session is not None:
            self._retired.add(session)
            session.task.add_done_callback(lambda _: self._retired.discard(session))
            if not session.calls:
                session.end()

    async def _call(self, session: _Session, name: str, arguments: dict[str, Any], meta: Any) -> types.CallToolResult:
        if session is not self._session:
            raise Unusable("the connection was closed")
        session.calls += 1
        try:
            # Not `client.call_tool`, which sends a call again on some errors.
            return await (await session.client()).session.call_tool(name, arguments, meta=meta)
        finally:
            session.calls -= 1
            if session is not self._session and not session.calls:
                session.end()

    async def _close(self) -> None:
        self._retire()
        for session in self._retired:
            session.end()
        if self._retired:
            await asyncio.wait([session.task for session in self._retired], timeout=CLOSING_WAIT)


async def _pages(session: _Session) -> Listing:
    client = await session.client()
    found: list[Any] = []
    cursor, seen = None, set[str]()
    while len(seen) < MAX_PAGES:
        page = await client.list_tools(cursor=cursor)
        found += (page.meta or {})[_RAW]
        if len(found) > MAX_TOOLS:
            raise Unusable(f"it lists more than {MAX_TOOLS} tools")
        if not (cursor := page.next_cursor):
            return Listing(found, session)
        if cursor in seen:
            raise Unusable("its list of tools never ends, as a cursor came twice")
        seen.add(cursor)
    raise Unusable(f"its list of tools has more than {MAX_PAGES} pages")


async def _keep_raw(message: Any, send: Any) -> Any:
    """Take the definitions past the SDK, which refuses a whole page for one malformed tool, and is slow to check them.

    It needs only those whose arguments it must copy into HTTP headers.
    """
    page = await send(message)
    if message.method != "tools/list" or not isinstance(tools := page.get("tools"), list):
        return page
    needed = []
    for tool in tools:
        if b"x-mcp-header" in to_json(tool):
            with contextlib.suppress(ValueError):
                validate_server_result(message.method, message.context.protocol_version, {**page, "tools": [tool]})
                needed.append(tool)
    return {**page, "tools": needed, "_meta": {_RAW: tools}}


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, Unusable):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"{type(error).__name__}: {str(error)[:200]}"
