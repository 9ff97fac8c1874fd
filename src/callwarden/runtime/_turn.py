"""A turn to execute, and what is learnt about each of its calls on the way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from callwarden.ledger._marks import digest
from callwarden.ledger._record import Record
from callwarden.tools import _envelope
from callwarden.tools._calls import Call, Result, Status
from callwarden.tools._context import Caller, Context
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError, refusal
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction

MAX_CALLS = 128  # Chat Completions refuses to replay a message with more

CUT = refusal("INVALID_ARGUMENTS", "Not run: the reply was cut short, so its arguments cannot be trusted.")

# Given the draft of an operation that would be new, an earlier success that must answer the call in its place. It is
# asked inside the claim's transaction, for edges whose own replies can be lost after the write.
Precedent: TypeAlias = Callable[["Transaction", Record], Record | None]


@dataclass(kw_only=True)
class Turn:
    calls: Sequence[Call]
    caller: Caller
    key: str
    """Tells this reply from the others of its run."""
    reply: str = ""
    """A digest of the reply's id, which tells apart two turns whose model reused its call ids."""
    deps: Any = None
    run_id: str | None = None
    conversation_id: str | None = None
    allowed: frozenset[str] | None = None
    versions: Mapping[str, int] | None = None
    refused: Mapping[int, ToolError] = field(default_factory=dict)
    """Positions that get this failure and do not run."""
    fresh: bool = False
    """Its reply was stored a moment ago under the run's lease, so nobody can have executed it before."""
    recall_only: bool = False
    """Answer from the ledger alone: run nothing and emit nothing."""
    prepare_only: bool = False
    """For writes: store a request for approval where one is due, but start no attempt, and emit nothing else."""
    precedent: Precedent | None = None
    heard: set[str] = field(default_factory=set)
    """Successes that have answered one of its calls as its own. They hold back none of the later ones."""
    results: list[Result] = field(default_factory=list)
    """One for each call, even when the execution was cancelled."""


@dataclass(slots=True)
class Step:
    """One call on its way down the pipeline."""

    turn: Turn
    position: int
    call: Call
    tool: Tool | None
    name: str = ""
    """The name under which the ledger recalls this call."""
    record: Record | None = None
    """Its own operation, as last seen."""
    reported: Record | None = None
    """The success that its result is the first to report, be it its own operation's or another's."""
    args: dict[str, Any] | None = None
    refusal: ToolError | None = None
    resource: str | None = None
    attempts: int = 0
    result: Result | None = None

    @property
    def is_write(self) -> bool:
        return self.record is not None or (self.tool is not None and isinstance(self.tool.effect, Write))

    def context(self, attempt: int = 1) -> Context[Any]:
        return Context(
            caller=self.turn.caller,
            deps=self.turn.deps,
            tool=self.tool.name if self.tool else self.call.name,
            call_id=self.call.id,
            run_id=self.turn.run_id,
            operation_id=self.record.id if self.record else None,
            attempt=attempt,
        )

    def answer(self, status: Status, output: str, code: str | None = None, operation_id: str | None = None) -> Result:
        record = self.record
        resource = record.resource if record else self.resource
        return Result(
            call_id=self.call.id,
            tool=self.tool.name if self.tool else self.call.name[:128],
            status=status,
            output=output,
            code=code,
            operation_id=operation_id or (record.id if record else None),
            _write=self.is_write,
            _sent=self.call.arguments,
            _about=(resource and digest(resource), record.identity if record and record.keyed else None),
        )

    def fail(self, error: ToolError, status: Status = "failed", operation_id: str | None = None) -> Result:
        output = _envelope.failure(error, self.tool._max_output if self.tool else _envelope.MAX_OUTPUT)
        return self.answer(status, output, error.code, operation_id)
