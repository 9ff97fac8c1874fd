"""`callwarden mcp serve`: offers a target's tools to any MCP client."""

import os
import secrets
import socket
from typing import Annotated

import typer

from callwarden.cli._common import InputError, load_deps, load_runtime, make_caller, need_extra, reserve_stdout
from callwarden.cli._durations import parse_duration

app = typer.Typer(name="mcp", help="Offer tools to MCP clients.", no_args_is_help=True)

TOKEN = "CALLWARDEN_MCP_TOKEN"
SHORTEST_TOKEN = 16


@app.command()
def serve(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="file.py:name or module:name.")],
    tenant: Annotated[str | None, typer.Option(metavar="T", help="The caller's tenant; writes need one.")] = None,
    user: Annotated[str | None, typer.Option(metavar="U", help="The caller's user.")] = None,
    scope: Annotated[list[str] | None, typer.Option(metavar="S", help="A scope of the caller; repeatable.")] = None,
    deps: Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it.")] = None,
    window: Annotated[
        str, typer.Option(metavar="DURATION", help="For how long after a write a call can be its retry.")
    ] = "1d",
    http: Annotated[
        bool, typer.Option("--http", help=f"Serve HTTP on loopback. The token is ${TOKEN}, or a new one.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(metavar="P", min=0, max=65535, help="With --http; by default, a free one.")
    ] = None,
) -> None:
    """Serve the target's tools over stdio or HTTP, for one caller. A client's retry never repeats a write."""
    need_extra("mcp", "mcp")
    if port is not None and not http:
        raise InputError("--port needs --http")
    if (seconds := parse_duration(window, "--window")) <= 0:
        raise InputError("--window is zero, which would let every retry run again; give a duration such as 1h")
    token = _given_token() if http else None
    listener = _listen(port or 0) if http else None
    wire = reserve_stdout()
    runtime = load_runtime(target)
    caller = make_caller(runtime, tenant, user, scope or [])

    from callwarden.integrations.mcp._server import Service
    from callwarden.integrations.mcp._transports import serve_http, serve_stdio

    service = Service(runtime, caller=caller, deps=load_deps(deps), window=seconds)
    if listener is None:
        serve_stdio(service, wire)
        return
    secret = token or secrets.token_urlsafe(32)
    greeting = f"URL: http://127.0.0.1:{listener.getsockname()[1]}/mcp\nAuthorization: Bearer "
    greeting += f"${TOKEN}" if token else secret
    serve_http(service, listener, secret, lambda: print(greeting, file=wire, flush=True))


def _given_token() -> str | None:
    """Taken out of the environment, so that no process that a handler starts inherits it."""
    if (token := os.environ.pop(TOKEN, None)) is None:
        return None
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not all("!" <= letter <= "~" for letter in token):
        raise InputError(f"{TOKEN} needs {SHORTEST_TOKEN} or more ASCII characters and no space; unset it to get one")
    return token


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
