"""What a handler is told by the application, and not by the model: who is calling, and which call this is.

None of this is in a tool's schema, so no prompt can change it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, init=False)
class Caller:
    """On whose behalf a run acts. It comes from the application's authentication, never from the model."""

    tenant: str
    """The customer or organisation. No operation or run is shared between tenants."""
    user: str | None
    """The person within the tenant, if there is one."""
    scopes: frozenset[str]
    """The caller's permissions, which must include all of a tool's `scopes`. Empty by default."""

    def __init__(self, *, tenant: str, user: str | None = None, scopes: Iterable[str] = ()) -> None:
        """Raises TypeError for an argument of the wrong type, and ValueError for an empty name."""
        if not isinstance(tenant, str) or not isinstance(user, str | None):
            raise TypeError("A caller's tenant and user are text; pass str(id) for a number or a UUID.")
        if tenant == "" or user == "":
            raise ValueError("A caller's tenant and user cannot be empty; leave user out when there is none.")
        if isinstance(scopes, str):
            raise TypeError(f"scopes is a list of names: write scopes=[{scopes!r}].")
        # A frozen dataclass refuses ordinary assignment.
        object.__setattr__(self, "tenant", tenant)
        object.__setattr__(self, "user", user)
        object.__setattr__(self, "scopes", frozenset(scopes))


class _Nobody(Caller):
    """The caller when the application gives none, which only reads allow.

    It is falsy, so a handler can write `if ctx.caller`. Its tenant is empty, which no real caller's can be.
    """

    def __init__(self) -> None:
        vars(self).update(tenant="", user=None, scopes=frozenset())

    def __bool__(self) -> bool:
        return False


NOBODY: Caller = _Nobody()


@dataclass(frozen=True, kw_only=True)
class Context(Generic[Deps]):
    """One attempt at one call. Declare it as a handler's first parameter; it is never in the schema."""

    caller: Caller
    """When reads run without a caller, this one is falsy, with an empty tenant, no user and no scopes."""
    deps: Deps
    """Whatever the application passed as `deps`, such as its database and its clients."""
    tool: str
    """The tool's declared name."""
    call_id: str
    """The id that the model gave the call. It may be reused, so it is no idempotency key."""
    run_id: str | None = None
    """The run that the call belongs to, if the application gave one."""
    operation_id: str | None = None
    """For a write, the id that all its attempts share: give it to the service as its reference or key."""
    attempt: int = 1
    """Which try this is, from 1."""
