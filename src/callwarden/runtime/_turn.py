"""A turn to execute, and what is learnt about each of its calls on the way down the pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from callwarden.ledger._digests import digest
from callwarden.ledger._record import OperationRecord
from callwarden.runtime._services import FORBIDDEN
from callwarden.tools import _envelope
from callwarden.tools._calls import Call, Result, Status
from callwarden.tools._context import Caller, Context
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError, refusal
from callwarden.tools._tool import Tool

if TYPE_CHECKING:
    from callwarden.runtime.writes._history import Knowledge
    from callwarden.runtime.writes._turn_log import TurnLog
    from callwarden.tools._registry import Registry
    from callwarden.wire._endings import Ending

MAX_CALLS = 128  # Chat Completions refuses to take back a message with more calls.

CUT = refusal("INVALID_ARGUMENTS", "Not run: the reply was cut short, so its arguments cannot be trusted.")
ENDING_UNSTATED = refusal("INVALID_ARGUMENTS", "Not run: the server did not say whether the reply was complete.")


def refused_by_ending(ending: Ending, calls: Sequence[Call], registry: Registry) -> dict[int, ToolError]:
    """By position, the calls that may not run because of the way in which their reply ended."""
    if ending == "stop":
        return {}
    if ending != "unstated":
        return dict.fromkeys(range(len(calls)), CUT)
    # Some servers never name an ending. A read from such a reply can do no harm, but a write could.
    tools = [registry.get(call.name) for call in calls]
    writes = [position for position, tool in enumerate(tools) if tool and isinstance(tool.effect, Write)]
    return dict.fromkeys(writes, ENDING_UNSTATED)


@dataclass(kw_only=True)
class Turn:
    """The calls of one model reply, and all that the application or an edge says about them."""

    calls: Sequence[Call]
    caller: Caller
    key: str
    """Tells this reply from the others of its run."""
    reply: str = ""
    """A digest of the reply's id, which tells apart two turns whose model reused its call ids."""
    deps: Any = None
    run_id: str | None = None
    conversation_id: str | None = None
    knowledge: Knowledge = None
    """What the model had seen when it wrote these calls."""
    allowed: frozenset[str] | None = None
    versions: Mapping[str, int] | None = None
    refused: Mapping[int, ToolError] = field(default_factory=dict)
    """By position, the calls that get this failure and do not run."""

    group: str | None = None
    """If a reply's calls are executed separately, as frameworks do, an id that they all share."""
    first_position: int = 0
    """For such a call, its position in that reply."""

    recall_only: bool = False
    """Answer from the ledger alone. Nothing runs, nothing is stored, and no event is emitted."""
    prepare_only: bool = False
    """Store a request for approval where one is due, but start no write."""
    can_pause: bool = True
    """False if the turn cannot be executed again later. An approved write that cannot start is then withdrawn."""
    reports_later: bool = False
    """The agent stores the turn's reports itself, together with its results."""

    log: TurnLog | None = None
    """Set once the turn has arrived, if it has a write."""
    results: list[Result] = field(default_factory=list)
    """One for each call, even when the execution was cancelled."""

    def take_log(self) -> TurnLog | None:
        """Call it once the turn is over.

        The log refers back to the turn. Left here, it would keep all of both in memory until Python next looks for
        such cycles, and would make it look far more often.
        """
        log = self.log
        self.log = None
        return log


@dataclass(slots=True)
class ActiveCall:
    """One call of a turn, on its way down the pipeline."""

    turn: Turn
    position: int
    proposed: Call
    tool: Tool | None
    """None if no tool has the name that the model sent."""
    operation: OperationRecord | None = None
    """The operation that answers it, as it was last read."""
    args: dict[str, Any] | None = None
    """Its validated arguments."""
    refusal: ToolError | None = None
    """Why it may not run, if the checks have found a reason."""
    resource: str | None = None
    place_in_order: int = 0
    """Its place once the turn has been sorted by `after`."""
    attempts: int = 0
    """How often this call has run the handler."""
    obstacle_may_pass: bool = False
    """It failed for a reason that may be gone when its turn is executed again."""
    result: Result | None = None
    shows: Sequence[OperationRecord] = ()
    """The successes that its result tells of."""
    may_go_unread: bool = False
    """This worker stalled past its lease, so another has probably answered the user, and its result shows nothing."""
    _last_context: Context[Any] | None = None

    @property
    def is_write(self) -> bool:
        return self.operation is not None or (self.tool is not None and isinstance(self.tool.effect, Write))

    @property
    def max_output(self) -> int:
        return _envelope.MAX_OUTPUT if self.tool is None else self.tool._max_output

    def context(self, attempt: int = 1) -> Context[Any]:
        operation_id = self.operation.id if self.operation else None
        context = self._last_context
        if context is None or context.attempt != attempt or context.operation_id != operation_id:
            context = self._new_context(attempt, operation_id)
            self._last_context = context
        return context

    def _new_context(self, attempt: int, operation_id: str | None) -> Context[Any]:
        return Context(
            caller=self.turn.caller,
            deps=self.turn.deps,
            tool=self.tool.name if self.tool else self.proposed.name,
            call_id=self.proposed.id,
            run_id=self.turn.run_id,
            operation_id=operation_id,
            attempt=attempt,
        )

    def answer(
        self, status: Status, output: str, code: str | None = None, *, shows: Sequence[OperationRecord] = ()
    ) -> Result:
        """This call's result. It names the first success that it shows, or else the call's own operation."""
        self.shows = shows
        own = self.operation
        named = shows[0] if shows else own
        resource = own.resource if own else self.resource
        return Result(
            call_id=self.proposed.id,
            tool=self.tool.name if self.tool else self.proposed.name[:128],
            status=status,
            output=output,
            code=code,
            operation_id=named.id if named else None,
            _write=self.is_write,
            _sent=self.proposed.arguments,
            _about=(resource and digest(resource), own.identity if own and own.keyed else None),
            _shows=tuple(operation.id for operation in shows),
        )

    def fail(
        self,
        error: ToolError,
        status: Status = "failed",
        *,
        shows: Sequence[OperationRecord] = (),
        details: Mapping[str, Any] | None = None,
    ) -> Result:
        """A result with this error. `details` are more fields for the envelope's `error`."""
        return self.answer(status, _envelope.failure(error, self.max_output, details), error.code, shows=shows)

    def forbid(self) -> Result:
        return self.fail(FORBIDDEN)
