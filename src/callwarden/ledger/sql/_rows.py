"""An operation as a row of its table, and back."""

import json
from collections.abc import Sequence
from typing import Any

from callwarden.ledger._record import AttemptRecord, DecisionRecord, OperationRecord, SavedState
from callwarden.ledger.sql._tables import operations


class Damaged(Exception):
    """The database holds what no release has written."""


compact_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

# These fields of a record have a column of their own. All the others are in `body`, as JSON.
_FIELDS_IN_COLUMNS = (
    *("seq", "id", "revision", "state", "until", "updated", "identity", "keyed", "rank"),
    *("was_unknown", "unreported", "first_report", "tracked", "turn", "declarations"),
)
_FLAGS = ("keyed", "was_unknown", "unreported", "tracked")
# A worker of format 1 cannot read a body with a field that it does not know, so these are stored only if set.
_OPTIONAL_FIELDS = ("max_output", "hide", "has_shares", "proposed", "proposed_fingerprint", "requested_shares")

OPERATION_COLUMNS = tuple(operations.c[name].label(name) for name in (*_FIELDS_IN_COLUMNS, "body"))
"""What a query must select first for `decode` to read its rows."""
ENCODED_COLUMNS = tuple(column.name for column in OPERATION_COLUMNS if column.name not in ("seq", "first_report"))
"""The columns for which `encode` gives values. The database assigns the other two."""


def decode(row: Sequence[Any]) -> OperationRecord:
    try:
        fields = json.loads(row[len(_FIELDS_IN_COLUMNS)])
        fields.update(zip(_FIELDS_IN_COLUMNS, row, strict=False))
        for name in _FLAGS:
            fields[name] = bool(fields[name])
        fields["scopes"] = tuple(fields["scopes"])
        fields["hide"] = tuple(fields.get("hide", ()))
        fields["call_ids"] = tuple(fields["call_ids"])
        fields["attempts"] = tuple(AttemptRecord(**attempt) for attempt in fields["attempts"])
        fields["decisions"] = tuple(DecisionRecord(**decision) for decision in fields.pop("rulings"))
        # Format 1 did not store `was_unknown`.
        fields["stored"] = SavedState(
            fields["state"], fields["until"], fields["was_unknown"] or fields["state"] == "unknown"
        )
        return OperationRecord(**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Damaged from None


def encode(record: OperationRecord) -> dict[str, Any]:
    """The values of the columns that a record sets, by name."""
    body = dict(vars(record))
    del body["stored"]
    row = {name: body.pop(name) for name in _FIELDS_IN_COLUMNS}
    del row["seq"], row["first_report"]
    for name in _FLAGS:
        row[name] = int(row[name])
    body["attempts"] = [attempt._asdict() for attempt in record.attempts]
    body["rulings"] = [_decision_fields(decision) for decision in body.pop("decisions")]
    for name in _OPTIONAL_FIELDS:
        if not body[name]:
            del body[name]
    row["body"] = compact_json(body)
    return row


def _decision_fields(decision: DecisionRecord) -> dict[str, Any]:
    fields = decision._asdict()
    if decision.changed is None:
        del fields["changed"]
    return fields
