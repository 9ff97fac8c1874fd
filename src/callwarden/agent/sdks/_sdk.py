"""What the agent needs of a provider's SDK. None of these modules imports its SDK before a client is used or made."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from callwarden.tools._errors import DefinitionError
from callwarden.wire._apis import all_translators
from callwarden.wire._translator import Translator

if TYPE_CHECKING:
    import httpx2


class Response(Protocol):
    """An HTTP response whose body may not have been read yet. These are the methods that httpx gives it."""

    @property
    def headers(self) -> Mapping[str, str]: ...
    def aiter_bytes(self) -> AsyncIterator[bytes]: ...
    async def aread(self) -> bytes: ...
    async def aclose(self) -> None: ...


class StatusError(Exception):
    """The server answered with an error status. The names of the headers are in lower case."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str]) -> None:
        self.status = status
        self.body = body
        self.headers = headers


class NoKey(Exception):
    """The environment has no key for this provider."""


class Sdk(ABC):
    """One provider's SDK."""

    package: ClassVar[str]
    """The name under which it is imported."""
    extra: ClassVar[str | None] = None
    """The extra that installs it, unless it comes with callwarden."""
    client_in_words: ClassVar[str]
    key_variable: ClassVar[str]
    url_variable: ClassVar[str]

    def can_use(self, client: object) -> bool:
        """Whether the object has the methods that `post` needs."""
        return inspect.iscoroutinefunction(getattr(client, "post", None))

    @abstractmethod
    def new_client(self, base_url: str | None = None) -> Any:
        """A client made from the environment. Raises `NoKey`, or what the SDK raises for a setting that it refuses."""

    @abstractmethod
    async def post(self, client: Any, translator: Translator, model: str, body: bytes, *, stream: bool) -> Response:
        """Send one request, once. Raises `StatusError`, or what the SDK raises when it gets no answer."""

    @abstractmethod
    def is_connection_error(self, error: Exception) -> bool:
        """Whether `post` raised this because the server could not be reached, or did not answer in time."""

    @abstractmethod
    def provider(self, client: Any) -> str:
        """The name, in OpenTelemetry's GenAI conventions, of the provider that this client reaches."""

    def base_url(self, client: Any) -> httpx2.URL:
        url: httpx2.URL = client.base_url
        return url

    def secrets(self, client: Any) -> list[object]:
        """The keys and tokens that a server might quote in an error. Any may be None."""
        return [client.api_key]

    def made(self, client: object) -> bool:
        """Whether the client is of one of this SDK's classes, or of a subclass."""
        return any(f"{base.__module__}.".startswith(f"{self.package}.") for base in client.__class__.__mro__)


def sdk_for(translator: Translator) -> Sdk:
    sdk: Sdk = import_module(f"callwarden.agent.sdks._{translator.sdk}").SDK
    return sdk


def check_client(client: object, translator: Translator) -> None:
    """Raise DefinitionError unless the API can be reached through this client or, for None, through a new one."""
    sdk = sdk_for(translator)
    if client is None:
        if sdk.extra and not _is_installed(sdk.package):
            raise DefinitionError(
                f'Agent: api="{translator.api}" needs the {sdk.extra} extra. '
                f'In a clone of callwarden, run: pip install ".[{sdk.extra}]"'
            )
        return
    if sdk.made(client) and sdk.can_use(client):
        return

    # The client itself is never quoted, as it may be a key that was given by mistake.
    problem = f"Agent: client is {type(client).__name__}; give {sdk.client_in_words}"
    own_api = next((other.api for other in all_translators() if sdk_for(other).made(client)), None)
    if own_api is not None and not sdk.made(client):
        raise DefinitionError(f'{problem} for api="{translator.api}", or give api="{own_api}" for this client.')
    if not sdk.can_use(client):
        raise DefinitionError(f"{problem}.")


def _is_installed(package: str) -> bool:
    try:
        return find_spec(package) is not None
    except ModuleNotFoundError:  # The package that holds it is missing too.
        return False
