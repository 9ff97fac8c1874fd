"""`callwarden ops notices`: lists the notices that no receiver has taken."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from callwarden._internals import RuntimeView, run_sync
from callwarden.cli._ledger_options import (
    AllTenantsOption,
    JsonOption,
    LedgerOption,
    nonblank_option,
    require_one_or_all,
    runtime_on_ledger,
)
from callwarden.cli._operations import as_json, format_time, table_cell
from callwarden.cli._output import print_json, print_note, print_table, print_text
from callwarden.ledger._notices import NoticeSummary

_COLUMNS = ["id", "created (UTC)", "type", "tenant", "about", "attempts", "next attempt (UTC)"]


def notices(
    ledger: LedgerOption = None,
    tenant: Annotated[str | None, nonblank_option("T", "Whose notices.")] = None,
    all_tenants: AllTenantsOption = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 100,
    after: Annotated[int | None, typer.Option(metavar="N", min=0, max=2**62, help="Where the last page ended.")] = None,
    json: JsonOption = False,
) -> None:
    """List the notices that have not been delivered, oldest first."""
    require_one_or_all("tenant", tenant, all_tenants)
    with runtime_on_ledger(ledger) as runtime:
        found = run_sync(RuntimeView(runtime).undelivered_notices(tenant, after=after, limit=limit + 1))
    page = found[:limit]
    if json:
        print_json([_notice_json(notice) for notice in page])
    elif page:
        print_table(_COLUMNS, map(_row, page))
    else:
        print_text("No undelivered notices.")
    if len(found) > limit:
        print_note(f"There are more. For the next page, use --after {page[-1].seq}")


def _notice_json(notice: NoticeSummary) -> dict[str, Any]:
    names = ("id", "type", "tenant", "user", "run_id", "operation_id", "attempts")
    times = {"created_at": notice.created, "next_attempt_at": notice.due}
    fields = {name: getattr(notice, name) for name in names}
    return fields | {name: as_json(datetime.fromtimestamp(seconds, UTC)) for name, seconds in times.items()}


def _row(notice: NoticeSummary) -> list[object]:
    created, due = (format_time(datetime.fromtimestamp(seconds, UTC)) for seconds in (notice.created, notice.due))
    about = notice.operation_id or table_cell(notice.run_id)
    return [notice.id, created, notice.type, table_cell(notice.tenant), about, notice.attempts, due]
