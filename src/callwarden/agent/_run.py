"""What a run gives back: the run itself, the events of a stream, and the model API's failure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

from typing_extensions import TypeVar

from callwarden.tools._calls import Call, Result
from callwarden.wire._reply import Usage

if TYPE_CHECKING:
    from callwarden import Operation

Output = TypeVar("Output", default=None, covariant=True)
RunStatus: TypeAlias = Literal["completed", "awaiting_approval", "refused", "incomplete", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class Run(Generic[Output]):
    """All the turns that answer one user message. `results` is the truth; `text` is a claim about it."""

    id: str
    status: RunStatus
    text: str
    """What to show the user: the answer, the refusal, or what was said last. It may be empty."""
    output: Output | None = None
    """The validated answer of a completed run, when the agent has `output=`."""
    reason: str | None = None
    """Why the run is incomplete."""
    revision: Literal["corrected", "replaced"] | None = None
    """Whether the model had to correct a false claim, or `text` is a plain statement in the place of one."""
    results: list[Result]
    pending: list[Operation]
    """The operations that wait for a decision."""
    unsettled: list[Result]
    """The results that did not succeed, and that no later success made good."""
    usage: Usage
    history: list[dict[str, Any]] = field(repr=False)
    """The conversation as the user saw it, in the API's shape, with a result for every call. Valid to send again."""


class ModelError(Exception):
    """The model's API could not be reached, or refused, or sent something that is no reply.

    Attributes:
        run: What was already done. With a ledger, `agent.resume(error.run.id)` goes on from there.
        code: The API's own code, such as `insufficient_quota`, if it gave one.
        status: The HTTP status, if that is how it failed.
        request_id: What the provider's support will ask for.
    """

    run: Run[Any]
    _passing = False  # whether a later try may succeed

    def __init__(
        self, message: str, *, code: str | None = None, status: int | None = None, request_id: str | None = None
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.request_id = request_id


@dataclass(frozen=True, kw_only=True)
class TextEvent:
    """The next piece of text to show."""

    type: Literal["text"] = "text"
    text: str


@dataclass(frozen=True, kw_only=True)
class CallEvent:
    """A call that the model proposes, before anything has checked it."""

    type: Literal["call"] = "call"
    call: Call


@dataclass(frozen=True, kw_only=True)
class ResultEvent:
    type: Literal["result"] = "result"
    result: Result


@dataclass(frozen=True, kw_only=True)
class DoneEvent:
    """The last event."""

    type: Literal["done"] = "done"
    run: Run[Any]


StreamEvent: TypeAlias = TextEvent | CallEvent | ResultEvent | DoneEvent
"""Tell them apart by `type`, and pass over any type that you do not know: more may come."""
