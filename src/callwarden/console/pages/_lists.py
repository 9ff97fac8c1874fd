"""The pages that list things: what waits for a person, all operations, and the runs that a search found."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from starlette.responses import Response

from callwarden.console._cases import cases_of, message_in, report_of_decision
from callwarden.console._problems import Problem
from callwarden.console._view import QUEUES, View, view_of_list
from callwarden.console._visit import Visit
from callwarden.console.pages._run import status_of
from callwarden.ledger._operation import public_operation
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._runs import RunSummary
from callwarden.ledger._states import MOVES
from callwarden.ledger.sql._background import start_of_run
from callwarden.ledger.sql._browsing import MOST_MATCHES, RECENT, Browser, Filter
from callwarden.ledger.sql._paging import Page, Place

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

QUEUE_CARDS = 10  # Each takes a few queries, and half of a screen.
LIST_ROWS = 50
RUNS_BESIDE_OPERATIONS = 5
_BOUNDS = {"newest_matches": MOST_MATCHES, "recent_text": RECENT}


class RunRow(NamedTuple):
    id: str
    user: str | None
    status: str
    message: str | None
    updated: float


async def queue(visit: Visit) -> Response:
    """The operations in one of the states that a person has to look at, the oldest first."""
    view = view_of_list(visit, is_queue=True)
    page = await _read_page(visit, view, QUEUE_CARDS)
    return visit.render(
        "queue",
        view=view,
        found=page,
        bounds=_BOUNDS,
        cases=await cases_of(visit, page.items),
        tools=await visit.read_ledger(lambda tx: Browser(tx.connection).tools(view.filter)),
        counts=await _count_queues(visit),
        is_tenant_unknown=not page.items and await _is_tenant_unknown(visit),
        report=await report_of_decision(visit),
    )


async def operations(visit: Visit) -> Response:
    """All operations, or those that a search or a link asks for, with the runs that match too."""
    view = view_of_list(visit, is_queue=False)
    wanted = view.filter
    if wanted.text is not None:
        try:
            operation = await visit.runtime.operation(wanted.text.lower(), tenant=visit.tenant)
            return visit.redirect(f"/operations/{operation.id}")
        except LookupError:
            pass
    page = await _read_page(visit, view, LIST_ROWS)
    first_runs = Place(RUNS_BESIDE_OPERATIONS, newest_first=True)
    shows_runs = wanted.state is None and wanted.resource is None and page.previous_before is None
    return visit.render(
        "operations",
        view=view,
        found=page,
        bounds=_BOUNDS,
        operations=[public_operation(record) for record in page.items],
        runs=await _read_runs(visit, lambda browser: browser.runs(wanted, first_runs)) if shows_runs else None,
        states=list(MOVES),
        search=wanted.text,
        is_tenant_unknown=not page.items and await _is_tenant_unknown(visit),
        report=await report_of_decision(visit),
    )


async def runs(visit: Visit) -> Response:
    """All the runs that a search or a user's link found."""
    view = view_of_list(visit, is_queue=False)
    place = _place(visit, newest_first=True)
    found = await _read_runs(visit, lambda browser: browser.runs(view.filter, place))
    return visit.render("runs", view=view, runs=found, search=view.filter.text)


async def interrupted(visit: Visit) -> Response:
    place = _place(visit, newest_first=False)
    found = await _read_runs(visit, lambda browser: browser.interrupted_runs(visit.tenant, place))
    return visit.render("interrupted", runs=found, counts=await _count_queues(visit))


async def notices(visit: Visit) -> Response:
    place = _place(visit, newest_first=False)
    found = await visit.read_ledger(lambda tx: Browser(tx.connection).undelivered_notices(visit.tenant, place))
    return visit.render("notices", notices=found, counts=await _count_queues(visit))


def _place(visit: Visit, *, newest_first: bool) -> Place:
    """In a list of runs or notices, whose pages begin at a serial number."""
    return Place(LIST_ROWS, newest_first, visit.whole_number("after") or None, visit.whole_number("before") or None)


async def _read_page(visit: Visit, view: View, size: int) -> Page[OperationRecord]:
    """In a list of operations, whose pages begin at an operation's id."""
    ids = [visit.query.get("after"), visit.query.get("before")]

    def read(tx: Transaction) -> Page[OperationRecord]:
        after, before = (None if id is None else tx.operations.get(id, tenant=visit.tenant)[0].seq for id in ids)
        return Browser(tx.connection).operations(view.filter, Place(size, view.newest_first, after, before))

    try:
        return await visit.read_ledger(read)
    except LookupError:
        raise Problem(404, "no_operation") from None


async def _read_runs(visit: Visit, find: Callable[[Browser], Page[RunSummary]]) -> Page[RunRow]:
    def row(tx: Transaction, run: RunSummary) -> RunRow:
        message = message_in(start_of_run(tx.connection, run.seq))
        return RunRow(run.head.run_id, run.head.user, status_of(run), message, run.updated)

    def read(tx: Transaction) -> Page[RunRow]:
        page = find(Browser(tx.connection))
        return page.with_items([row(tx, run) for run in page.items])

    return await visit.read_ledger(read)


async def _count_queues(visit: Visit) -> dict[str, int]:
    def read(tx: Transaction) -> dict[str, int]:
        browser = Browser(tx.connection)
        counts: dict[str, int] = {state: browser.count(Filter(tenant=visit.tenant, state=state)) for state in QUEUES}
        counts["interrupted"] = tx.run_listing.count(visit.tenant, "interrupted")
        counts["notices"] = tx.notices.count(visit.tenant)
        return counts

    return await visit.read_ledger(read)


async def _is_tenant_unknown(visit: Visit) -> bool:
    """An empty list must not look like good news when the tenant's name is mistyped."""
    return not await visit.read_ledger(lambda tx: Browser(tx.connection).has_operations(visit.tenant))
