"""The list that a reviewer is working in: which page it is, with which filter, in which order.

Every link from a list carries its view, so a decision leads on to the next request of that same list.
"""

from dataclasses import dataclass
from typing import cast

from callwarden.console._problems import Problem
from callwarden.console._visit import Visit
from callwarden.ledger._states import MOVES, OPEN, State
from callwarden.ledger.sql._browsing import Filter

QUEUES: tuple[State, ...] = ("awaiting_approval", "unknown", "accepted")
LONGEST_SEARCH = 300


@dataclass(frozen=True, kw_only=True)
class View:
    is_queue: bool
    """It is one of the lists under "To review", and not the list of all operations."""
    filter: Filter
    newest_first: bool

    @property
    def path(self) -> str:
        return "/" if self.is_queue else "/operations"

    @property
    def query(self) -> dict[str, object]:
        """The parameters that give this view again at its own path."""
        wanted = self.filter
        names = {"q": wanted.text, "user": wanted.user, "resource": wanted.resource, "tool": wanted.tool}
        is_oldest_first = not self.is_queue and not self.newest_first
        return {**names, "state": wanted.state, "order": "oldest" if is_oldest_first else None}

    @property
    def carried(self) -> dict[str, object]:
        """The parameters that give it again on an operation's page."""
        return {**self.query, "list": None if self.is_queue else "all"}


def view_of_list(visit: Visit, *, is_queue: bool) -> View:
    query = visit.query
    state = query.get("state", QUEUES[0] if is_queue else None)
    if state is not None and state not in (QUEUES if is_queue else MOVES):
        raise Problem(400, "no_state")
    text = query.get("q", "").strip()
    if len(text) > LONGEST_SEARCH:
        raise Problem(400, "search_too_long")
    wanted = Filter(
        tenant=visit.tenant,
        state=cast(State | None, state),
        tool=query.get("tool") if state in OPEN else None,
        user=query.get("user"),
        resource=query.get("resource"),
        text=text or None,
    )
    return View(is_queue=is_queue, filter=wanted, newest_first=not is_queue and query.get("order") != "oldest")


def carried_view(visit: Visit) -> View:
    """The view from which an operation was opened. For a link from elsewhere, it is the queue of approvals."""
    return view_of_list(visit, is_queue=visit.query.get("list") != "all")
