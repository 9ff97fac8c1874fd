"""One request to the console: who sent it, in which language, and how to answer it."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from callwarden._internals import RuntimeView
from callwarden.console._language import preferred_language
from callwarden.console._problems import Problem
from callwarden.console._reviewer import Reviewer, log
from callwarden.console._templates import Templates
from callwarden.worker._application import Callbacks

if TYPE_CHECKING:
    from callwarden import Operation, Runtime
    from callwarden.ledger.sql._database import Transaction

T = TypeVar("T")

MAX_FORM_BYTES = 100_000


@dataclass(frozen=True, kw_only=True)
class Site:
    """What all the requests to one console share."""

    runtime: Runtime
    deps: Any
    templates: Templates
    login_url: str | None = None
    token: str | None = None
    """The secret of `callwarden console`, which every link then carries."""


class Visit:
    """`reviewer` is None for a request that was not let in, which only ever gets `render_problem`."""

    def __init__(self, site: Site, request: Request, reviewer: Reviewer | None) -> None:
        self.site = site
        self._reviewer = reviewer
        self.runtime = site.runtime
        self.language = preferred_language(request.headers.get("accept-language", ""))
        self.form: dict[str, str] = {}
        """What was posted. A page that refuses it shows the typed text again, so that none is lost."""
        self._request = request
        self._token = None if reviewer is None else site.token  # A refusal must not give the token away.
        self._root = quote(request.scope.get("root_path", "").rstrip("/"))

    @property
    def reviewer(self) -> Reviewer:
        assert self._reviewer is not None
        return self._reviewer

    @property
    def tenant(self) -> str:
        return self.reviewer.tenant

    @cached_property
    def query(self) -> dict[str, str]:
        """The parameters of the address that are not empty."""
        try:
            # A stored name may hold half of a surrogate pair, and a link to it has to come back the same.
            return dict(parse_qsl(self._request.scope["query_string"].decode(), errors="surrogatepass"))
        except UnicodeError:
            raise Problem(400, "bad_address") from None

    def whole_number(self, name: str) -> int:
        """A parameter of the address that is 0 by default."""
        text = self.query.get(name, "0")
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise Problem(400, "bad_address")
        return int(text)

    async def read_form(self) -> None:
        body = b""
        try:
            async for chunk in self._request.stream():
                body += chunk
                if len(body) > MAX_FORM_BYTES:
                    raise Problem(413, "form_too_long")
        except ClientDisconnect:
            raise Problem(400, "form_cut_short") from None
        fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        self.form = {name: value.replace("\r\n", "\n") for name, value in fields}

    async def read_ledger(self, query: Callable[[Transaction], T]) -> T:
        return await RuntimeView(self.runtime).read_ledger(query)

    async def operation(self, id: str) -> Operation:
        """One of the reviewer's tenant. Another tenant's gets the same page as a missing one."""
        try:
            return await self.runtime.operation(id, tenant=self.tenant)
        except LookupError:
            raise Problem(404, "no_operation") from None

    @contextlib.asynccontextmanager
    async def deps_for(self, operation: Operation) -> AsyncIterator[Any]:
        """`ctx.deps` for the callbacks of the operation's tool, made as a worker makes them."""
        callbacks = Callbacks(deps=self.site.deps, refresh=None)
        async with contextlib.AsyncExitStack() as stack:
            try:
                deps = await stack.enter_async_context(callbacks.deps_for(operation.caller))
            except Exception:
                log.exception("deps raised, so nothing was done about operation %s.", operation.id)
                raise Problem(500, "deps_failed") from None
            yield deps

    def link(self, path: str, kept: Mapping[str, object] | None = None, /, **query: object) -> str:
        """An address inside the console, wherever that is mounted. A parameter that is None is left out."""
        parameters = {"token": self._token, **(kept or {}), **query}
        given = {name: value for name, value in parameters.items() if value is not None}
        return f"{self._root}{path}?{urlencode(given, errors='surrogatepass')}".removesuffix("?")

    def redirect(self, path: str, kept: Mapping[str, object] | None = None, /, **query: object) -> Response:
        return RedirectResponse(self.link(path, kept, **query), 303)

    def render(self, name: str, status: int = 200, /, **values: object) -> Response:
        shared = {"page": name, "reviewer": self._reviewer, "token": self._token, "form": self.form, "search": None}
        html = self.site.templates.render(name, self.language, self.link, {**shared, **values})
        return HTMLResponse(html, status)

    def render_problem(self, problem: Problem) -> Response:
        response = self.render("problem", problem.status, problem=problem, login_url=self.site.login_url)
        response.headers.update(problem.headers or {})
        return response
