"""Errors, named for whose fault they are."""

from collections.abc import Mapping
from typing import Any


class DefinitionError(Exception):
    """A developer's mistake in a tool or a runtime, raised when it is defined."""


class ToolError(Exception):
    """A failure that the model may read.

    Raised from a write, it promises that this attempt did nothing. When the effect may have happened, let any
    other exception through.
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


_RETRYABLE = frozenset(
    {"UNKNOWN_TOOL", "UNSUPPORTED_VERSION", "INVALID_ARGUMENTS", "DEPENDENCY_FAILED", "BUSY", "TIMEOUT", "CANCELLED"}
)
_WORDS = ("message", "reason")


def refusal(code: str, message: str) -> ToolError:
    """One of our own codes, which alone says whether the model may try again."""
    return ToolError(code, message, retryable=code in _RETRYABLE)


def returned_failure(value: Any) -> ToolError | None:
    """The failure that a handler reports by returning `{"ok": False, ...}`, if it does."""
    ok = value.get("ok") if isinstance(value, Mapping) else _attribute(value, "ok")
    if ok is not False or (value := _fields(value)) is None:
        return None
    error = value.get("error")
    fields = _fields(error) or value
    texts = [error, *(source.get(name) for source in (fields, value) for name in _WORDS)]
    message = ": ".join(dict.fromkeys(text for text in texts if text and isinstance(text, str)))
    code = fields.get("code")
    return ToolError(  # text alone is passed on: an exception in the place of a message stays here
        str(code) if code and isinstance(code, str | int) else "TOOL_FAILED",
        message or "The tool reported a failure.",
        retryable=fields.get("retryable") is True,
    )


def _fields(value: Any) -> Mapping[str, Any] | None:
    """A mapping, a pydantic model or a dataclass, which all look alike to the model that reads them."""
    if isinstance(value, Mapping):
        return value
    names = getattr(type(value), "__pydantic_fields__", None) or getattr(type(value), "__dataclass_fields__", None)
    return {name: _attribute(value, name) for name in ("error", "code", "retryable", *_WORDS)} if names else None


def _attribute(value: Any, name: str) -> Any:
    try:
        return getattr(value, name, None)
    except Exception:  # such as an ORM's row whose session has closed; the write's outcome must still be recorded
        return None
