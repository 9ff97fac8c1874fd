"""An operation's own page, and the forms that are posted from it or from its card in a queue."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from starlette.responses import Response

from callwarden import Write
from callwarden._internals import RuntimeView, StaleDecision
from callwarden.console._cases import cases_of, report_of_decision
from callwarden.console._decisions import read_submission, stamp
from callwarden.console._edit_form import edit_fields, has_edit_fields, read_changes
from callwarden.console._problems import Mistake, Problem
from callwarden.console._reviewer import rights_of
from callwarden.console._view import View, carried_view
from callwarden.console._visit import Visit
from callwarden.ledger._operation import public_operation
from callwarden.ledger._states import State
from callwarden.ledger.sql._browsing import Browser
from callwarden.ledger.sql._paging import Place

if TYPE_CHECKING:
    from callwarden import Operation
    from callwarden.ledger.sql._database import Transaction

_ACTIONS = ("approve", "deny", "resolve", "preview", "reconcile")
_LOOKS_AHEAD = 100  # Requests that are tried in search of the next one that this reviewer may decide.


async def show(visit: Visit, id: str) -> Response:
    return await _render(visit, id)


async def whole_values(visit: Visit, id: str) -> Response:
    """The values that may be too long for a page, as ASCII JSON, in which no character is invisible."""
    operation = await visit.operation(id)
    values = {name: getattr(operation, name) for name in ("id", "preview", "arguments", "result", "error")}
    return Response(json.dumps(values, indent=2), media_type="text/plain")


async def back_to_operation(visit: Visit, id: str, action: str) -> Response:
    """A form's address stays in the address bar after a refusal, and may be opened again. That decides nothing."""
    if action not in _ACTIONS:
        raise Problem(404, "no_page")
    return visit.redirect(f"/operations/{(await visit.operation(id)).id}", carried_view(visit).carried)


async def act(visit: Visit, id: str, action: str) -> Response:
    if action not in _ACTIONS:
        raise Problem(404, "no_page")
    await visit.read_form()
    view = carried_view(visit)
    operation = await visit.operation(id)
    try:
        if action == "reconcile":
            return await _ask_service(visit, operation, view)
        await _check_rights(visit, operation, approves=action in ("approve", "preview"))
        if action == "preview":
            return await _preview(visit, operation)
        await _decide(visit, operation, action)
        return await _go_on(visit, operation, view)
    except Mistake as mistake:
        return await _render(visit, id, mistake=mistake)
    except LookupError:
        await visit.operation(id)  # This answers 404 if it was pruned or erased a moment ago.
        raise


async def _render(
    visit: Visit, id: str, *, mistake: Mistake | None = None, edited: Operation | None = None
) -> Response:
    try:
        record, _ = await visit.read_ledger(lambda tx: tx.operations.get(id, tenant=visit.tenant))
    except LookupError:
        raise Problem(404, "no_operation") from None
    [case] = await cases_of(visit, [record])
    return visit.render(
        "operation",
        200 if mistake is None else mistake.status,
        case=case,
        view=carried_view(visit),
        mistake=mistake,
        edited=edited if case.operation.state == "awaiting_approval" else None,
        can_ask_service=_can_ask_service(visit, case.operation),
        has_asked="asked" in visit.query,
        report=await report_of_decision(visit),
    )


async def _check_rights(visit: Visit, operation: Operation, *, approves: bool) -> None:
    rights = await rights_of(visit.reviewer, operation)
    if not (rights.may_approve if approves else rights.may_deny_or_resolve):
        raise Mistake(str(rights.restriction), status=403)


async def _preview(visit: Visit, operation: Operation) -> Response:
    """Show what changed arguments come to. Nothing is recorded, so Enter in one of their fields approves nothing."""
    if stamp(operation) != visit.form.get("seen"):
        raise Mistake("stale", status=409)
    changes = _read_changes(visit, operation)
    async with visit.deps_for(operation) as deps:
        edited = await _with_changes(visit, operation, changes, deps)
    if not changes:
        raise Mistake("no_change")
    return await _render(visit, operation.id, edited=edited)


