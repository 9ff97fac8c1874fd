"""Runs our MCP server over standard input and output, or over HTTP on loopback behind a token.

Both run on the library's background event loop. That is where the command line has awaited an async target or
`--deps`, so the connections that those made belong to it.
"""

import secrets
import signal
import socket
from collections.abc import Callable
from typing import TextIO

import anyio
import uvicorn
from mcp.server.stdio import stdio_server
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from callwarden.integrations.mcp._server import Service
from callwarden.runtime._sync import run_sync

# How long a shutdown waits for open requests. Writes in flight are still finished after that, without their clients.
_SHUTDOWN_SECONDS = 5


def serve_stdio(service: Service, stdout: TextIO) -> None:
    """Serve until the client closes standard input. `stdout` must carry nothing but the protocol."""

    async def serve() -> None:
        async with service.running(), stdio_server(stdout=anyio.wrap_file(stdout)) as (incoming, outgoing):
            await service.server.run(incoming, outgoing, service.server.create_initialization_options())

    # The SDK's wait for a line of input cannot be cancelled, so Ctrl-C has to end the process outright.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    run_sync(serve())


def serve_http(service: Service, listener: socket.socket, token: str, announce: Callable[[], None]) -> None:
    """Serve until a signal arrives. `announce` is called once the ledger is open."""
    # Without sessions, a client can go on after a restart. Given `host`, the SDK refuses a foreign Host or Origin.
    app = service.server.streamable_http_app(host="127.0.0.1", stateless_http=True, json_response=True)
    config = uvicorn.Config(
        _requiring_token(app, token),
        log_config=None,
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)

    async def serve() -> None:
        async with service.running():
            announce()
            await server.serve([listener])

    with server.capture_signals():  # Python delivers signals to this thread, and the server runs on another.
        run_sync(serve())


def _requiring_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _has_token(scope, token):
            await app(scope, receive, send)
            return
        refusal = PlainTextResponse("This server needs its token.", 401, {"WWW-Authenticate": "Bearer"})
        await refusal(scope, receive, send)

    return guard


def _has_token(scope: Scope, token: str) -> bool:
    scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode())
