"""An operation as the command line prints it: as JSON, on one line, in a table, or whole."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from callwarden.cli._common import print_table, say

if TYPE_CHECKING:
    from callwarden import Operation

_CELL = 60  # characters of stored text in a table; `ops show` and --json have it whole
_NEXT = {
    "awaiting_approval": "Nothing has run. Decide with ops approve or ops deny.",
    "approved": "Nothing has run yet. It runs when the application resumes its run.",
    "unknown": "It may or may not have happened. Settle it with ops reconcile, or check and use ops resolve.",
}


def as_json(value: Any) -> Any:
    """An operation, or a part of one, as JSON values under its Python names."""
    if is_dataclass(value):
        return {field.name: as_json(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, frozenset):
        return sorted(value)
    return [as_json(member) for member in value] if isinstance(value, tuple) else value


def describe(operation: Operation) -> str:
    """On one line, with the arguments whole, since a decision covers exactly these."""
    call = f"{operation.tool} {_json(operation.arguments)}"
    return (
        f"{' '.join(operation.preview.split())} ({call})" if operation.preview and operation.preview != call else call
    )


def print_operations(operations: Sequence[Operation], *, tenants: bool = False) -> None:
    def row(operation: Operation) -> list[str]:
        caller = operation.caller
        texts = [*([caller.tenant] if tenants else []), caller.user or "-", operation.tool, _json(operation.arguments)]
        return [operation.id, _time(operation.created_at), operation.state, *map(_cell, texts)]

    columns = ["id", "created (UTC)", "state", *(["tenant"] if tenants else []), "user", "tool", "arguments"]
    rows = [row(operation) for operation in operations]
    width = sum(max(map(len, column)) + 3 for column in zip(columns, *rows, strict=True))
    if not sys.stdout.isatty() or width <= shutil.get_terminal_size().columns:
        print_table(columns, rows)
        return
    for id, created, state, *who, tool, arguments in rows:  # a table would fold the ids, which are there to be copied
        say(f"{id}  {created} UTC  {state}\n  {'/'.join(who)}  {tool} {arguments}")


def print_operation(operation: Operation) -> None:
    from callwarden.console._history import history

    facts = {
        "id": operation.id,
        "state": operation.state,
        "tool": f"{operation.tool} (version {operation.version})",
        "preview": operation.preview,
        "arguments": _json(operation.arguments),
        "result": None if operation.result is None else _json(operation.result),
        "error": operation.error and f"{operation.error['code']}: {operation.error['message']}",
        "tenant": operation.caller.tenant,
        "user": operation.caller.user,
        "resource": operation.resource,
        "run": operation.run_id,
        "conversation": operation.conversation_id,
        "calls": ", ".join(operation.call_ids),
        "created": f"{_time(operation.created_at)} UTC",
        "expires": operation.expires_at and f"{_time(operation.expires_at)} UTC",
    }
    for label, value in facts.items():
        if value:
            say(f"{label:<13} {_line(value)}")
    say()
    for at, text, _, reason in history(operation):
        say(_line(f"{_time(at)}  {text}" + (f": {reason}" if reason else "")))
    if operation.state in _NEXT:
        say(f"\n{_NEXT[operation.state]}")


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _time(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _line(text: str) -> str:
    """Stored text stays on its line, so that it cannot pass for a row or a field of ours."""
    return text.replace("\n", "\\n").replace("\t", "\\t")


def _cell(text: str) -> str:
    return _line(text if len(text) <= _CELL else f"{text[: _CELL - 3]}...")
