"""Turns what a service says about a write into the envelope that the ledger stores. Pure.

The value may come from the handler, from `reconcile`, from a webhook or from an operator. All are shaped here, so that
a hidden field is masked and `max_output` holds whichever way it came.
"""

from typing import Any

from callwarden.ledger._record import OperationRecord, ServiceAnswer
from callwarden.tools import _envelope
from callwarden.tools._errors import ToolError
from callwarden.tools._later import Accepted, Rejected
from callwarden.tools._tool import Tool

NOT_FINAL = {"final": False, "note": "Accepted by the service, but not final. Do not say that it is done."}


def service_answer(value: Any, record: OperationRecord, tool: Tool | None) -> ServiceAnswer:
    """`value` is the data of a success, an `Accepted` or a `Rejected`. `tool` is None if this runtime lacks it."""
    room, hidden = room_for_output(record, tool), hidden_paths(record, tool)
    if isinstance(value, Rejected):
        return ServiceAnswer("rejected", _envelope.failure(ToolError(value.code, value.message), room))
    if isinstance(value, Accepted):
        output = _envelope.success_of_write(value.data, room - _length_of(NOT_FINAL), hidden)
        return ServiceAnswer("accepted", _envelope.with_fields(output, NOT_FINAL))
    return ServiceAnswer("succeeded", _envelope.success_of_write(value, room, hidden))


def room_for_output(record: OperationRecord, tool: Tool | None) -> int:
    """The tool's `max_output`, less what the approver's changes will take up in the result."""
    limit = (record.max_output or _envelope.MAX_OUTPUT) if tool is None else tool._max_output
    return limit - _length_of(edited_field(record))


def hidden_paths(record: OperationRecord, tool: Tool | None) -> tuple[str, ...]:
    return record.hide if tool is None else tool._hide


def edited_field(record: OperationRecord) -> dict[str, Any]:
    """What the envelope says about an approver's changes."""
    return {} if record.proposed is None else {"edited": record.edited}


def _length_of(fields: dict[str, Any]) -> int:
    return len(_envelope.with_fields("}", fields)) - 1 if fields else 0
