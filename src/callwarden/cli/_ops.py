"""`callwarden ops`: reads a ledger, records an operator's decisions, and deletes old data.

Each command calls the `Runtime` method of the same name, so the rules are those of the library. Only `reconcile` and
`approve --set` need the application's tools; the others work on the ledger alone.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any

import typer

from callwarden import Deleted, Operation, Rejected, Runtime, Write
from callwarden._internals import RuntimeView
from callwarden.cli._durations import parse_duration
from callwarden.cli._errors import InputError
from callwarden.cli._ledger_options import (
    AllTenantsOption,
    ByOption,
    JsonOption,
    LedgerOption,
    TenantOption,
    login_name,
    nonblank_option,
    require_one_or_all,
    runtime_on_ledger,
)
from callwarden.cli._operations import as_json, print_operation, print_operations
from callwarden.cli._ops_copy import copy
from callwarden.cli._ops_limits import limits
from callwarden.cli._ops_notices import notices
from callwarden.cli._output import print_json, print_note, print_text, reserve_stdout
from callwarden.cli._target_options import DepsOption
from callwarden.cli._targets import load_deps, load_runtime
from callwarden.cli._typed_values import parse_changes, parse_time
from callwarden.console._decisions import parse_typed_result

app = typer.Typer(name="ops", help="List, approve and settle operations, and delete old data.", no_args_is_help=True)

IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The operation's id.")]
OptionalTenantOption = Annotated[str | None, nonblank_option("T", "Whose operations.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Count what would be deleted, and delete nothing.")]


@app.command("list")
def list_(
    ledger: LedgerOption = None,
    tenant: OptionalTenantOption = None,
    all_tenants: AllTenantsOption = False,
    state: Annotated[str | None, nonblank_option("S", "Only this state, such as awaiting_approval or unknown.")] = None,
    user: Annotated[str | None, nonblank_option("U", "Only this user's.")] = None,
    tool: Annotated[str | None, nonblank_option("NAME", "Only this tool's.")] = None,
    resource: Annotated[str | None, nonblank_option("R", "Only those on this resource, such as order:1042.")] = None,
    run_id: Annotated[str | None, nonblank_option("ID", "Only those of this run.")] = None,
    since: Annotated[
        str | None, nonblank_option("WHEN", "Created since this UTC date or time, or this long ago.")
    ] = None,
    until: Annotated[str | None, nonblank_option("WHEN", "Created before this.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 100,
    after: Annotated[
        str | None, nonblank_option("ID", "Start after this operation: the last of the page before.")
    ] = None,
    oldest_first: Annotated[bool, typer.Option("--oldest-first", help="Start from the oldest.")] = False,
    json: JsonOption = False,
) -> None:
    """List operations, newest first."""
    require_one_or_all("tenant", tenant, all_tenants)
    # People also type "Awaiting approval" or "awaiting-approval". The runtime refuses what is no state at all.
    state_name: Any = None if state is None else state.strip().lower().replace("-", "_").replace(" ", "_")
    with _open_ledger(ledger) as runtime:
        found = runtime.operations_sync(
            tenant=tenant,
            all_tenants=all_tenants,
            state=state_name,
            user=user,
            tool=tool,
            resource=resource,
            run_id=run_id,
            since=parse_time(since, "--since"),
            until=parse_time(until, "--until"),
            limit=limit + 1,  # Reading one too many tells whether there is a next page, with no count.
            after=after,
            newest_first=not oldest_first,
        )
    page = found[:limit]
    if json:
        print_json([as_json(operation) for operation in page])
    elif page:
        print_operations(page, with_tenants=all_tenants)
    else:
        print_text("No operations.")
    if len(found) > limit:
        print_note(f"There are more. For the next page, use --after {page[-1].id}")


@app.command()
def show(id: IdArgument, tenant: TenantOption, ledger: LedgerOption = None, json: JsonOption = False) -> None:
    """Show one operation, with its attempts and decisions."""
    with _open_ledger(ledger) as runtime:
        _print_operation(runtime.operation_sync(id, tenant=tenant), json)


@app.command()
def approve(
    id: IdArgument,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    by: ByOption = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change an editable argument. Repeatable.")
    ] = None,
    target: Annotated[str | None, typer.Option("--target", metavar="TARGET", help="The tools, for --set.")] = None,
    deps: DepsOption = None,
    json: JsonOption = False,
) -> None:
    """Approve an operation, perhaps with changed arguments. It runs when the application resumes its run."""
    if settings and target is None:
        raise InputError("--set needs --target, since only the tool can check the new values")
    json_output = reserve_stdout() if json and target else None
    with _open_ledger(ledger, None if target is None else load_runtime(target)) as runtime:
        changes = parse_changes(settings, runtime.operation_sync(id, tenant=tenant).arguments) if settings else None
        decider = by or login_name()
        operation = runtime.approve_sync(id, tenant=tenant, by=decider, arguments=changes, deps=load_deps(deps))
    if json:
        print_json(as_json(operation), file=json_output)
    else:
        print_operation(operation)


@app.command()
def deny(
    id: IdArgument,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. The model reads it.")] = None,
    by: ByOption = None,
    json: JsonOption = False,
) -> None:
    """Refuse an operation that has not started."""
    with _open_ledger(ledger) as runtime:
        operation = runtime.deny_sync(id, tenant=tenant, by=by or login_name(), reason=reason or None)
        _print_operation(operation, json)


@app.command()
def resolve(
    id: IdArgument,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    happened: Annotated[bool, typer.Option("--happened", help="You checked: it took effect.")] = False,
    not_happened: Annotated[
        bool, typer.Option("--did-not-happen", help="You checked: it had no effect, and may be sent again.")
    ] = False,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="What the tool would have returned.")] = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="What you checked. No model reads it.")] = None,
    by: ByOption = None,
    json: JsonOption = False,
) -> None:
    """Settle an unknown operation by hand, after checking with the service."""
    if happened == not_happened:
        raise InputError("say what you found, with either --happened or --did-not-happen")
    with _open_ledger(ledger) as runtime:
        value = None if result is None else parse_typed_result(result)
        operation = runtime.resolve_sync(
            id, tenant=tenant, by=by or login_name(), happened=happened, result=value, note=note
        )
        _print_operation(operation, json)


@app.command()
def complete(
    id: IdArgument,
    tenant: TenantOption,
    ledger: LedgerOption = None,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="It succeeded, with this data.")] = None,
    rejected: Annotated[str | None, nonblank_option("CODE", "It was refused or taken back, with this code.")] = None,
    message: Annotated[str | None, nonblank_option("TEXT", "With --rejected: why. The model reads it.")] = None,
    json: JsonOption = False,
) -> None:
    """Record the service's own word on a write, as its webhook would. Exits 1 if a rejection stands against it."""
    if (result is None) == (rejected is None):
        raise InputError("say what the service said, with either --result JSON or --rejected CODE")
    if message is not None and rejected is None:
        raise InputError("--message goes with --rejected")
    with _open_ledger(ledger) as runtime:
        if rejected is None:
            word = parse_typed_result(result or "")
        else:
            word = Rejected(rejected, message or "The service refused it, or took it back.")
        operation = runtime.complete_sync(id, tenant=tenant, result=word)
    _print_operation(operation, json)
    if rejected is None and operation.state == "failed":
        print_note("Nothing was changed: the service had rejected it, and that is final.")
        raise typer.Exit(1)


