"""`callwarden ops`: reads a ledger, records an operator's decisions, and deletes old data."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from callwarden.cli._common import InputError, load_deps, load_runtime, print_json, printable, reserve_stdout, say
from callwarden.cli._durations import parse_duration
from callwarden.cli._ledger_options import ByOption, LedgerOption, TenantOption, login, name_option, on_ledger
from callwarden.cli._operations import as_json, print_operation, print_operations
from callwarden.cli._ops_copy import copy

if TYPE_CHECKING:
    from callwarden import Operation, Runtime
    from callwarden.runtime._desk import Deleted

app = typer.Typer(name="ops", help="List, approve and settle operations, and delete old data.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The operation's id.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
OneTenant = Annotated[str | None, name_option("T", "Whose operations.")]
AllTenants = Annotated[bool, typer.Option("--all-tenants", help="Every tenant's, in the place of --tenant.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count what would be deleted, and delete nothing.")]


@app.command("list")
def list_(
    ledger: LedgerOption = None,
    tenant: OneTenant = None,
    all_tenants: AllTenants = False,
    state: Annotated[str | None, name_option("S", "Only this state, such as awaiting_approval or unknown.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 100,
    after: Annotated[str | None, name_option("ID", "Start after this operation: the last of the page before.")] = None,
    oldest_first: Annotated[bool, typer.Option("--oldest-first", help="Start from the oldest.")] = False,
    json: Json = False,
) -> None:
    """List operations, newest first."""
    _one_or_all("tenant", tenant, all_tenants)
    wanted: Any = state and state.strip().lower().replace("-", "_").replace(" ", "_")
    with _desk(ledger) as desk:
        found = desk.operations_sync(
            tenant=tenant,
            all_tenants=all_tenants,
            state=wanted,
            limit=limit + 1,  # one more than is shown tells whether there is a next page, with no count
            after=after,
            newest_first=not oldest_first,
        )
    page = found[:limit]
    if json:
        print_json([as_json(operation) for operation in page])
    elif page:
        print_operations(page, tenants=all_tenants)
    else:
        say("No operations.")
    if len(found) > limit:
        _note(f"There are more. For the next page, use --after {page[-1].id}")


@app.command()
def show(id: Id, tenant: TenantOption, ledger: LedgerOption = None, json: Json = False) -> None:
    """Show one operation, with its attempts and decisions."""
    with _desk(ledger) as desk:
        _print(desk.operation_sync(id, tenant=tenant), json)


@app.command()
def approve(id: Id, tenant: TenantOption, ledger: LedgerOption = None, by: ByOption = None, json: Json = False) -> None:
    """Approve an operation. It runs when the application resumes its run."""
    with _desk(ledger) as desk:
        _print(desk.approve_sync(id, tenant=tenant, by=by or login()), json)


@app.command()
def deny(
    id: Id,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. The model reads it.")] = None,
    by: ByOption = None,
    json: Json = False,
) -> None:
    """Refuse an operation that has not started."""
    with _desk(ledger) as desk:
        _print(desk.deny_sync(id, tenant=tenant, by=by or login(), reason=reason or None), json)


@app.command()
def resolve(
    id: Id,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    happened: Annotated[bool, typer.Option("--happened", help="You checked: it took effect.")] = False,
    not_happened: Annotated[
        bool, typer.Option("--did-not-happen", help="You checked: it had no effect, and may be sent again.")
    ] = False,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="What the tool would have returned.")] = None,
    by: ByOption = None,
    json: Json = False,
) -> None:
    """Settle an unknown operation by hand, after checking with the service."""
    from callwarden.console._decisions import read_result

    if happened == not_happened:
        raise InputError("say what you found, with either --happened or --did-not-happen")
    with _desk(ledger) as desk:
        value = None if result is None else read_result(result)
        _print(desk.resolve_sync(id, tenant=tenant, by=by or login(), happened=happened, result=value), json)


@app.command()
def reconcile(
    tenant: TenantOption,
    target: Annotated[str, typer.Option("--target", metavar="TARGET", help="The tools: file.py:name or module:name.")],
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Default: all the tenant's unknown ones.")] = None,
    ledger: LedgerOption = None,
    deps: Annotated[str | None, typer.Option(metavar="TARGET", help="ctx.deps, or what makes it.")] = None,
    json: Json = False,
) -> None:
    """Ask the service about unknown operations. Sends no write. Exits 1 if one stays unknown."""
    stdout = reserve_stdout() if json else None
    with _desk(ledger, load_runtime(target)) as desk:
        if id is None:
            asked = desk.operations_sync(tenant=tenant, state="unknown")
        else:
            asked = [desk.operation_sync(id, tenant=tenant)]
        made = load_deps(deps)
        operations = [desk.reconcile_sync(operation.id, tenant=tenant, deps=made) for operation in asked]
    if json:
        print_json(as_json(operations[0] if id else tuple(operations)), file=stdout)
    elif id:
        print_operation(operations[0])
    elif operations:
        print_operations(operations)
    else:
        say("No unknown operations.")
    unknown = [operation for operation in operations if operation.state == "unknown"]
    for operation in unknown:
        _note(f"{operation.id} is still unknown: {_why_unknown(desk, operation)}.")
    if unknown:
        raise typer.Exit(1)


@app.command()
def release(id: Id, tenant: TenantOption, ledger: LedgerOption = None, by: ByOption = None, json: Json = False) -> None:
    """Free the key of a success, so that the same write can be made again on purpose."""
    with _desk(ledger) as desk:
        _print(desk.release_sync(id, tenant=tenant, by=by or login()), json)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Unchanged for this long, such as 90d or 12h.")],
    ledger: LedgerOption = None,
    tenant: OneTenant = None,
    all_tenants: AllTenants = False,
    live_keys: Annotated[
        bool, typer.Option("--live-keys", help="Also successes that hold a key. Those writes can then be made again.")
    ] = False,
    unfinished_runs: Annotated[
        bool, typer.Option("--unfinished-runs", help="Also runs that could still be resumed.")
    ] = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Delete old settled operations and finished runs. Open operations always stay."""
    _one_or_all("tenant", tenant, all_tenants)
    seconds = parse_duration(older_than, "--older-than")
    with _desk(ledger) as desk:
        deleted = desk.prune_sync(
            older_than=seconds,
            tenant=tenant,
            all_tenants=all_tenants,
            live_keys=live_keys,
            unfinished_runs=unfinished_runs,
            dry_run=dry_run,
        )
    _print_deleted(deleted, dry_run, json)
    if not (json or live_keys):
        _note("Open operations always stay, and so do successes that hold a key unless you add --live-keys.")


