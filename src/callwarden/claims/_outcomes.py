"""`Outcome`, which is what the answer check knows about one call, and the reading of its error."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

_TOOL_IN_REFUSAL = re.compile(r"Not run: (\S{1,200}) \{")  # As in 'Not run: create_refund {"order_id": ...'.
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")

ANY_LANGUAGE = "*"


class ActionWords(NamedTuple):
    """The words for a tool's action, as pairs of a language and a text. `action_words` makes them."""

    verbs: tuple[tuple[str, str], ...] = ()
    receipts: tuple[tuple[str, str], ...] = ()


NO_WORDS = ActionWords()


def action_words(
    words: Iterable[str] | Mapping[str, Iterable[str]] = (), *, receipt: Mapping[str, str] | None = None
) -> ActionWords:
    """What the check should know of a tool's words. Make it once for each tool.

    Args:
        words: Verbs or nouns for the action, such as "top up", for every language or by language ("fr", "fr-CA").
            They replace the action that would be guessed from the tool's name. Regular participles are understood.
        receipt: The receipt's templates, by language. They are read like further names of the tool.
    """
    by_language = words if isinstance(words, Mapping) else {ANY_LANGUAGE: words}
    verbs = [
        (_language_code(locale), phrase)
        for locale, phrases in by_language.items()
        for phrase in ([phrases] if isinstance(phrases, str) else phrases)
    ]
    receipts = [(_language_code(locale), _PLACEHOLDER.sub(" ", text)) for locale, text in (receipt or {}).items()]
    return ActionWords(tuple(verbs), tuple(receipts))


def _language_code(locale: str) -> str:
    return re.split("[-_]", locale)[0].lower()


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one call did."""

    tool: str
    """The tool's name. Its verb and nouns tie a claim to the call."""
    arguments: str | Mapping[str, Any] = field(default_factory=dict)
    """JSON text or a mapping."""
    write: bool
    """Whether the tool is a write."""
    status: str
    """`succeeded`, `accepted`, `failed`, `unknown` or `awaiting_approval`."""
    detail: str = ""
    """What the model was told, such as the result's `output`."""
    _about: tuple[str | None, str | None] = field(default=(None, None), repr=False, compare=False)
    """Digests of its declared resource and key, where the runtime knows them."""
    _words: ActionWords = field(default=NO_WORDS, repr=False, compare=False)
    """The words that its tool declares for its action, and those of its receipt."""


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