@app.command()
def reconcile(
    tenant: TenantOption,
    target: Annotated[str, typer.Option("--target", metavar="TARGET", help="The tools: file.py:name or module:name.")],
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Default: all the tenant's unknown ones.")] = None,
    ledger: LedgerOption = None,
    deps: DepsOption = None,
    json: JsonOption = False,
) -> None:
    """Ask the service about unknown operations. Sends no write. Exits 1 if one stays unknown."""
    json_output = reserve_stdout() if json else None
    with _open_ledger(ledger, load_runtime(target)) as runtime:
        if id is None:
            to_ask = runtime.operations_sync(tenant=tenant, state="unknown")
        else:
            to_ask = [runtime.operation_sync(id, tenant=tenant)]
        loaded_deps = load_deps(deps)
        operations = [runtime.reconcile_sync(operation.id, tenant=tenant, deps=loaded_deps) for operation in to_ask]

    if json:
        values = [as_json(operation) for operation in operations]
        print_json(values[0] if id else values, file=json_output)
    elif id:
        print_operation(operations[0])
    elif operations:
        print_operations(operations)
    else:
        print_text("No unknown operations.")
    unknown = [operation for operation in operations if operation.state == "unknown"]
    for operation in unknown:
        print_note(f"{operation.id} is still unknown: {_why_unknown(runtime, operation)}.")
    if unknown:
        raise typer.Exit(1)


