"""Mounts the console behind a cookie login. With a login of your own, keep only `reviewer` and the mount."""

from typing import Annotated

from fastapi import FastAPI, Form, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from callwarden import Runtime, console

from .tools import Deps

COOKIE = "support_session"
# What each scope allows in the console, the widest first.
ROLES = {
    "approve": {},
    "approve_small": {"may_decide": lambda operation: operation.arguments["amount_cents"] <= 4000},
    "audit": {"read_only": True},
}
PAGE = """<!doctype html>
<html lang="en">
<title>Sign in</title>
<form method="post" action="/login">
  <label>An approver's token <input name="token" type="password" required autofocus></label>
  <button>Sign in</button>
</form>
"""


def mount_console(app: FastAPI, runtime: Runtime, deps: Deps) -> None:
    async def reviewer_with(token: str | None) -> console.Reviewer | None:
        caller = await deps.shop.identify(token) if token else None
        if caller is None:
            return None
        roles = [role for scope, role in ROLES.items() if scope in caller.scopes]
        return console.Reviewer(tenant=caller.tenant, name=caller.user, **roles[0]) if roles else None

    async def reviewer(request: Request) -> console.Reviewer | None:
        """It is asked on every request, so a closed account is out at once."""
        return await reviewer_with(request.cookies.get(COOKIE))

    @app.get("/login")
    async def login_page() -> HTMLResponse:
        return HTMLResponse(PAGE)

    @app.post("/login")
    async def log_in(request: Request, token: Annotated[str, Form()]):
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise HTTPException(403, "Sign in from this site's own page.")
        token = token.strip()
        if await reviewer_with(token) is None:
            return HTMLResponse(PAGE + '<p role="alert">This is not the token of an approver.</p>', 401)
        response = RedirectResponse("/console/", 303)
        response.set_cookie(COOKIE, token, path="/console", httponly=True, secure=request.url.scheme == "https")
        return response

    app.mount("/console", console.create_app(runtime, identify=reviewer, deps=deps, login_url="/login"))
