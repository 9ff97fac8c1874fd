"""`Outcome`, which is what the answer check knows about one call, and the reading of its error."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

_TOOL_IN_REFUSAL = re.compile(r"Not run: (\S{1,200}) \{")  # As in 'Not run: create_refund {"order_id": ...'.


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one call did."""

    tool: str
    arguments: str | Mapping[str, Any] = field(default_factory=dict)
    """JSON text or a mapping."""
    write: bool
    status: str
    """`succeeded`, `failed`, `unknown` or `awaiting_approval`."""
    detail: str = ""
    """What the model was told, such as the result's `output`."""
    _about: tuple[str | None, str | None] = field(default=(None, None), repr=False, compare=False)
    """Digests of its declared resource and key, where the runtime knows them."""


class EarlierCall(NamedTuple):
    """The earlier call that a refusal tells of."""

    tool: str
    status: Literal["succeeded", "unknown"]


def earlier_call(outcome: Outcome) -> EarlierCall | None:
    """If the runtime refused this call because of an earlier one, that call's tool and how it ended."""
    if outcome.status != "failed":
        return None
    try:
        earlier = json.loads(outcome.detail)["error"]["earlier"]
        status = earlier["status"]
        # The tool is left out if the caller may not see the earlier call.
        tool = str(earlier.get("tool", outcome.tool))
    except (ValueError, RecursionError, LookupError, TypeError):
        return _earlier_call_in_format_1(outcome)
    return EarlierCall(tool, status) if status in ("succeeded", "unknown") else None


def _earlier_call_in_format_1(outcome: Outcome) -> EarlierCall | None:
    """A result that was stored in format 1 says it only in English. That text is stored data, and cannot change."""
    code, message = read_error(str(outcome.detail))
    named = _TOOL_IN_REFUSAL.match(message)
    tool = named[1] if named else outcome.tool
    if code == "HELD" or (code == "CONFLICT" and "may or may not have" in message):
        return EarlierCall(tool, "unknown")
    # A handler may use the code CONFLICT too, but only the runtime's message starts with these words.
    if code == "CONFLICT" and message.startswith("Not run: ") and "has already been done" in message:
        return EarlierCall(tool, "succeeded")
    return None


def read_error(detail: str) -> tuple[str, str]:
    """The error code and the message in a result's envelope. Any other text is taken as a message without a code."""
    try:
        error = json.loads(detail)["error"]
        return str(error["code"]), str(error["message"])
    except (ValueError, RecursionError, LookupError, TypeError):
        return "", detail
