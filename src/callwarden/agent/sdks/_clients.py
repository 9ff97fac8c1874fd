"""Finds the client that an agent's requests go through."""

import asyncio
from typing import Any

from callwarden.agent._run import ModelError
from callwarden.agent.sdks._sdk import NoKey, Sdk


class Clients:
    """Gives the user's SDK client or, if there is none, one made from the environment.

    A client's connections belong to one event loop, so a client is made for each loop.
    """

    def __init__(self, sdk: Sdk, given: Any) -> None:
        self.sdk = sdk
        self._given = given
        self._by_loop: dict[asyncio.AbstractEventLoop, asyncio.Future[Any]] = {}

    async def get(self) -> Any:
        """Raises ModelError if no client can be made."""
        if self._given is not None:
            return self._given
        loop = asyncio.get_running_loop()
        future = self._by_loop.get(loop)
        if future is None or (future.done() and future.exception()):
            # Importing the SDK takes about a second, so it is done in a thread, where it does not block the loop.
            future = loop.run_in_executor(None, _client_from_environment, self.sdk)
            still_open = {other: client for other, client in self._by_loop.items() if not other.is_closed()}
            self._by_loop = still_open | {loop: future}
        try:
            # Runs that start together share the future, so cancelling one of them must not cancel it.
            return await asyncio.shield(future)
        except ModelError as error:
            raise ModelError(str(error)) from None  # Each run needs an error of its own, to carry its `.run`.


def _client_from_environment(sdk: Sdk) -> Any:
    try:
        return sdk.new_client()
    except NoKey:
        advice = f"set {sdk.key_variable}, or give the agent a client"
        raise ModelError(f"There is no key for the model: {advice}.") from None
    except Exception as error:
        # The error's text is left out, because it may quote a URL that holds a password.
        raise ModelError(f"No client can be made ({type(error).__name__}); check {sdk.url_variable}.") from None
