"""Puts the console together: its routes, behind its guard.

A request goes from `_guard.py` to a function in `pages/`, which is given a `Visit`, reads the ledger for the reviewer's
tenant, and fills a template.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from callwarden._internals import RuntimeView
from callwarden.console._guard import VISIT, Guard
from callwarden.console._problems import Problem
from callwarden.console._reviewer import Reviewer
from callwarden.console._templates import templates
from callwarden.console._visit import Site, Visit
from callwarden.console.pages import _export, _lists, _operation, _run
from callwarden.ledger._errors import LedgerError
from callwarden.worker._application import check_deps

if TYPE_CHECKING:
    from callwarden import Runtime

# Any other host name is refused, because a foreign site can point its own name at 127.0.0.1 (DNS rebinding).
# Any port is allowed, because an SSH tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


def create_app(runtime: Runtime, *, identify: Callable[[Request], Any], deps: Any, login_url: str | None) -> ASGIApp:
    """The console behind an application's own login."""
    if RuntimeView(runtime).ledger_address is None:
        raise TypeError("The console shows a ledger, and this runtime has none; give it Runtime(..., ledger=...).")
    if not callable(identify):
        raise TypeError(f"identify is {identify!r}; give a function of a request that returns a Reviewer or None.")
    check_deps(deps, TypeError)
    return Guard(_routes(), Site(runtime=runtime, deps=deps, templates=templates(), login_url=login_url), identify)


def create_local_app(runtime: Runtime, *, reviewer: Reviewer, token: str, deps: Any = None) -> ASGIApp:
    """The console of `callwarden console`: whoever has the token, on this machine, is the one reviewer.

    The token travels in every address and never in a cookie: a browser sends a host's cookies to all its ports, and so
    to any other program that listens on loopback.
    """

    async def identify(request: Request) -> Reviewer:
        if not _LOOPBACK.fullmatch(request.headers.get("host", "")):
            raise Problem(403, "not_loopback")
        if not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
            raise Problem(403, "old_link")
        return reviewer

    return Guard(_routes(), Site(runtime=runtime, deps=deps, templates=templates(), token=token), identify)


def _routes() -> ASGIApp:
    routes = [
        _route("/", _lists.queue),
        _route("/interrupted", _lists.interrupted),
        _route("/notices", _lists.notices),
        _route("/operations", _lists.operations),
        _route("/operations/{id}", _operation.show),
        _route("/operations/{id}/whole", _operation.whole_values),
        _route("/operations/{id}/run", _run.of_operation),
        _route("/operations/{id}/{action}", _operation.act, method="POST"),
        _route("/operations/{id}/{action}", _operation.back_to_operation),
        _route("/runs", _lists.runs),
        _route("/run", _run.by_id),
        _route("/find", _run.find),
        _route("/export", _export.form),
        _route("/export.csv", _export.download),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys((Problem, HTTPException, LedgerError), _problem))
    app.router.redirect_slashes = False
    return app


def _route(path: str, page: Callable[..., Awaitable[Response]], *, method: str = "GET") -> Route:
    """`page` takes the visit, and then each `{parameter}` of the path."""
    names = re.findall(r"{(\w+)}", path)  # The path at which the console is mounted may have parameters of its own.

    async def endpoint(request: Request) -> Response:
        return await page(request.scope[VISIT], *(request.path_params[name] for name in names))

    return Route(path, endpoint, methods=[method])


async def _problem(request: Request, error: Exception) -> Response:
    visit: Visit = request.scope[VISIT]
    if isinstance(error, HTTPException):  # The router knows no such address, or no such method for it.
        error = Problem(error.status_code, "no_page", headers=error.headers)
    return visit.render_problem(error if isinstance(error, Problem) else Problem(503, "ledger", detail=str(error)))
