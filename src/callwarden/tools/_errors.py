"""The two ways in which a tool goes wrong.

A developer's mistake raises `DefinitionError`, as early as possible. A call that fails becomes a `ToolError`, which the
model reads and can act on. A handler reports one by raising it, or by returning `{"ok": False, ...}`.
"""

from collections.abc import Mapping
from typing import Any


class DefinitionError(Exception):
    """A developer's mistake in a tool or a runtime, raised when it is defined."""


class ToolError(Exception):
    """A failure that the model may read.

    Raised from a write, it promises that this attempt did nothing. When the effect may have happened, let any
    other exception through.

    Args:
        code: A short, stable name for the failure, such as "DECLINED".
        message: What the model is told.
        retryable: Whether the same call may succeed later. False by default.
    """

    def __init__(self, code: str, message: str, *, retryable: bool = False) -> None:
        if not (isinstance(code, str) and code and isinstance(message, str)):
            raise TypeError('ToolError takes a code and a message, both text: ToolError("DECLINED", "Card refused.")')
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = bool(retryable)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


# Those of callwarden's own codes after which another call may succeed.
_RETRYABLE_CODES = frozenset(
    {"UNKNOWN_TOOL", "UNSUPPORTED_VERSION", "INVALID_ARGUMENTS", "DEPENDENCY_FAILED", "BUSY", "TIMEOUT", "CANCELLED"}
)
_MESSAGE_FIELDS = ("message", "reason")
_FAILURE_FIELDS = ("error", "code", "retryable", *_MESSAGE_FIELDS)


def refusal(code: str, message: str) -> ToolError:
    """An error with one of callwarden's own codes. The code decides whether it is retryable."""
    return ToolError(code, message, retryable=code in _RETRYABLE_CODES)


def returned_failure(value: Any) -> ToolError | None:
    """The failure that a handler's return value reports, or None if it reports none.

    A failure is a mapping, a pydantic model or a dataclass whose `ok` is False. Its details may be nested or flat:

        {"ok": False, "error": {"code": "NO_STOCK", "message": "Sold out.", "retryable": True}}
        {"ok": False, "code": "NO_STOCK", "reason": "Sold out."}
    """
    ok = value.get("ok") if isinstance(value, Mapping) else _attribute(value, "ok")
    if ok is not False:
        return None
    fields = _failure_fields(value)
    if fields is None:
        return None
    error = fields.get("error")
    details = _failure_fields(error) or fields

    # Only strings are passed on. An exception in the place of a message could show the model private data.
    candidates = [error, *(source.get(name) for source in (details, fields) for name in _MESSAGE_FIELDS)]
    texts = [text for text in candidates if text and isinstance(text, str)]
    message = ": ".join(dict.fromkeys(texts)) or "The tool reported a failure."
    code = details.get("code")
    if not (code and isinstance(code, str | int)):
        code = "TOOL_FAILED"
    return ToolError(str(code), message, retryable=details.get("retryable") is True)


def _failure_fields(value: Any) -> Mapping[str, Any] | None:
    """The fields of a mapping, a pydantic model or a dataclass. None for any other value."""
    if isinstance(value, Mapping):
        return value
    cls = type(value)
    if getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__dataclass_fields__", None):
        return {name: _attribute(value, name) for name in _FAILURE_FIELDS}
    return None


def _attribute(value: Any, name: str) -> Any:
    """An attribute, or None if it is missing or cannot be read.

    Reading one can raise, as on an ORM's row whose session has closed. The write's outcome must still be recorded.
    """
    try:
        return getattr(value, name, None)
    except Exception:
        return None
