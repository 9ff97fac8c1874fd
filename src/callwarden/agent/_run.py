"""The public types that an agent gives to the application: `Run`, the events of a stream, and `ModelError`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

from typing_extensions import TypeVar

from callwarden.agent._transcript import Omission
from callwarden.runtime.receipts._receipt import Receipt
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import NOBODY, Caller
from callwarden.wire._types import Item, Objection, Usage

if TYPE_CHECKING:
    from callwarden.ledger._operation import Operation

Output = TypeVar("Output", default=None, covariant=True)
RunStatus: TypeAlias = Literal[
    "completed", "awaiting_approval", "refused", "incomplete", "interrupted", "cancelled", "running"
]


@dataclass(frozen=True, kw_only=True)
class Run(Generic[Output]):
    """All the turns that answer one user message. `results` says what happened; `text` only tells of it."""

    id: str
    """The `run_id` that was given, or a random one."""
    status: RunStatus
    """One of "completed", "awaiting_approval", "refused", "incomplete", "interrupted" and "cancelled".

    It is "refused" if the model declined. Only `agent.runs` gives "running".
    """
    caller: Caller = NOBODY
    """On whose behalf it runs. It is falsy if none was given."""
    conversation_id: str | None = None
    """Its conversation, if it has one."""
    text: str
    """What to show the user: the answer, the refusal, what was said last, or else a statement of the results.

    It can be empty only until the run has ended.
    """
    output: Output | None = None
    """The validated answer of a completed run, when the agent has `output=`."""
    reason: str | None = None
    """Why the run is incomplete: the name of the limit that it reached, such as "max_turns"; "length",
    "content_filter" or "cut" if the server stopped the reply; or "tool_choice", "invalid_output", "false_claim",
    "empty_reply" or "repeated_failure".
    """
    revision: Literal["corrected", "replaced"] | None = None
    """Set if the model's text contradicted the results: "corrected" if the model then rewrote it, and "replaced" if
    `text` is a plain statement made from the results."""
    results: list[Result]
    """One for each call, in order."""
    pending: list[Operation]
    """The operations that wait for a decision."""
    unsettled: list[Result]
    """The results that did not succeed, and that no later success made up for."""
    receipts: list[Receipt] = field(default_factory=list)
    """One for each write of the run, made from the ledger. Show them beside `text`, which is only the model's word."""
    usage: Usage
    """The tokens of all its requests, a judge's included."""
    history: list[dict[str, Any]] = field(repr=False)
    """The conversation as the user saw it, in the API's shape, with a result for every call. Valid to send again.

    It is always complete. Runs that requests leave out are read from the ledger when this is first used, which raises
    `LedgerError` if they are no longer there.
    """
    left_out: list[Omission] = field(default_factory=list)
    """The kinds of thing in `history` that the model is no longer sent. More kinds may come."""

    def _defer_start_of_history(self, read_start: Callable[[], list[Item]]) -> None:
        """Put the items that `read_start` gives before `history`, but only once somebody asks for it."""
        fields = vars(self)
        fields["_history_parts"] = (read_start, fields.pop("history"))

    if not TYPE_CHECKING:  # A type checker would take this to mean that any attribute exists.

        def __getattr__(self, name):
            fields = vars(self)
            if name != "history" or "_history_parts" not in fields:
                raise AttributeError(f"'Run' object has no attribute {name!r}", name=name, obj=self)
            read_start, end = fields["_history_parts"]
            return fields.setdefault("history", read_start() + end)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the history itself, and no way to the ledger."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}


class ModelError(Exception):
    """The model's API could not be reached, refused the request, or sent something that is not a reply.

    Attributes:
        run: What was already done. With a ledger, `agent.resume(error.run.id)` goes on from there.
        code: The API's own code, such as `insufficient_quota`, if it gave one.
        status: The HTTP status, if that is how it failed.
        request_id: What the provider's support will ask for.
    """

    run: Run[Any]
    _transient = False  # Whether the same request may succeed later.
    _retry_after: float | None = None  # The seconds that the server asked us to wait before that.
    _objection: Objection | None = None  # What the server objects to in the request, if it refused it.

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
    """Tells it from the other events of a stream."""
    text: str
    """Add it to the text that came before."""


@dataclass(frozen=True, kw_only=True)
class CallEvent:
    """A call that the model proposes, before anything has checked it."""

    type: Literal["call"] = "call"
    """Tells it from the other events of a stream."""
    call: Call
    """The call, as the model wrote it."""


@dataclass(frozen=True, kw_only=True)
class ResultEvent:
    """The result of a call."""

    type: Literal["result"] = "result"
    """Tells it from the other events of a stream."""
    result: Result
    """It comes once the call's turn has been executed."""
    receipt: Receipt | None = None
    """For a write, what the customer can be told about it."""


@dataclass(frozen=True, kw_only=True)
class DoneEvent:
    """The last event, with the run as it ended or paused."""

    type: Literal["done"] = "done"
    """Tells it from the other events of a stream."""
    run: Run[Any]
    """What `Agent.run` would have returned."""


StreamEvent: TypeAlias = TextEvent | CallEvent | ResultEvent | DoneEvent
"""Tell them apart by `type`, and ignore any type that you do not know: more may come."""
