"""What the ledger knows about the operations that may bear on one call. `runtime/writes/` decides from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from callwarden.ledger._digests import OperationDigests
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._totals import Total


class Search(NamedTuple):
    """What to look for. The four names are those of rows in the table of calls."""

    digests: OperationDigests
    identities: Sequence[str]
    """The call's identity first, and then the other forms under which its key may be stored."""
    key_fields: Sequence[str]
    """For a key of several fields: their paths in an operation's `arguments`."""
    declarations: str
    reply: str
    call_name: str
    name_in_run: str
    name_if_held_in_format_1: str
    name_under_key: str | None
    """None unless the call has a key and a conversation, and is not an MCP client's."""
    is_setter_without_resource: bool
    is_from_mcp: bool

    @property
    def locks(self) -> list[str]:
        """Two related calls have at least one of these names in common, if their tools were declared alike."""
        digests = self.digests
        names = (digests.resource_or_tool, digests.equal_calls, digests.tool_in_conversation, *self.identities[:1])
        return list(filter(None, names))


class Candidate(NamedTuple):
    """An operation that may be related to the call, and what the call's turn has to do with it."""

    operation: OperationRecord
    reported_here: int | None = None
    """The number of the first report of its success to the call's run or conversation."""
    answers_position: int | None = None
    """The position of the first call of this turn that it answers."""
    answers_this_run: bool = False
    """Whether it answers any call of the call's run."""


class CallsUnderKey(NamedTuple):
    """How the call stands among those that its conversation has made under the same key."""

    operation_id: str
    """The latest operation that one of them is stored with."""
    later: frozenset[str]
    """If there is a later turn than the call's: the digests of the arguments of those calls in the latest turn."""
    are_all_earlier: bool


class LastSuccess(NamedTuple):
    seq: int
    rank: int


@dataclass(kw_only=True)
class Related:
    """One consistent reading of the ledger, for one call. Every operation in it is of the call's tenant."""

    now: float
    recalled: OperationRecord | None = None
    """The operation that answered this very call when its turn was executed before."""
    remembered_by_run: OperationRecord | None = None
    """Another run's operation that has answered an equal call in this run."""
    with_same_key: list[OperationRecord] = field(default_factory=list)
    """Those with the call's identity, or with the values of its key in another order, that may have an effect."""
    under_key: CallsUnderKey | None = None
    """None until a call of the conversation with this key has had to wait for an approval."""
    candidates: list[Candidate] = field(default_factory=list)
    """Oldest first. Successes that the turn has certainly seen may be left out, since they cannot stop the call."""
    order_of_runs: Mapping[str, float] = field(default_factory=dict)
    """For a setter that meets a request: by id, a number for each candidate's run that is greater for a later one."""
    last_rank: int = 0
    """The highest rank on the call's resource or, for a tool with neither key nor resource, of the tool in this run."""
    last_success: LastSuccess | None = None
    """The latest success among those same writes."""
    last_success_of_tool: int = 0
    """For a setter with no resource: the `seq` of this user's latest success of that tool, in any run."""
    successes_of_user: list[OperationRecord] = field(default_factory=list)
    """For an MCP client: this user's latest successes on the resource, the last first. No setter or released one."""
    key_was_erased: bool = False
    """The call's key belongs to a success whose user has been erased, and only its digest was kept."""
    run_is_cancelled: bool = False
    totals: dict[str, Total] = field(default_factory=dict)
    """By name, the totals of the call's limits."""
