"""`callwarden console`: serves the operator's web pages for one tenant of a ledger, on this machine only."""

import contextlib
import secrets
from typing import Annotated

import typer

from callwarden.cli._errors import require_extra
from callwarden.cli._ledger_options import ByOption, LedgerOption, TenantOption, login_name, runtime_on_ledger
from callwarden.cli._loopback import base_url, listen
from callwarden.cli._output import print_note, print_text

app = typer.Typer()


@app.command()
def console(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65_535, help="0 takes any free port.")] = 0,
    by: ByOption = None,
) -> None:
    """Serve a web page for approvals and unknown operations, on this machine only."""
    require_extra("console", "starlette", "uvicorn", "jinja2")
    import uvicorn

    from callwarden.console._app import make_app

    token = secrets.token_urlsafe(32)
    operator = by or login_name()
    with runtime_on_ledger(ledger) as runtime, listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        config = uvicorn.Config(
            make_app(runtime, tenant=tenant, by=operator, token=token),
            access_log=False,  # It would print the token, which is in every address.
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        print_text(f"{base_url(listener)}/?token={token}")
        print_note(f"Whoever has this link decides for {tenant} as {operator}. Ctrl-C stops.")
        uvicorn.Server(config).run([listener])
