"""What a write can return when its service has the last word later, as a bank does through a webhook."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Accepted:
    """The service took the request and has not finished. Return it from a handler or from `reconcile`.

    The operation keeps its key and counts towards its limits, but the model is told that it is not final. It ends when
    `Runtime.complete` or `reconcile` gives the service's last word.

    Attributes:
        data: What is known so far, such as the service's reference. The model reads it.
    """

    data: Any = None


@dataclass(frozen=True)
class Rejected:
    """The service has this request, and refused it or took it back. That is final, even after a success.

    Return it from a handler or from `reconcile`, or give it to `Runtime.complete`. The operation fails, and frees its
    key. Unlike a `ToolError`, which speaks for one attempt, it also ends any doubt about earlier attempts.

    Attributes:
        code: A stable code, such as "EXPIRED_CARD".
        message: The reason, which the model reads.
    """

    code: str
    message: str

    def __post_init__(self) -> None:
        if not (isinstance(self.code, str) and self.code and isinstance(self.message, str)):
            raise TypeError('Rejected takes a code and a message, both text: Rejected("EXPIRED_CARD", "It expired.")')
