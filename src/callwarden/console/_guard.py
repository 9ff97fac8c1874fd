"""Decides who may talk to the console, and tells the browser what it may do with the answers.

The console listens on loopback, but any web page that the operator has open can send requests there. So a request
needs a loopback name as its host, the secret token and, if it changes anything, the console itself as its origin.

The token travels in every address and never in a cookie: a browser sends a host's cookies to all its ports, and so
to any other program that listens on loopback.
"""

import base64
import hashlib
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any other host name is refused, because a foreign site can point its own name at 127.0.0.1 (DNS rebinding).
# Any port is allowed, because an SSH tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class Guard:
    """ASGI middleware that answers 403 to a request that fails a check, and adds security headers to every answer.

    `stylesheet` is the text of the pages' one `<style>` element. The browser is told to allow no other, and no script.
    """

    def __init__(self, app: ASGIApp, *, token: str, stylesheet: str) -> None:
        self._app = app
        self._token = token.encode()
        style_hash = base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()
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

        refusal = self._reason_to_refuse(scope)
        app = self._app if refusal is None else PlainTextResponse(refusal, 403)
        await app(scope, receive, send_with_headers)

    def _reason_to_refuse(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if not _LOOPBACK.fullmatch(headers.get("host", "")):
            return "The console answers only at 127.0.0.1 or localhost."
        token = QueryParams(scope["query_string"]).get("token", "")
        if not secrets.compare_digest(token.encode(), self._token):
            return "Open the whole link that `callwarden console` printed. It changes each time the console starts."
        if scope["method"] not in ("GET", "HEAD") and _from_another_site(headers):
            return "Nothing was changed: this request did not come from the console's own page."
        return None


def _from_another_site(headers: Headers) -> bool:
    origin = headers.get("origin")
    is_own_origin = origin is None or origin == f"http://{headers['host']}"
    site = headers.get("sec-fetch-site")
    if site is None:  # The client is no browser, or an old one, so there is only the origin to go by.
        return not is_own_origin
    if site != "same-origin":
        return True
    # Under `no-referrer`, a browser gives even our own forms the origin "null".
    return not (is_own_origin or origin == "null")