@app.command()
def release(
    id: IdArgument, tenant: TenantOption, ledger: LedgerOption = None, by: ByOption = None, json: JsonOption = False
) -> None:
    """Free the key of a success, so that the same write can be made again on purpose."""
    with _open_ledger(ledger) as runtime:
        _print_operation(runtime.release_sync(id, tenant=tenant, by=by or login_name()), json)


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Unchanged for this long, such as 90d or 12h.")],
    ledger: LedgerOption = None,
    tenant: OptionalTenantOption = None,
    all_tenants: AllTenantsOption = False,
    live_keys: Annotated[
        bool, typer.Option("--live-keys", help="Also successes that hold a key. Those writes can then be made again.")
    ] = False,
    unfinished_runs: Annotated[
        bool, typer.Option("--unfinished-runs", help="Also runs that could still be resumed.")
    ] = False,
    dry_run: DryRunOption = False,
    json: JsonOption = False,
) -> None:
    """Delete old settled operations and finished runs. Open operations always stay."""
    require_one_or_all("tenant", tenant, all_tenants)
    seconds = parse_duration(older_than, "--older-than")
    with _open_ledger(ledger) as runtime:
        deleted = runtime.prune_sync(
            older_than=seconds,
            tenant=tenant,
            all_tenants=all_tenants,
            live_keys=live_keys,
            unfinished_runs=unfinished_runs,
            dry_run=dry_run,
        )
    _print_deleted(deleted, dry_run, json)
    if not (json or live_keys):
        print_note("Open operations always stay, and so do successes that hold a key unless you add --live-keys.")


@app.command()
def erase(
    tenant: TenantOption,
    ledger: LedgerOption = None,
    user: Annotated[str | None, nonblank_option("U", "The user to erase.")] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="The whole tenant, in the place of --user.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even running, unknown and accepted operations.")] = False,
    keep: Annotated[
        bool, typer.Option("--keep-keys-and-totals", help="Keep these as digests, so that no write can be repeated.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: DryRunOption = False,
    json: JsonOption = False,
) -> None:
    """Delete all that is stored about one user or one tenant. Their keys and limits are freed, unless kept."""
    require_one_or_all("user", user, all_users)
    selection: dict[str, Any] = {"tenant": tenant, "user": user, "all_users": all_users, "force": force}
    with _open_ledger(ledger) as runtime:
        if not (yes or dry_run):
            who = f"tenant {tenant}" if all_users else f"user {user} of tenant {tenant}"
            would_delete = runtime.erase_sync(**selection, dry_run=True)
            _confirm_erasure(f"{_describe_deleted(would_delete)} of {who}")
        deleted = runtime.erase_sync(**selection, keep_keys_and_totals=keep, dry_run=dry_run)
    _print_deleted(deleted, dry_run, json)


app.command()(limits)
app.command()(notices)
app.command()(copy)


@contextmanager
def _open_ledger(ledger: str | None, target: Runtime | None = None) -> Iterator[Runtime]:
    """A runtime on the ledger. A missing operation, or a decision that its state forbids, becomes an `InputError`."""
    try:
        with runtime_on_ledger(ledger, target) as runtime:
            yield runtime
    except (LookupError, ValueError) as error:
        raise InputError(str(error)) from error


def _why_unknown(runtime: Runtime, operation: Operation) -> str:
    """Why `reconcile` may have left the operation unknown, as far as its tool's declaration tells."""
    tool = RuntimeView(runtime).registry.get(operation.tool)
    if tool is None:
        return f"the target has no tool {operation.tool}"
    effect = tool.effect
    if not isinstance(effect, Write) or effect.reconcile is None:
        return f"{tool.name} declares no reconcile, so check with the service and use ops resolve"
    if effect.settle is None:
        return f"reconcile failed or found nothing, and {tool.name} declares no settle that would make that a proof"
    return f"reconcile failed, or found nothing before {effect.settle:g} s (settle) had passed since the last attempt"


def _confirm_erasure(what: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(f"this would erase {what} for good; add --yes to confirm")
    print_note(f"Erase {what} for good? [y/N] ", end="")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        print_note("Nothing was erased.")
        raise typer.Exit(1)


def _describe_deleted(deleted: Deleted) -> str:
    operations = "1 operation" if deleted.operations == 1 else f"{deleted.operations:,} operations"
    runs = "1 run" if deleted.runs == 1 else f"{deleted.runs:,} runs"
    return f"{operations} and {runs}"


def _print_deleted(deleted: Deleted, dry_run: bool, json: bool) -> None:
    if json:
        print_json({**asdict(deleted), "dry_run": dry_run})
    else:
        print_text(f"{'Would delete' if dry_run else 'Deleted'} {_describe_deleted(deleted)}.")


def _print_operation(operation: Operation, json: bool) -> None:
    if json:
        print_json(as_json(operation))
    else:
        print_operation(operation)
