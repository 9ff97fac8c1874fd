"""Serving over stdio, or over HTTP on loopback behind a token.

Both run on the background loop, where an async target or `--deps` has made its connections.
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

SHUTDOWN_WAIT = 5  # seconds for open requests; writes are then waited for without their clients


def serve_stdio(service: Service, wire: TextIO) -> None:
    """Until the client closes standard input."""

    async def serve() -> None:
        async with service.running(), stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
            await service.server.run(incoming, outgoing, service.server.create_initialization_options())

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the SDK's wait for a line of input cannot be cancelled
    run_sync(serve())


def serve_http(service: Service, listener: socket.socket, token: str, announce: Callable[[], None]) -> None:
    """Until a signal. Without sessions, a client goes on across a restart. The SDK checks Host and Origin."""
    app = service.server.streamable_http_app(host="127.0.0.1", stateless_http=True, json_response=True)
    config = uvicorn.Config(
        _behind(token, app), log_config=None, ws="none", proxy_headers=False, timeout_graceful_shutdown=SHUTDOWN_WAIT
    )
    server = uvicorn.Server(config)

    async def serve() -> None:
        async with service.running():
            announce()
            await server.serve([listener])

    with server.capture_signals():  # only this thread gets them
        run_sync(serve())


def _behind(token: str, app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        answer = app
        if scope["type"] != "lifespan":
            scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), token.encode()):
                answer = PlainTextResponse("This server needs its token.", 401, {"WWW-Authenticate": "Bearer"})
        await answer(scope, receive, send)

    return guard
