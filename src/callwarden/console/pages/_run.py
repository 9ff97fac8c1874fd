"""A run's page: how it stands now, and all that happened in it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from starlette.responses import Response

from callwarden._internals import RuntimeView
from callwarden.agent._timeline import timeline
from callwarden.console._problems import Problem
from callwarden.console._timeline import run_timeline
from callwarden.console._visit import Visit
from callwarden.ledger._runs import RunSummary

if TYPE_CHECKING:
    from callwarden import Operation

RUN_LINES = 200
WRITES_SHOWN = 20


async def of_operation(visit: Visit, id: str) -> Response:
    operation = await visit.operation(id)
    return await _render(visit, operation.caller.user, operation.run_id, f"/operations/{operation.id}/run", {})


async def by_id(visit: Visit) -> Response:
    """A run's id is private to its user, so the address has both."""
    id = visit.query.get("id", "")
    user = visit.query.get("user")
    return await _render(visit, user, id, "/run", {"id": id, "user": user})


async def find(visit: Visit) -> Response:
    """Opens an operation by its id, or a run by its id and its user, as they were typed."""
    id = visit.query.get("id", "").strip()
    user = visit.query.get("user", "").strip() or None
    with contextlib.suppress(Problem):
        return visit.redirect(f"/operations/{(await visit.operation(id)).id}")
    return await _render(visit, user, id, "/run", {"id": id, "user": user})


def status_of(run: RunSummary) -> str:
    """A run's stored status is from when it last worked. Whether it still awaits anything is for its writes to say."""
    return "paused" if run.status == "awaiting_approval" else run.status


async def _render(visit: Visit, user: str | None, run_id: str, path: str, query: Mapping[str, object]) -> Response:
    """One page of a run's timeline. The links to its other pages repeat `path` and `query`."""
    run, operations = await RuntimeView(visit.runtime).read_run(visit.tenant, user, run_id)
    if run is None and not operations:
        raise Problem(404, "no_run")
    items = timeline(run.entries) if run else []
    waited_for = {item.operation_id for item in items if item.operation_id and item.status == "awaiting_approval"}
    writes = operations + await _joined(visit, waited_for - {operation.id for operation in operations})

    summary = await RuntimeView(visit.runtime).run_summary(visit.tenant, user, run_id)
    status = None if summary is None else status_of(summary)
    if status == "paused" and any(operation.state == "awaiting_approval" for operation in writes):
        status = "awaiting_approval"

    lines = run_timeline(items, writes)
    start = visit.whole_number("start")
    end = start + RUN_LINES
    return visit.render(
        "run",
        run=run,
        run_id=run_id,
        user=user,
        status=status,
        writes=writes[-WRITES_SHOWN:],
        has_more_writes=len(writes) > WRITES_SHOWN,
        lines=lines[start:end],
        earlier=visit.link(path, query, start=max(start - RUN_LINES, 0)) if start > 0 else None,
        later=visit.link(path, query, start=end) if end < len(lines) else None,
    )


async def _joined(visit: Visit, ids: set[str]) -> list[Operation]:
    """Requests that another run of the conversation made first, unless they have been pruned."""
    found = []
    for id in sorted(ids):
        with contextlib.suppress(Problem):
            found.append(await visit.operation(id))
    return found
