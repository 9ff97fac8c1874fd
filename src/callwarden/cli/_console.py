"""`callwarden console`: serves the operator's web pages for one tenant of a ledger, on this machine only."""

import contextlib
import difflib
import secrets
from typing import Annotated

import typer

from callwarden import Runtime
from callwarden._internals import RuntimeView, run_sync
from callwarden.cli._errors import require_extra
from callwarden.cli._ledger_options import ByOption, LedgerOption, TenantOption, login_name, runtime_on_ledger
from callwarden.cli._loopback import base_url, listen
from callwarden.cli._output import print_note, print_text
from callwarden.cli._target_options import DepsOption
from callwarden.cli._targets import load_deps_per_caller, load_runtime
from callwarden.console import Reviewer

app = typer.Typer()

_TENANTS_COMPARED = 1000


@app.command()
def console(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65_535, help="0 takes any free port.")] = 0,
    by: ByOption = None,
    target: Annotated[
        str | None,
        typer.Option("--target", metavar="TARGET", help="The tools, to change arguments and to ask the service."),
    ] = None,
    deps: DepsOption = None,
) -> None:
    """Serve a web page for approvals and unknown operations, on this machine only."""
    require_extra("console", "starlette", "uvicorn", "jinja2")
    import uvicorn

    from callwarden.console._app import create_local_app

    token = secrets.token_urlsafe(32)
    operator = by or login_name()
    # Whoever can start this can also run `ops approve`, so there is nothing to gain by refusing their own requests.
    reviewer = Reviewer(tenant=tenant, name=operator, may_approve_own=True)
    tools = None if target is None else load_runtime(target)
    with runtime_on_ledger(ledger, tools) as runtime, listen(port) as listener, contextlib.suppress(KeyboardInterrupt):
        hint = _hint_about_tenant(runtime, tenant)
        config = uvicorn.Config(
            create_local_app(runtime, reviewer=reviewer, token=token, deps=load_deps_per_caller(deps)),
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
        if hint is not None:
            print_note(hint)
        uvicorn.Server(config).run([listener])


def _hint_about_tenant(runtime: Runtime, tenant: str) -> str | None:
    """A tenant with no operation may be new, so the console still starts. More often, its name is mistyped."""
    from callwarden.ledger.sql._browsing import Browser

    view = RuntimeView(runtime)
    if run_sync(view.read_ledger(lambda tx: Browser(tx.connection).has_operations(tenant))):
        return None
    known = run_sync(view.read_ledger(lambda tx: Browser(tx.connection).tenants(_TENANTS_COMPARED)))
    if not known:
        return "This ledger holds no operation yet, for any tenant. Is it the right one?"

    def likeness(name: str) -> float:
        return difflib.SequenceMatcher(None, name.casefold(), tenant.casefold()).ratio()

    nearest = ", ".join(map(repr, sorted(known, key=likeness, reverse=True)[:3]))
    return f"This ledger holds no operation for the tenant {tenant!r}. The nearest that it has: {nearest}."
