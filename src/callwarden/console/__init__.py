"""Web pages on which a support team approves writes, settles unknown ones and looks things up.

`create_app` gives them as an application to mount behind your own login. `callwarden console` serves the same pages to
one person on one machine. Both need the `console` extra.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from callwarden.console._reviewer import Reviewer

if TYPE_CHECKING:
    from starlette.requests import Request
    from starlette.types import ASGIApp

    from callwarden import Runtime

__all__ = ["Reviewer", "create_app"]


def create_app(
    runtime: Runtime,
    *,
    identify: Callable[[Request], Reviewer | Awaitable[Reviewer | None] | None],
    deps: Any = None,
    login_url: str | None = None,
) -> ASGIApp:
    """The console as an ASGI application, to mount at any path: `app.mount("/console", create_app(...))`.

    Args:
        runtime: The application's own, with its tools and its ledger. The console never runs a tool's handler.
        identify: Is given each request, without its body, and says who sent it. It may be sync or async. Anything but
            a `Reviewer` lets nobody in, and so does an exception or a wait of 30 seconds.
        deps: `ctx.deps` for the tools' callbacks, when a reviewer changes arguments or asks the service. As for a
            `Worker`, a function is called with the operation's `Caller`, and may be async or `yield` its value.
        login_url: Where the page for somebody who is not signed in sends them.

    Raises:
        TypeError: The runtime has no ledger, `identify` is not a function, or `deps` is one that cannot be called.
    """
    # `callwarden ops` shares a part of this package, and has to work without the extra.
    from callwarden.console import _app

    return _app.create_app(runtime, identify=identify, deps=deps, login_url=login_url)
