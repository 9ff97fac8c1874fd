"""`callwarden mcp serve`: offers a target's tools to any MCP client, over stdio or over HTTP on this machine."""

import os
import secrets
from typing import Annotated

import typer

from callwarden.cli._durations import parse_duration
from callwarden.cli._errors import InputError, require_extra
from callwarden.cli._loopback import base_url, listen
from callwarden.cli._output import reserve_stdout
from callwarden.cli._target_options import (
    CallerScopeOption,
    CallerTenantOption,
    CallerUserOption,
    DepsOption,
    TargetArgument,
    make_caller,
)
from callwarden.cli._targets import load_deps, load_runtime

app = typer.Typer(name="mcp", help="Offer tools to MCP clients.", no_args_is_help=True)

_TOKEN_VARIABLE = "CALLWARDEN_MCP_TOKEN"
_MIN_TOKEN_LENGTH = 16


@app.command()
def serve(
    target: TargetArgument,
    tenant: CallerTenantOption = None,
    user: CallerUserOption = None,
    scope: CallerScopeOption = None,
    deps: DepsOption = None,
    window: Annotated[
        str, typer.Option(metavar="DURATION", help="For how long after a write a call can be its retry.")
    ] = "1d",
    http: Annotated[
        bool, typer.Option("--http", help=f"Serve HTTP on loopback. The token is ${_TOKEN_VARIABLE}, or a new one.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(metavar="P", min=0, max=65535, help="With --http; by default, a free one.")
    ] = None,
) -> None:
    """Serve the target's tools over stdio or HTTP, for one caller. A client's retry never repeats a write."""
    require_extra("mcp", "mcp")
    if port is not None and not http:
        raise InputError("--port needs --http")
    window_seconds = parse_duration(window, "--window")
    if window_seconds <= 0:
        raise InputError("--window is zero, which would let every retry run again; give a duration such as 1h")
    given_token = _take_token_from_environment() if http else None
    listener = listen(port or 0) if http else None
    stdout = reserve_stdout()  # Over stdio it carries the protocol, which a handler's `print` would corrupt.
    runtime = load_runtime(target)
    caller = make_caller(runtime, tenant, user, scope or [])

    from callwarden.integrations.mcp._server import Service
    from callwarden.integrations.mcp._transports import serve_http, serve_stdio

    service = Service(runtime, caller=caller, deps=load_deps(deps), window=window_seconds)
    if listener is None:
        serve_stdio(service, stdout)
        return
    token = given_token or secrets.token_urlsafe(32)
    shown_token = f"${_TOKEN_VARIABLE}" if given_token else token  # The user's own secret is never printed.
    greeting = f"URL: {base_url(listener)}/mcp\nAuthorization: Bearer {shown_token}"
    serve_http(service, listener, token, lambda: print(greeting, file=stdout, flush=True))


def _take_token_from_environment() -> str | None:
    """The variable is removed, so that no process that a handler starts inherits the token."""
    token = os.environ.pop(_TOKEN_VARIABLE, None)
    if token is None:
        return None
    token = token.strip()
    is_visible_ascii = all("!" <= character <= "~" for character in token)
    if len(token) < _MIN_TOKEN_LENGTH or not is_visible_ascii:
        needed = f"{_MIN_TOKEN_LENGTH} or more ASCII characters and no space"
        raise InputError(f"{_TOKEN_VARIABLE} needs {needed}; unset it to get one")
    return token
