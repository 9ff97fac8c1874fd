"""Who is using the console, and what they may decide."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from callwarden.worker._application import CALLBACK_TIMEOUT, call_application

if TYPE_CHECKING:
    from callwarden import Operation

log = logging.getLogger("callwarden.console")

Restriction: TypeAlias = Literal["read_only", "not_allowed", "own_request"]


@dataclass(frozen=True, kw_only=True)
class Reviewer:
    """A person whom the application has signed in. Raises `TypeError` or `ValueError` for a field that is unusable.

    Attributes:
        tenant: The one tenant whose operations and runs they see.
        name: Their decisions are recorded under it, so no two people should share one.
        read_only: They see everything of the tenant, and change nothing.
        may_decide: A function of an `Operation`, sync or async, that limits them, for instance by tool or amount. Only
            `True` lets them approve, deny or resolve it. It is asked again about arguments that they have changed.
        user: The `Caller.user` under which they make requests themselves. By default it is `name`.
        may_approve_own: Lets them approve a request of that user. By default another person has to.
    """

    tenant: str
    name: str
    read_only: bool = False
    may_decide: Callable[[Operation], bool | Awaitable[bool]] | None = None
    user: str | None = None
    may_approve_own: bool = False

    def __post_init__(self) -> None:
        names = {"tenant": self.tenant, "name": self.name, "user": self.name if self.user is None else self.user}
        for field, name in names.items():
            if not isinstance(name, str):
                raise TypeError(f"Reviewer: {field} is {name!r}; give a name, as text.")
            if not name.strip():
                raise ValueError(f"Reviewer: {field} is empty; give a name.")
        for field, flag in (("read_only", self.read_only), ("may_approve_own", self.may_approve_own)):
            if not isinstance(flag, bool):
                raise TypeError(f"Reviewer: {field} is {flag!r}; give True or False.")
        if not (self.may_decide is None or callable(self.may_decide)):
            raise TypeError(f"Reviewer: may_decide is {self.may_decide!r}; give a function of an operation.")


class Rights(NamedTuple):
    """What one reviewer may do with one operation."""

    restriction: Restriction | None

    @property
    def may_approve(self) -> bool:
        return self.restriction is None

    @property
    def may_deny_or_resolve(self) -> bool:
        return self.restriction in (None, "own_request")


async def rights_of(reviewer: Reviewer, operation: Operation) -> Rights:
    if reviewer.read_only:
        return Rights("read_only")
    if not await _is_allowed(reviewer, operation):
        return Rights("not_allowed")
    # Logins rarely tell "Ines@shop.example" from "ines@shop.example", so neither does this.
    is_own = (operation.caller.user or "").casefold() == (reviewer.user or reviewer.name).casefold()
    return Rights("own_request" if is_own and not reviewer.may_approve_own else None)


async def _is_allowed(reviewer: Reviewer, operation: Operation) -> bool:
    if reviewer.may_decide is None:
        return True
    try:
        return await call_application(reviewer.may_decide, operation, CALLBACK_TIMEOUT) is True
    except Exception as error:
        # The exception's text may quote an argument, so only its type is logged.
        log.warning("may_decide raised %s for operation %s, which counts as no.", type(error).__name__, operation.id)
        return False
