"""Prints operations: as JSON, on one line, in a table, or one of them with all its details."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from callwarden.cli._output import print_table, print_text
from callwarden.console._history import history

if TYPE_CHECKING:
    from callwarden import Operation

_MAX_CELL_CHARACTERS = 60  # `ops show` and --json print stored text whole.
_COLUMN_GAP = 3
_NEXT_STEP_BY_STATE = {
    "awaiting_approval": "Nothing has run. Decide with ops approve or ops deny.",
    "approved": "Nothing has run yet. It runs when a worker or the application resumes its run.",
    "accepted": "The service has yet to finish it. Record its word with ops complete, or ask it with ops reconcile.",
    "unknown": "It may or may not have happened. Settle it with ops reconcile, or check and use ops resolve.",
}


def as_json(value: Any) -> Any:
    """An operation, or a part of one, as JSON values under its Python names."""
    if is_dataclass(value):
        members = {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
        for name in ("changed", "note"):  # Only the decisions that have these show them.
            if members.get(name, ...) is None:
                del members[name]
        return members
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, tuple):
        return [as_json(member) for member in value]
    return value


def describe_for_approval(operation: Operation) -> str:
    """One line with the preview and the call. The arguments are never cut, since a decision covers exactly these."""
    call = f"{operation.tool} {_json_text(operation.arguments)}"
    if not operation.preview or operation.preview == call:
        return call
    return f"{' '.join(operation.preview.split())} ({call})"


def print_operations(operations: Sequence[Operation], *, with_tenants: bool = False) -> None:
    """A table, or two lines for each operation if the terminal is too narrow for one."""
    caller_columns = ["tenant", "user"] if with_tenants else ["user"]
    columns = ["id", "created (UTC)", "state", *caller_columns, "tool", "arguments"]
    rows = [_row(operation, with_tenant=with_tenants) for operation in operations]
    table_width = sum(max(map(len, column)) + _COLUMN_GAP for column in zip(columns, *rows, strict=True))
    if not sys.stdout.isatty() or table_width <= shutil.get_terminal_size().columns:
        print_table(columns, rows)
        return
    # A table that is too wide would fold the ids, which are there to be copied.
    for id, created, state, *caller, tool, arguments in rows:
        print_text(f"{id}  {created} UTC  {state}\n  {'/'.join(caller)}  {tool} {arguments}")


def _row(operation: Operation, *, with_tenant: bool) -> list[str]:
    stored_texts = [operation.caller.user or "-", operation.tool, _json_text(operation.arguments)]
    if with_tenant:
        stored_texts.insert(0, operation.caller.tenant)
    return [operation.id, format_time(operation.created_at), operation.state, *map(table_cell, stored_texts)]


def print_operation(operation: Operation) -> None:
    """Its fields, its history, and what the operator can do next."""
    error = operation.error
    details = {
        "id": operation.id,
        "state": operation.state,
        "tool": f"{operation.tool} (version {operation.version})",
        "preview": operation.preview,
        "arguments": _json_text(operation.arguments),
        "proposed": None if operation.proposed == operation.arguments else _json_text(operation.proposed),
        "result": None if operation.result is None else _json_text(operation.result),
        "error": f"{error['code']}: {error['message']}" if error else None,
        "tenant": operation.caller.tenant,
        "user": operation.caller.user,
        "resource": operation.resource,
        "run": operation.run_id,
        "conversation": operation.conversation_id,
        "calls": ", ".join(operation.call_ids),
        "created": f"{format_time(operation.created_at)} UTC",
        "expires": f"{format_time(operation.expires_at)} UTC" if operation.expires_at else None,
    }
    for label, value in details.items():
        if value:
            print_text(f"{label:<13} {on_one_line(value)}")
    print_text()
    for event in history(operation):
        reason = f": {event.reason}" if event.reason else ""
        print_text(on_one_line(f"{format_time(event.at)}  {event.text}{reason}"))
    if operation.state in _NEXT_STEP_BY_STATE:
        print_text(f"\n{_NEXT_STEP_BY_STATE[operation.state]}")


def _json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def format_time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def on_one_line(text: str) -> str:
    """Spell out line breaks and tabs, so that stored text cannot pass for another row or field."""
    return text.replace("\n", "\\n").replace("\t", "\\t")


def table_cell(text: str) -> str:
    if len(text) > _MAX_CELL_CHARACTERS:
        text = f"{text[: _MAX_CELL_CHARACTERS - 3]}..."
    return on_one_line(text)
