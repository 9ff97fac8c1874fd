"""`callwarden console`: serves a web page on a ledger, on loopback."""

import contextlib
import os
import secrets
import socket
import sys
from typing import Annotated

import typer

from callwarden.cli._common import InputError, need_extra, printable, say
from callwarden.cli._ledger_options import ByOption, LedgerOption, TenantOption, login, on_ledger

app = typer.Typer()

_HOST = "127.0.0.1"


@app.command()
def console(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65_535, help="0 takes any free port.")] = 0,
    by: ByOption = None,
) -> None:
    """Serve a web page for approvals and unknown operations, on this machine only."""
    for module in ("starlette", "uvicorn", "jinja2"):
        need_extra(module, "console")
    import uvicorn

    from callwarden.console._app import make_app

    token, by = secrets.token_urlsafe(32), by or login()
    with on_ledger(ledger) as runtime, _listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            make_app(runtime, tenant=tenant, by=by, token=token),
            access_log=False,  # it would print the token
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        say(f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}")
        print(printable(f"Whoever has this link decides for {tenant} as {by}. Ctrl-C stops."), file=sys.stderr)
        uvicorn.Server(config).run([listener])


def _listen(port: int) -> socket.socket:
    """Listening starts before the link is printed, so that the link works at once."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; try another --port") from None
    # Connections inherit it. Without it, a page's body waits some 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
