"""The ways in which a tool goes wrong.

A developer's mistake raises `DefinitionError`, as early as possible. A call that fails becomes a `ToolError`, which the
model reads and can act on. A handler reports one by raising it, or by returning `{"ok": False, ...}`.
"""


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


class UnclearFailure(Exception):
    """A service reported an error that does not prove that nothing happened, such as HTTP 500.

    A read fails with `error`. A write becomes unknown, and keeps the message of `error` as the reason.
    """

    def __init__(self, error: ToolError) -> None:
        super().__init__(error)
        self.error = error


# Those of callwarden's own codes after which another call may succeed.
_RETRYABLE_CODES = frozenset(
    {"UNKNOWN_TOOL", "UNSUPPORTED_VERSION", "INVALID_ARGUMENTS", "DEPENDENCY_FAILED", "BUSY", "TIMEOUT", "CANCELLED"}
)


def refusal(code: str, message: str) -> ToolError:
    """An error with one of callwarden's own codes. The code decides whether it is retryable."""
    return ToolError(code, message, retryable=code in _RETRYABLE_CODES)