@app.command()
def erase(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    user: Annotated[str | None, name_option("U", "The user to erase.")] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="The whole tenant, in the place of --user.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even running and unknown operations.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Delete all that is stored about one user or one tenant. Their keys are freed."""
    _one_or_all("user", user, all_users)
    whose: dict[str, Any] = {"tenant": tenant, "user": user, "all_users": all_users, "force": force}
    with _desk(ledger) as desk:
        if not (yes or dry_run):
            who = f"tenant {tenant}" if all_users else f"user {user} of tenant {tenant}"
            _confirm(f"{_amount(desk.erase_sync(**whose, dry_run=True))} of {who}")
        deleted = desk.erase_sync(**whose, dry_run=dry_run)
    _print_deleted(deleted, dry_run, json)


app.command()(copy)


@contextmanager
def _desk(ledger: str | None, target: Runtime | None = None) -> Iterator[Runtime]:
    try:
        with on_ledger(ledger, target) as runtime:
            yield runtime
    except (LookupError, ValueError) as error:  # no such operation, or a decision that its state does not allow
        raise InputError(str(error)) from error


def _one_or_all(what: str, one: str | None, every: bool) -> None:
    if (one is None) != every:
        raise InputError(f"give either --{what} or --all-{what}s")


def _why_unknown(runtime: Runtime, operation: Operation) -> str:
    from callwarden import Write

    tool = runtime._registry.get(operation.tool)
    if tool is None:
        return f"the target has no tool {operation.tool}"
    if not isinstance(effect := tool.effect, Write) or effect.reconcile is None:
        return f"{tool.name} declares no reconcile, so check with the service and use ops resolve"
    if effect.settle is None:
        return f"reconcile failed or found nothing, and {tool.name} declares no settle that would make that a proof"
    return f"reconcile failed, or found nothing before {effect.settle:g} s (settle) had passed since the last attempt"


def _confirm(what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"this would erase {what} for good; add --yes to confirm")
    print(printable(f"Erase {what} for good? [y/N] "), end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        _note("Nothing was erased.")
        raise typer.Exit(1)


def _amount(deleted: Deleted) -> str:
    counts = {"operation": deleted.operations, "run": deleted.runs}
    return " and ".join(f"{count:,} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items())


def _print_deleted(deleted: Deleted, dry_run: bool, json: bool) -> None:
    if json:
        print_json({**asdict(deleted), "dry_run": dry_run})
    else:
        say(f"{'Would delete' if dry_run else 'Deleted'} {_amount(deleted)}.")


def _print(operation: Operation, json: bool) -> None:
    if json:
        print_json(as_json(operation))
    else:
        print_operation(operation)


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
