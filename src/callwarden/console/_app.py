"""The console's pages. Each reads a bounded number of rows by index, and none counts."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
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
from starlette.types import ASGIApp

from callwarden.agent._timeline import timeline
from callwarden.console import _text
from callwarden.console._decisions import Stale, read_decision, stamp
from callwarden.console._guard import Guard
from callwarden.console._history import history
from callwarden.console._timeline import merge, read_json
from callwarden.ledger._errors import LedgerError
from callwarden.ledger._operation import Operation, present
from callwarden.ledger._states import MOVES

if TYPE_CHECKING:
    from callwarden.runtime._runtime import Runtime

CARDS = 20  # of each kind, on the first page
ROWS = 50  # on a page of the list
LINES = 200  # on a page of a run
MAX_FORM = 100_000  # bytes


def make_app(runtime: Runtime, *, tenant: str, by: str, token: str) -> ASGIApp:
    style = (files("callwarden.console") / "templates/style.css").read_text("utf-8")
    pages = _Pages(runtime, tenant=tenant, by=by, token=token, style=style)
    app = Starlette(
        routes=[
            Route("/", pages.inbox),
            Route("/operations", pages.operations),
            Route("/operations/{id}", pages.operation),
            Route("/operations/{id}/whole", pages.whole),
            Route("/operations/{id}/run", pages.run_of_operation),
            Route("/operations/{id}/{action}", pages.decide, methods=["POST"]),
            Route("/find", pages.find),
        ],
        exception_handlers={HTTPException: pages.problem, LedgerError: pages.problem},
    )
    app.router.redirect_slashes = False
    return Guard(app, token=token, style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode())


class _Pages:
    def __init__(self, runtime: Runtime, *, tenant: str, by: str, token: str, style: str) -> None:
        self._runtime, self._tenant, self._by, self._token = runtime, tenant, by, token
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("callwarden.console"),
            autoescape=True,
            finalize=_text.finalize,
            undefined=jinja2.StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        helpers = (_text.excerpt, _text.fields, _text.inline, history, read_json, stamp)
        self._templates.globals.update(
            {helper.__name__: helper for helper in helpers},
            link=lambda path, **query: Markup.escape(self._link(path, **query)),
            relative=lambda moment: _text.relative(moment, datetime.now(UTC)),
            style=Markup(style),
            tenant=tenant,
            by=by,
            token=token,
        )
        for name in self._templates.list_templates(["html"]):  # compiled now, so that the first visit is quick too
            self._templates.get_template(name)

    async def inbox(self, request: Request) -> Response:
        pending, more_pending = await self._page(CARDS, state="awaiting_approval")
        unknown, more_unknown = await self._page(CARDS, state="unknown")
        return self._render(
            "inbox", pending=pending, more_pending=more_pending, unknown=unknown, more_unknown=more_unknown
        )

    async def operations(self, request: Request) -> Response:
        state, after, order = (request.query_params.get(name) or None for name in ("state", "after", "order"))
        if state not in (None, *MOVES):
            raise HTTPException(400, f"There is no such state. The states are {', '.join(MOVES)}.")
        if after is not None:
            await self._get(after)
        page, more = await self._page(ROWS, state=state, after=after, newest_first=order != "oldest")
        return self._render("operations", operations=page, more=more, state=state, after=after, order=order)

    async def operation(self, request: Request) -> Response:
        operation = await self._get(request.path_params["id"])
        return self._render("operation", op=operation, click=request.query_params.get("click"), mistake=None, form={})

    async def whole(self, request: Request) -> Response:
        """For values too long for a page. ASCII JSON, in which nothing is invisible."""
        operation = await self._get(request.path_params["id"])
        values = {name: getattr(operation, name) for name in ("id", "preview", "arguments", "result", "error")}
        return Response(json.dumps(values, indent=2), media_type="text/plain")

    async def decide(self, request: Request) -> Response:
        operation, action = await self._get(request.path_params["id"]), request.path_params["action"]
        if action not in ("approve", "deny", "resolve"):
            raise HTTPException(404)
        form = await _read_form(request)
        try:
            await self._runtime._decide(operation.id, self._tenant, self._by, read_decision(action, form, self._by))
            click = "recorded"
        except (Stale, LookupError):
            click = "stale"
        except ValueError as mistake:
            return self._render("operation", 400, op=operation, click=None, mistake=mistake, form=form)
        # Never back to the first page, where the second half of a double click would approve the next operation.
        return RedirectResponse(self._link(f"/operations/{operation.id}", click=click), 303)

    async def run_of_operation(self, request: Request) -> Response:
        operation = await self._get(request.path_params["id"])
        return await self._run(request, operation.caller.user, operation.run_id, {})

    async def find(self, request: Request) -> Response:
        id, user = (request.query_params.get(name, "").strip() for name in ("id", "user"))
        try:
            operation = await self._runtime.operation(id, tenant=self._tenant)
        except LookupError:
            return await self._run(request, user or None, id, {"id": id, "user": user})
        return RedirectResponse(self._link(f"/operations/{operation.id}"), 303)

    async def problem(self, request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            return self._render("problem", error.status_code, code=error.status_code, message=error.detail)
        return self._render("problem", 503, code=503, message=str(error))

    async def _run(self, request: Request, user: str | None, run_id: str, query: Mapping[str, str]) -> Response:
        run, records = await self._runtime._books.read(
            lambda tx: (tx.runs.read(self._tenant, user, run_id), tx.operations.of_run(self._tenant, user, run_id))
        )
        if run is None and not records:
            raise HTTPException(404, "No operation or run has this id. A run is found only together with its user.")
        lines = merge(timeline(run.entries) if run else [], [present(record) for record in records])
        start = _position(request.query_params.get("start", "0"))
        return self._render(
            "run",
            run=run,
            run_id=run_id,
            user=user,
            lines=lines[start : start + LINES],
            earlier=start and self._link(request.url.path, **query, start=max(start - LINES, 0)),
            later=len(lines) > start + LINES and self._link(request.url.path, **query, start=start + LINES),
        )

    async def _get(self, id: str) -> Operation:
        try:
            return await self._runtime.operation(id, tenant=self._tenant)
        except LookupError:
            raise HTTPException(404, "There is no such operation for this tenant. It may have been pruned.") from None

    async def _page(self, size: int, **which: Any) -> tuple[list[Operation], bool]:
        found = await self._runtime.operations(tenant=self._tenant, limit=size + 1, **which)
        return found[:size], len(found) > size

    def _link(self, path: str, **query: object) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode({'token': self._token, **given})}"

    def _render(self, name: str, status: int = 200, /, **values: object) -> Response:
        return HTMLResponse(self._templates.get_template(f"{name}.html").render(values, page=name), status)


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_FORM:
                raise HTTPException(413, "What was typed is too long. Nothing was changed.")
    except ClientDisconnect:
        raise HTTPException(400, "The form did not arrive whole. Nothing was changed.") from None
    return dict(parse_qsl(body.decode(errors="replace")))


def _position(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise HTTPException(400, "The start of a page is a whole number.")
    return int(text)
