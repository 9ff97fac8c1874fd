"""Decides who may talk to the console, and tells the browser what it may do with the answers.

Every request passes here before it is routed, so no page can forget the checks. A browser sends the login's cookies
with a form that another site posts, too. It also says where that form came from, and a page cannot change what it says.
The console goes by that, and keeps no secret of its own, so any worker of the application can answer any request.
"""

import contextlib
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from callwarden.console._problems import Problem
from callwarden.console._reviewer import Reviewer, log
from callwarden.console._visit import Site, Visit
from callwarden.worker._application import CALLBACK_TIMEOUT, call_application

VISIT = "callwarden.visit"
"""The key of the request's `Visit` in the ASGI scope."""


class Guard:
    """ASGI middleware that refuses a request that fails a check, and adds security headers to every answer."""

    def __init__(self, app: ASGIApp, site: Site, identify: Callable[[Request], Any]) -> None:
        self._app = app
        self._site = site
        self._identify = identify
        self._headers = {
            "Content-Security-Policy": site.templates.content_security_policy,
            # A token in the address must go nowhere. Without one, "same-origin" lets our own forms name their origin.
            "Referrer-Policy": "same-origin" if site.token is None else "no-referrer",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        if scope["type"] != "http":
            app = self._app if scope["type"] == "lifespan" else WebSocketClose()
            await app(scope, receive, send)
            return
        request = Request(scope, receive)
        admitted = await self._admit(request)
        if isinstance(admitted, Visit):
            await self._app({**scope, "path": _whole_path(scope), VISIT: admitted}, receive, send_with_headers)
        else:
            await admitted(scope, receive, send_with_headers)

    async def _admit(self, request: Request) -> Visit | Response:
        """The visit of a reviewer, or the page that refuses the request."""
        stranger = Visit(self._site, request, None)
        if request.method not in ("GET", "HEAD") and _is_from_another_site(request.headers):
            return stranger.render_problem(Problem(403, "other_site"))
        try:
            return Visit(self._site, request, await self._reviewer_of(request))
        except Problem as problem:
            # The login may have run out while they were typing, so the page gives them their text back.
            with contextlib.suppress(Problem):
                await stranger.read_form()
            return stranger.render_problem(problem)

    async def _reviewer_of(self, request: Request) -> Reviewer:
        try:
            # This copy has no body, so the application cannot use up the form.
            reviewer = await call_application(self._identify, Request(request.scope), CALLBACK_TIMEOUT)
        except Problem:
            raise
        except HTTPException as refusal:  # This is how a login refuses or redirects in Starlette and FastAPI.
            status = refusal.status_code if refusal.status_code >= 300 else 403
            raise Problem(status, "signed_out", headers=refusal.headers) from None
        except Exception:
            log.exception("identify raised, so the request was refused.")
            raise Problem(403, "login_failed") from None
        if reviewer is None:
            raise Problem(403, "signed_out")
        if not isinstance(reviewer, Reviewer):
            log.error("identify gave a %s, so the request was refused; give a Reviewer.", type(reviewer).__name__)
            raise Problem(403, "login_failed")
        return reviewer


def _whole_path(scope: Scope) -> str:
    """The path as the router needs it: all of `root_path`, and then the page's own path."""
    path: str = scope["path"]
    root_path = scope.get("root_path", "")
    # Behind a proxy that strips a prefix, uvicorn puts that prefix back. `FastAPI(root_path=...)` does not.
    if not f"{path}/".startswith(f"{root_path}/"):
        path = scope.get("app_root_path", "") + path
    return f"{path}/" if path == root_path else path


def _is_from_another_site(headers: Headers) -> bool:
    site = headers.get("sec-fetch-site")
    if site is not None:
        return site != "same-origin"
    # A browser sends that header only over HTTPS and to loopback. Elsewhere, there is the origin to go by.
    origin = headers.get("origin", headers.get("referer"))
    if origin is None:  # The client is no browser, so no other site can have made it send this.
        return False
    forwarded_host = headers.get("x-forwarded-host", "").partition(",")[0].strip()
    own_hosts = {host.lower() for host in (headers.get("host"), forwarded_host) if host}
    try:
        sender = urlsplit(origin.lower())
    except ValueError:
        return True
    # A browser leaves out the default port, and a proxy may add it to the host.
    default_port = ":443" if sender.scheme == "https" else ":80"
    return sender.netloc not in {host.removesuffix(default_port) for host in own_hosts}
