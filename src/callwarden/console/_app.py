"""The console's web application: its routes, and what each page reads from the ledger.

It serves one tenant, and records every decision under one operator's name. A ledger may hold millions of operations,
so each page reads a bounded number of rows through an index, and no page counts them.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from markupsafe import Markup
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from callwarden._internals import RuntimeView, StaleDecision
from callwarden.agent._timeline import timeline
from callwarden.console import _text
from callwarden.console._decisions import ACTIONS, stamp, submit_decision
from callwarden.console._guard import Guard, _from_another_site
from callwarden.console._history import history
from callwarden.console._reviewer import Reviewer, call_application, rights_of
from callwarden.console._timeline import parse_if_object, run_timeline
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._states import MOVES

if TYPE_CHECKING:
    from callwarden import Operation, Runtime

INBOX_CARDS = 20  # The most pending operations on the first page, and the most unknown ones.
LIST_ROWS = 50
RUN_LINES = 200
MAX_FORM_BYTES = 100_000


def make_app(runtime: Runtime, *, tenant: str, by: str, token: str) -> ASGIApp:
    """The application. Every request must carry `token`, and decisions are recorded as made by `by`."""
    stylesheet = (files("callwarden.console") / "templates/style.css").read_text("utf-8")
    pages = _Pages(runtime, tenant=tenant, by=by, token=token, stylesheet=stylesheet)
    return Guard(_routes(pages), token=token, stylesheet=stylesheet)


def _routes(pages: _Pages) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/", pages.inbox),
            Route("/operations", pages.operations),
            Route("/operations/{id}", pages.operation),
            Route("/operations/{id}/whole", pages.whole_values),
            Route("/operations/{id}/run", pages.run_of_operation),
            Route("/operations/{id}/{action}", pages.decide, methods=["POST"]),
            Route("/find", pages.find),
        ],
        exception_handlers={HTTPException: pages.problem, LedgerError: pages.problem},
    )
    app.router.redirect_slashes = False
    return app


def create_app(
    runtime: Runtime,
    *,
    identify: Callable[[Request], Reviewer | Awaitable[Reviewer | None] | None],
    deps: Any = None,
    login_url: str | None = None,
) -> ASGIApp:
    """The console as an ASGI application, to mount at any path."""
    stylesheet = (files("callwarden.console") / "templates/style.css").read_text("utf-8")

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            reviewer = await call_application(identify, request)
        except Exception:
            reviewer = None
        is_post = request.method not in ("GET", "HEAD")
        is_refused = not isinstance(reviewer, Reviewer) or (is_post and _from_another_site(request.headers))
        if is_refused:
            await Response("Sign in first.", 403)(scope, receive, send)
            return
        pages = _Pages(runtime, tenant=reviewer.tenant, by=reviewer.name, token="", stylesheet=stylesheet)
        pages.root, pages.reviewer = scope.get("root_path", ""), reviewer
        await _routes(pages)(scope, receive, send)

    return app


class _Pages:
    """Each public method answers one route."""

    root = ""
    reviewer: Reviewer | None = None

    def __init__(self, runtime: Runtime, *, tenant: str, by: str, token: str, stylesheet: str) -> None:
        self._runtime = runtime
        self._tenant = tenant
        self._by = by
        self._token = token
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("callwarden.console"),
            autoescape=True,
            finalize=_text.finalize,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.globals.update(
            excerpt=_text.excerpt,
            fields=_text.fields,
            inline=_text.inline,
            history=history,
            parse_if_object=parse_if_object,
            stamp=stamp,
            link=lambda path, **query: Markup.escape(self._link(path, **query)),
            relative=lambda moment: _text.relative(moment, datetime.now(UTC)),
            style=Markup(stylesheet),
            tenant=tenant,
            by=by,
            token=token,
        )
        for name in self._templates.list_templates(["html"]):  # Compile them now, so that the first visit is quick too.
            self._templates.get_template(name)

    async def inbox(self, request: Request) -> Response:
        """The operations that wait for a person: those that need approval, and those whose outcome is unknown."""
        pending, more_pending = await self._list_operations(INBOX_CARDS, state="awaiting_approval")
        unknown, more_unknown = await self._list_operations(INBOX_CARDS, state="unknown")
        return self._render(
            "inbox", pending=pending, more_pending=more_pending, unknown=unknown, more_unknown=more_unknown
        )

    async def operations(self, request: Request) -> Response:
        state = request.query_params.get("state") or None
        after = request.query_params.get("after") or None
        order = request.query_params.get("order") or None
        if state is not None and state not in MOVES:
            raise HTTPException(400, f"There is no such state. The states are {', '.join(MOVES)}.")
        if after is not None:
            await self._get_operation(after)  # This answers 404 for an id that the tenant does not have.
        page, more = await self._list_operations(LIST_ROWS, state=state, after=after, newest_first=order != "oldest")
        return self._render("operations", operations=page, more=more, state=state, after=after, order=order)

    async def operation(self, request: Request) -> Response:
        operation = await self._get_operation(request.path_params["id"])
        click = request.query_params.get("click")  # After a decision, `decide` says here how it went.
        return self._render("operation", op=operation, click=click, mistake=None, form={})

    async def whole_values(self, request: Request) -> Response:
        """The values that may be too long for a page, as ASCII JSON, in which no character is invisible."""
        operation = await self._get_operation(request.path_params["id"])
        values = {name: getattr(operation, name) for name in ("id", "preview", "arguments", "result", "error")}
        return Response(json.dumps(values, indent=2), media_type="text/plain")

    async def decide(self, request: Request) -> Response:
        operation = await self._get_operation(request.path_params["id"])
        action = request.path_params["action"]
        if action not in ACTIONS:
            raise HTTPException(404)
        if self.reviewer is not None:
            rights = await rights_of(self.reviewer, operation)
            if not (rights.may_approve if action == "approve" else rights.may_deny_or_resolve):
                raise HTTPException(403, "You may not decide this.")
        form = await _read_form(request)
        try:
            await submit_decision(self._runtime, operation, action, form, by=self._by)
            click = "recorded"
        except (StaleDecision, LookupError):
            click = "stale"
        except ValueError as mistake:
            return self._render("operation", 400, op=operation, click=None, mistake=mistake, form=form)
        # Not back to the inbox, where the second half of a double click would approve the next operation.
        return RedirectResponse(self._link(f"/operations/{operation.id}", click=click), 303)

    async def run_of_operation(self, request: Request) -> Response:
        operation = await self._get_operation(request.path_params["id"])
        return await self._run_page(request, operation.caller.user, operation.run_id, query={})

    async def find(self, request: Request) -> Response:
        """The search box takes the id of an operation, or that of a run together with its user."""
        id = request.query_params.get("id", "").strip()
        user = request.query_params.get("user", "").strip()
        try:
            operation = await self._runtime.operation(id, tenant=self._tenant)
        except LookupError:
            return await self._run_page(request, user or None, id, query={"id": id, "user": user})
        return RedirectResponse(self._link(f"/operations/{operation.id}"), 303)

    async def problem(self, request: Request, error: Exception) -> Response:
        """The page for an HTTP error, or for a ledger that cannot be reached."""
        if isinstance(error, HTTPException):
            return self._render("problem", error.status_code, code=error.status_code, message=error.detail)
        return self._render("problem", 503, code=503, message=str(error))

    async def _run_page(self, request: Request, user: str | None, run_id: str, query: Mapping[str, str]) -> Response:
        """One page of a run's timeline. The links to its other pages repeat `query`, so that they find the same run."""
        run, operations = await RuntimeView(self._runtime).read_run(self._tenant, user, run_id)
        if run is None and not operations:
            raise HTTPException(404, "No operation or run has this id. A run is found only together with its user.")
        lines = run_timeline(timeline(run.entries) if run else [], operations)
        start = _parse_start(request.query_params.get("start", "0"))
        end = start + RUN_LINES
        earlier = self._link(request.url.path, **query, start=max(start - RUN_LINES, 0)) if start > 0 else None
        later = self._link(request.url.path, **query, start=end) if end < len(lines) else None
        return self._render(
            "run", run=run, run_id=run_id, user=user, lines=lines[start:end], earlier=earlier, later=later
        )

    async def _get_operation(self, id: str) -> Operation:
        try:
            return await self._runtime.operation(id, tenant=self._tenant)
        except LookupError:
            raise HTTPException(404, "There is no such operation for this tenant. It may have been pruned.") from None

    async def _list_operations(self, size: int, **filters: Any) -> tuple[list[Operation], bool]:
        """One page of operations, and whether there are more. Reading one row too many tells that with no count."""
        found = await self._runtime.operations(tenant=self._tenant, limit=size + 1, **filters)
        return found[:size], len(found) > size

    def _link(self, path: str, **query: object) -> str:
        """An address inside the console. It carries the token, as every request must."""
        given = {name: value for name, value in query.items() if value is not None}
        return f"{self.root}{path.removeprefix(self.root)}?{urlencode({'token': self._token, **given})}"

    def _render(self, name: str, status: int = 200, /, **values: object) -> Response:
        return HTMLResponse(self._templates.get_template(f"{name}.html").render(values, page=name), status)


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                raise HTTPException(413, "What was typed is too long. Nothing was changed.")
    except ClientDisconnect:
        raise HTTPException(400, "The form did not arrive whole. Nothing was changed.") from None
    return dict(parse_qsl(body.decode(errors="replace")))


def _parse_start(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise HTTPException(400, "The start of a page is a whole number.")
    return int(text)