async def _decide(visit: Visit, operation: Operation, action: str) -> None:
    changes = _read_changes(visit, operation) if action == "approve" else {}
    submission = read_submission(action, visit.form, visit.reviewer.name, changes)
    async with visit.deps_for(operation) if changes else contextlib.nullcontext() as deps:
        edited = await _with_changes(visit, operation, changes, deps)
        with contextlib.suppress(StaleDecision, ValueError):
            await submission.record(visit.runtime, operation, deps)
            return
    # A form with no fields for arguments was drawn from the proposal, and approves that.
    arguments = edited.arguments if has_edit_fields(visit.form) else operation.proposed
    if not submission.is_recorded_in(await visit.operation(operation.id), arguments):
        raise Mistake("stale", status=409)


def _read_changes(visit: Visit, operation: Operation) -> dict[str, Any]:
    return read_changes(edit_fields(visit.runtime, operation), visit.form, visit.language.code)


async def _with_changes(visit: Visit, operation: Operation, changes: Mapping[str, Any], deps: Any) -> Operation:
    """The operation as it would run. A reviewer with a ceiling must not be able to raise an amount past it."""
    if not changes:
        return operation
    try:
        edited = await RuntimeView(visit.runtime).with_changed_arguments(operation, changes, deps)
    except ValueError as error:
        raise Mistake("invalid_change", detail=str(error)) from None
    if not (await rights_of(visit.reviewer, edited)).may_approve:
        raise Mistake("change_not_allowed", status=403)
    return edited


def _can_ask_service(visit: Visit, operation: Operation) -> bool:
    tool = RuntimeView(visit.runtime).registry.get(operation.tool)
    can_reconcile = tool is not None and isinstance(tool.effect, Write) and tool.effect.reconcile is not None
    return can_reconcile and operation.state in ("unknown", "accepted") and not visit.reviewer.read_only


async def _ask_service(visit: Visit, operation: Operation, view: View) -> Response:
    """The service decides, and not the reviewer, so `may_decide` is not asked."""
    if visit.reviewer.read_only:
        raise Mistake("read_only", status=403)
    async with visit.deps_for(operation) as deps:
        await visit.runtime.reconcile(operation.id, tenant=visit.tenant, deps=deps)
    return visit.redirect(f"/operations/{operation.id}", view.carried, asked=1)


async def _go_on(visit: Visit, decided: Operation, view: View) -> Response:
    """After a decision: the next request of the same list, or that list if there is none."""
    # The stamp has the state that the page showed. After the first half of a double click, the operation has another.
    state = visit.form.get("seen", "").partition(".")[0]
    if state not in ("awaiting_approval", "unknown"):  # An approval was taken back, which is not work on a queue.
        return visit.redirect(f"/operations/{decided.id}", view.carried, decided=decided.id)
    waiting_in: State = "unknown" if state == "unknown" else "awaiting_approval"
    waiting = replace(view, filter=replace(view.filter, state=waiting_in))
    view = waiting if view.is_queue else view

    def read(tx: Transaction) -> list[Operation]:
        browser = Browser(tx.connection)
        start = Place(_LOOKS_AHEAD, view.newest_first)
        position = tx.operations.get(decided.id, tenant=visit.tenant)[0].seq
        later = browser.operations(waiting.filter, Place(_LOOKS_AHEAD, view.newest_first, after=position))
        first = [] if later.previous_before is None else browser.operations(waiting.filter, start).items
        return [public_operation(record) for record in (*later.items, *first)]

    for operation in await visit.read_ledger(read):
        rights = await rights_of(visit.reviewer, operation)
        if rights.may_deny_or_resolve if waiting_in == "unknown" else rights.may_approve:
            return visit.redirect(f"/operations/{operation.id}", view.carried, decided=decided.id)
    return visit.redirect(view.path, view.query, decided=decided.id)
