"""What `decide` can answer about a write call. Each verdict is a type of its own, and says what happens next."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from callwarden.ledger._record import OperationRecord
from callwarden.ledger._totals import Share, Total
from callwarden.tools._errors import ToolError

# The call has an operation.


@dataclass(frozen=True)
class Start:
    """Commit the intent and run the handler. The operation is a new one, or the call's approved one."""

    operation: OperationRecord


@dataclass(frozen=True)
class RequestApproval:
    """Store this new operation as a request, and run nothing."""

    operation: OperationRecord
    preview: str


@dataclass(frozen=True)
class AnswerWith:
    """An existing operation answers the call, in whatever state it is: the call is recalled, replayed or joined."""

    operation: OperationRecord
    for_whole_run: bool = False
    """It was proposed by another run, and is to answer all equal calls of this run as well."""


# The call does not run.


@dataclass(frozen=True)
class AlreadyDone:
    """The turn had not seen these successes, latest first. A turn that has read this may make the call again."""

    operations: tuple[OperationRecord, ...]
    equal_was_overwritten: bool = False
    """One of them is an equal call. It is not replayed, because a later write has changed the record."""


@dataclass(frozen=True)
class Held:
    """A related operation may or may not have happened, and the service could not say."""

    operation: OperationRecord


@dataclass(frozen=True)
class KeyTaken:
    """The call's key belongs to an operation with other arguments, or of another user."""

    operation: OperationRecord


@dataclass(frozen=True)
class Overwritten:
    """The call's own operation succeeded, but a later write has changed the record. A replay would mislead."""

    operation: OperationRecord


@dataclass(frozen=True)
class KeyErased:
    """The call's key belongs to a success whose user has been erased."""


@dataclass(frozen=True)
class RuleBroken:
    """The tool's `require` refuses the call, or the call's share of a limit cannot be worked out."""

    error: ToolError
    may_pass: bool
    """A callback crashed or hung, and may answer the next time."""
    limit: str | None = None


@dataclass(frozen=True)
class LimitExceeded:
    share: Share
    total: Total


@dataclass(frozen=True)
class Replaced:
    """The conversation's latest call with this key has other arguments, so the user has corrected this one."""


@dataclass(frozen=True)
class StaysBehind:
    """The call cannot start, because an earlier call of its turn has not succeeded."""

    request_id: str | None
    """The request that it waits for. None if the earlier call has failed."""


@dataclass(frozen=True)
class NotAskedToStart:
    """Nobody wants the call to start: its run has been cancelled, or a framework only asked if it needs approval."""


# Something must be done first, and the call is then decided again.


@dataclass(frozen=True)
class Wait:
    """A related operation is running."""

    operation: OperationRecord


@dataclass(frozen=True)
class Reconcile:
    """Ask the service about this unknown operation."""

    operation: OperationRecord
    may_resend: bool
    """The call is its user's equal call, and so may send it again under the same id, where the tool allows that."""


@dataclass(frozen=True)
class Withdraw:
    """Take back this operation, which has not started and no longer may."""

    operation: OperationRecord
    reason: Literal["outdated", "corrected", "already done"]


@dataclass(frozen=True)
class AskTool:
    """Ask the tool's rule and its approval condition. Their answers hold until another write starts on the resource."""

    last_rank: int
    is_approved: bool
    """The call's operation has been approved, so only the rule is left to ask."""
    wants_preview: bool
    """A limit sends the call to a person, whatever the approval condition says."""


@dataclass(frozen=True)
class Reread:
    """These operations were proposed before a deploy changed the tools. Work out what they are by today's tools."""

    operations: tuple[OperationRecord, ...]


Refusal: TypeAlias = (
    AlreadyDone | Held | KeyTaken | KeyErased | Replaced | Overwritten | RuleBroken | LimitExceeded | NotAskedToStart
)
Verdict: TypeAlias = (
    Start | RequestApproval | AnswerWith | StaysBehind | Refusal | Wait | Reconcile | Withdraw | AskTool | Reread
)
