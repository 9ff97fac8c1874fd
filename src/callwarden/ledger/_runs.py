"""What the ledger knows of a run apart from its journal: whose it is, and who takes it further."""

import json
from typing import Any, Literal, NamedTuple, TypeAlias

from callwarden.tools._context import NOBODY, Caller

FINISHED = ("completed", "refused", "incomplete", "cancelled")
"""The statuses of a run that takes no further step."""
STATUSES = ("running", "awaiting_approval", "interrupted", *FINISHED)

ResumedBy: TypeAlias = Literal["worker", "application", "nobody"]
"""Who goes on with an unfinished run.

    worker       A worker, once an approval is decided or the run's process has died.
    application  It has got the run's error, or drives the run through Temporal.
    nobody       Its user has stopped it, or a worker has given it up.

A run that was stored in format 1, or that Temporal started, has none of these, and no worker ever resumes it.
"""


class RunHead(NamedTuple):
    """Whose a run is. It is stored as JSON in the `body` of the run's row."""

    tenant: str
    user: str | None
    run_id: str
    conversation_id: str | None
    scopes: tuple[str, ...] = ()
    agent: str | None = None
    """The agent's name, if it is known. Like `scopes`, it dates from the application's last start or resume."""

    @classmethod
    def of(cls, caller: Caller, run_id: str, conversation_id: str | None, agent: str | None) -> "RunHead":
        return cls(caller.tenant, caller.user, run_id, conversation_id, tuple(sorted(caller.scopes)), agent)

    @classmethod
    def from_json(cls, text: str) -> "RunHead":
        body: dict[str, Any] = json.loads(text)
        return cls(**{**body, "scopes": tuple(body.get("scopes", ()))})

    def to_json(self) -> str:
        return json.dumps(self._asdict())

    @property
    def caller(self) -> Caller:
        return Caller(tenant=self.tenant, user=self.user, scopes=self.scopes) if self.tenant else NOBODY


class RunSummary(NamedTuple):
    """A run in a list."""

    head: RunHead
    status: str
    """One of `STATUSES`. A run whose process has died is "interrupted"."""
    updated: float
    """Seconds since 1970."""
    seq: int
    """Its place in the order of creation. The next page of a list starts after this number."""
