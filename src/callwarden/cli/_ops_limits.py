"""`callwarden ops limits`: shows how much of each limit is used."""

from dataclasses import asdict
from typing import Annotated

import typer

from callwarden._internals import RuntimeView, run_sync
from callwarden.cli._ledger_options import LedgerOption, TenantOption, nonblank_option, runtime_on_ledger
from callwarden.cli._operations import table_cell
from callwarden.cli._output import print_json, print_note, print_table, print_text
from callwarden.ledger._totals import LimitUsage


def limits(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    name: Annotated[str | None, nonblank_option("NAME", "Only the limit of this name.")] = None,
    label: Annotated[
        str | None, typer.Option("--for", metavar="WHO", help="Only the totals of this user, resource or the like.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 100,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON value.")] = False,
) -> None:
    """Show how much of each limit is used, the total with the latest write first."""

    def is_wanted(usage: LimitUsage) -> bool:
        return name in (None, usage.limit) and label in (None, usage.label)

    with runtime_on_ledger(ledger, None) as runtime:
        found = run_sync(RuntimeView(runtime).limit_usage(tenant, is_wanted, limit + 1))
    page = found[:limit]
    if json:
        # Amounts are text, because a JSON number would be rounded by most readers.
        print_json([asdict(each) | {"used": f"{each.used:f}", "at_most": f"{each.at_most:f}"} for each in page])
    elif page:
        print_table(["limit", "per", "for", "used", "at most", "within"], [_row(usage) for usage in page])
    else:
        print_text("Nothing of any limit is used.")
    if len(found) > limit:
        print_note("There are more. Narrow the list with --name or --for, or raise --limit.")


def _row(usage: LimitUsage) -> list[str]:
    window = "-" if usage.within is None else f"{usage.within:,g} s"
    label = "(erased)" if usage.label is None else table_cell(usage.label)
    return [table_cell(usage.limit), usage.per, label, f"{usage.used:f}", f"{usage.at_most:f}", window]
