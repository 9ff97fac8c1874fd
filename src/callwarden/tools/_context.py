"""What the application tells a handler, out of the model's reach."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True, init=False)
class Caller:
    """On whose behalf a run acts. It comes from the application's authentication, never from the model."""

    tenant: str
    user: str | None
    scopes: frozenset[str]

    def __init__(self, *, tenant: str, user: str | None = None, scopes: Iterable[str] = ()) -> None:
        if not isinstance(tenant, str) or not isinstance(user, str | None):
            raise TypeError("A caller's tenant and user are text; pass str(id) for a number or a UUID.")
        if tenant == "" or user == "":
            raise ValueError("A caller's tenant and user cannot be empty; leave user out when there is none.")
        if isinstance(scopes, str):
            raise TypeError(f"scopes is a list of names: write scopes=[{scopes!r}].")
        object.__setattr__(self, "tenant", tenant)
        object.__setattr__(self, "user", user)
        object.__setattr__(self, "scopes", frozenset(scopes))


class _Nobody(Caller):
    """Stands in when reads run without a caller. Its empty tenant can never equal a real one."""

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
    tool: str
    call_id: str
    run_id: str | None = None
    operation_id: str | None = None
    """For a write, the id that all its attempts share: give it to the service as its reference or key."""
    attempt: int = 1
