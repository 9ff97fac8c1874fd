"""Which operations a listing asks for."""

from dataclasses import dataclass

from callwarden.ledger._states import State


@dataclass(frozen=True, kw_only=True)
class Listing:
    """A field that is None selects everything. `user`, `resource` and `run_id` need a tenant."""

    tenant: str | None
    state: State | None = None
    user: str | None = None
    tool: str | None = None
    resource: str | None = None
    run_id: str | None = None
    since: float | None = None
    """Created at or after this time, in seconds since 1970."""
    until: float | None = None
    """Created before this time."""
    after: str | None = None
    """The id of the last operation of the page before."""
    limit: int | None = None
    newest_first: bool = False
