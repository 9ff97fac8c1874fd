"""Who may talk to the console, and what a browser may do with its answers.

The token travels in every address and never in a cookie: a browser sends a host's cookies to all its ports, and so
to any other program that listens on loopback.
"""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, as an SSH tunnel may change it. Another name is how a foreign site reaches loopback (DNS rebinding).
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class Guard:
    def __init__(self, app: ASGIApp, *, token: str, style_hash: str) -> None:
        self._app, self._token = app, token.encode()
        self._headers = {
            "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{style_hash}'; img-src data:; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
            "Referrer-Policy": "no-referrer",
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

        objection = self._objection(scope)
        app = self._app if objection is None else PlainTextResponse(objection, 403)
        await app(scope, receive, send_with_headers)

    def _objection(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not _LOOPBACK.fullmatch(headers.get("host", "")):
            return "The console answers only at 127.0.0.1 or localhost."
        if not secrets.compare_digest(QueryParams(scope["query_string"]).get("token", "").encode(), self._token):
            return "Open the whole link that `callwarden console` printed. It changes each time the console starts."
        if scope["method"] not in ("GET", "HEAD") and _from_another_site(headers):
            return "Nothing was changed: this request did not come from the console's own page."
        return None


def _from_another_site(headers: Headers) -> bool:
    site, own = headers.get("sec-fetch-site"), (None, f"http://{headers['host']}")
    if site is None:  # not a browser, or an old one
        return headers.get("origin") not in own
    # Under `no-referrer`, a browser gives even our own forms the origin "null".
    return site != "same-origin" or headers.get("origin") not in (*own, "null")
