"""`Receipt`, and the choice of its words for each way in which a write can stand. Pure."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from callwarden.ledger._record import OperationRecord
from callwarden.runtime.receipts._values import as_one_line
from callwarden.runtime.receipts._words import Words
from callwarden.tools._calls import Result, Status

_LONGEST_MESSAGE = 300  # Characters of an error's message that a reason may quote.


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """What the customer can be told about one write. It is made from the ledger, and the model has no say in it."""

    operation_id: str | None
    """None for a call that was refused before it had an operation."""
    status: Status
    """As a `Result` has it: a running write is "unknown", and a denied or expired one is "failed"."""
    text: str
    """One line of plain text. Escape it as any other before you put it in HTML or Markdown."""


class Standing(NamedTuple):
    """How a write stands, as far as its receipt tells."""

    status: Status
    sentence: str
    """The name of its sentence in `words.toml`."""
    code: str | None = None
    """For a failure, the error code that may have a reason there."""
    message: str = ""


def standing_of_operation(operation: OperationRecord) -> Standing:
    match operation.state:
        case "succeeded" | "accepted" | "unknown" | "awaiting_approval":
            return Standing(operation.state, operation.state)
        case "running":
            return Standing("unknown", "unknown")
        case "approved":
            return Standing("awaiting_approval", "approved")
        case "denied":
            return Standing("failed", "failed", "APPROVAL_DENIED")
    if operation.output is None:
        return Standing("failed", "failed", "APPROVAL_EXPIRED" if operation.state == "expired" else None)
    error = json.loads(operation.output)["error"]
    # The customer may have been told that it was done or under way, and must see that this has changed.
    service_had_accepted = any(attempt.outcome in ("succeeded", "accepted") for attempt in operation.attempts)
    return Standing("failed", "undone" if service_had_accepted else "failed", error["code"], error["message"])


def standing_of_result(result: Result) -> Standing:
    """For a call that has no operation in the ledger: it was refused before it got one, or that has been pruned."""
    if result.status != "failed":
        return Standing(result.status, result.status)
    error: Mapping[str, Any] = result._envelope["error"]
    # "It failed" would invite the customer to ask again for what is already done, or may be.
    earlier_status = error.get("earlier", {}).get("status")
    if result.code == "HELD" or earlier_status in ("unknown", "running"):
        return Standing("failed", "held")
    if earlier_status in ("succeeded", "accepted"):
        return Standing("failed", "not_repeated")
    return Standing("failed", "failed", result.code, error["message"])


def receipt_text(words: Words, locale: str, *, action: str, standing: Standing, reference: str | None) -> str:
    """The sentence with the action and its state, then the reason and the reference where there are any."""
    sentences = [words.sentence(standing.sentence, locale, action=action)]
    if standing.code is not None:
        message = as_one_line(standing.message, _LONGEST_MESSAGE)
        sentences.append(words.reason(standing.code, locale, message=message))
    if reference is not None and reference not in re.split(r"[^\w#-]+", action):
        sentences.append(words.sentence("reference", locale, reference=reference))
    return " ".join(filter(None, sentences))
