"""The audit export: a CSV file with one row for each request, decision and attempt of a tenant.

The file is sent as it is read, a batch at a time, so its size costs no memory and keeps no write waiting. Its columns
and the names of its events are the same in every language, for the programs that read it.
"""

import asyncio
import csv
import io
import json
import math
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from starlette.responses import Response, StreamingResponse

from callwarden.console._history import history
from callwarden.console._problems import Problem
from callwarden.console._text import visible
from callwarden.console._visit import Visit
from callwarden.ledger._operation import public_operation
from callwarden.ledger._record import OperationRecord
from callwarden.ledger.sql._browsing import Browser

COLUMNS = (
    *("time", "event", "by", "reason_or_note", "changes", "attempt", "operation", "state_now"),
    *("tool", "preview", "arguments", "user", "resource", "run", "conversation"),
)
# A spreadsheet runs a cell that starts like this. One that is set up for French starts a new cell at each semicolon,
# and then disregards our quotes, so the same goes for the text after a semicolon, a tab or a line break.
_BEFORE_FORMULA = re.compile(r"""(^|[;\t\n])(?=[^\S\t\n]*"*[=+\-@＝＋－＠])""")


class Period(NamedTuple):
    """From `since` up to but not including `until`, in seconds since 1970."""

    since: float
    until: float
    zone: tzinfo


async def form(visit: Visit) -> Response:
    return visit.render("export")


async def download(visit: Visit) -> Response:
    period = _read_period(visit)

    async def read(after: int) -> tuple[list[OperationRecord], int | None]:
        return await visit.read_ledger(
            lambda tx: Browser(tx.connection).changed_between(visit.tenant, period.since, period.until, after=after)
        )

    async def chunks(records: list[OperationRecord], cursor: int | None) -> AsyncIterator[str]:
        yield "\ufeff" + _as_csv([COLUMNS])  # Excel needs this mark to read accents.
        while True:
            # The application's own requests share this event loop.
            yield await asyncio.to_thread(_as_csv, _rows(records, period))
            if cursor is None:
                return
            records, cursor = await read(cursor)

    # The first batch is read now, so that a ledger that is down gets an error page and not an empty file.
    headers = {"Content-Disposition": 'attachment; filename="callwarden-audit.csv"'}
    return StreamingResponse(chunks(*await read(0)), media_type="text/csv", headers=headers)


def _read_period(visit: Visit) -> Period:
    """The address has the first and the last day, both optional, and the time zone in which they are meant."""
    query = visit.query
    try:
        zone = ZoneInfo(query["zone"]) if query.get("zone", "UTC") != "UTC" else UTC
    except (KeyError, ValueError, OSError):
        raise Problem(400, "no_zone") from None
    try:
        since = _midnight(date.fromisoformat(query["since"]), zone) if "since" in query else -math.inf
        until = _midnight(date.fromisoformat(query["until"]) + timedelta(1), zone) if "until" in query else math.inf
    except (ValueError, OverflowError):
        raise Problem(400, "bad_days") from None
    if since >= until:
        raise Problem(400, "bad_days")
    return Period(since, until, zone)


def _midnight(day: date, zone: tzinfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


def _rows(records: Iterable[OperationRecord], period: Period) -> Iterator[Sequence[object]]:
    for operation in map(public_operation, records):
        arguments = json.dumps(operation.arguments, ensure_ascii=False)
        what = (operation.id, operation.state, operation.tool, operation.preview, arguments)
        whose = (operation.caller.user, operation.resource, operation.run_id, operation.conversation_id)
        for event in history(operation):
            if period.since <= event.at.timestamp() < period.until:
                at = event.at.astimezone(period.zone).isoformat(timespec="seconds")
                yield (at, event.kind, event.by, event.reason, event.changes, event.attempt, *what, *whose)


def _as_csv(rows: Iterable[Sequence[object]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows([_as_text(value) for value in row] for row in rows)
    return file.getvalue()


def _as_text(value: object) -> str:
    """A cell that a spreadsheet shows and never runs."""
    return "" if value is None else _BEFORE_FORMULA.sub(r"\1'", visible(str(value)))
