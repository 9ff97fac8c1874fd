"""`callwarden runs`: lists, shows and cancels the stored runs of every agent on a ledger. It needs no tools."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from callwarden import Runtime
from callwarden._internals import RuntimeView, run_sync
from callwarden.agent._timeline import timeline
from callwarden.cli._errors import InputError
from callwarden.cli._ledger_options import JsonOption, LedgerOption, nonblank_option, runtime_on_ledger
from callwarden.cli._operations import as_json, format_time, on_one_line, print_operations, table_cell
from callwarden.cli._output import print_json, print_note, print_one_line, print_table, print_text
from callwarden.ledger._runs import STATUSES, RunSummary

app = typer.Typer(name="runs", help="List, show and cancel an agent's runs.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The run's id.")]
TenantOption = Annotated[str, nonblank_option("T", "Whose runs.")]
UserOption = Annotated[str | None, nonblank_option("U", "The run's user, if it has one.")]


@app.command("list")
def list_(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    status: Annotated[str | None, nonblank_option("S", "Only this status, such as interrupted.")] = None,
    user: Annotated[str | None, nonblank_option("U", "Only this user's.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 100,
    after: Annotated[int | None, typer.Option(metavar="N", min=0, max=2**62, help="Where the last page ended.")] = None,
    json: JsonOption = False,
) -> None:
    """List runs, newest first. One whose process has died is interrupted."""
    name = None if status is None else status.strip().lower().replace("-", "_").replace(" ", "_")
    if name not in (None, *STATUSES):
        raise InputError(f"--status is {status!r}; give one of {', '.join(STATUSES)}")
    with runtime_on_ledger(ledger) as runtime:
        view = RuntimeView(runtime)
        found = run_sync(view.runs(tenant, status=name, user=user, after=after, limit=limit + 1, newest_first=True))
    page = found[:limit]
    if json:
        print_json([_summary_json(run) for run in page])
    elif page:
        print_table(["id", "updated (UTC)", "status", "user", "agent", "conversation"], map(_row, page))
    else:
        print_text("No runs.")
    if len(found) > limit:
        print_note(f"There are more. For the next page, use --after {page[-1].seq}")


@app.command()
def show(
    id: IdArgument, tenant: TenantOption, user: UserOption = None, ledger: LedgerOption = None, json: JsonOption = False
) -> None:
    """Show one run: its prompt, calls, results and answer, and its operations as they stand now."""
    with runtime_on_ledger(ledger) as runtime:
        summary = _find(runtime, tenant, user, id)
        stored, operations = run_sync(RuntimeView(runtime).read_run(tenant, user, id))
    items = timeline(stored.entries if stored else [])
    if json:
        details = {"timeline": list(map(asdict, items)), "operations": list(map(as_json, operations))}
        print_json(_summary_json(summary) | details)
        return
    print_one_line(f"{id}  {summary.status}  {format_time(_updated_at(summary))} UTC")
    print_text()
    for item in items:
        print_one_line(f"{item.kind:<11} {' '.join(filter(None, [item.tool, item.status, item.text]))}")
    if operations:
        print_text()
        print_operations(operations)


@app.command()
def cancel(
    id: IdArgument, tenant: TenantOption, user: UserOption = None, ledger: LedgerOption = None, json: JsonOption = False
) -> None:
    """End a run, and withdraw its operations that have not started. Exits 1 if it had already ended."""
    with runtime_on_ledger(ledger) as runtime:
        view = RuntimeView(runtime)
        run_sync(view.cancel_run(_find(runtime, tenant, user, id).head.caller, id))
        summary = _find(runtime, tenant, user, id)
        _, operations = run_sync(view.read_run(tenant, user, id))
    is_cancelled = summary.status == "cancelled"
    if json:
        print_json(_summary_json(summary) | {"operations": list(map(as_json, operations))})
    else:
        print_one_line(f"Run {id} is cancelled." if is_cancelled else f"Run {id} had already ended: {summary.status}.")
        if operations:
            print_text("A write that had started is not undone. Its operations:\n")
            print_operations(operations)
    if not is_cancelled:
        raise typer.Exit(1)


def _find(runtime: Runtime, tenant: str, user: str | None, run_id: str) -> RunSummary:
    summary = run_sync(RuntimeView(runtime).run_summary(tenant, user, run_id))
    if summary is None:
        advice = " A run's id is private to its user, so add --user if it has one." if user is None else ""
        raise InputError(f"There is no run {run_id!r} for this tenant and user.{advice}")
    return summary


def _updated_at(run: RunSummary) -> datetime:
    return datetime.fromtimestamp(run.updated, UTC)


def _summary_json(run: RunSummary) -> dict[str, Any]:
    return {
        "id": run.head.run_id,
        "status": run.status,
        "caller": as_json(run.head.caller),
        "conversation_id": run.head.conversation_id,
        "agent": run.head.agent,
        "updated_at": as_json(_updated_at(run)),
    }


def _row(run: RunSummary) -> list[str]:
    head = run.head
    names = [table_cell(name or "-") for name in (head.user, head.agent, head.conversation_id)]
    return [on_one_line(head.run_id), format_time(_updated_at(run)), run.status, *names]
