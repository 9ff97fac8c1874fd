"""The one decision about a write: a write starts only if its turn had seen how every related operation ended.

`decide` is pure. It gets the call, what its turn had seen, and one consistent reading of the ledger. It asks, in order:

1. Does the call have an operation already? Its turn may have been executed before, or it may repeat another call.
2. Has a later call under its key corrected it, or does it correct an earlier one? A call that is held up by an earlier
   one of its turn is asked only this.
3. Is a related operation running or unknown? Then nobody can have seen how it ended.
4. Has a related operation succeeded without this turn having seen that?
5. Is an equal call waiting for approval? Then this one joins it.
6. Do the tool's rule and limits let it pass? Then it starts, or asks for approval.

The package's docstring says why, and explains the words. Nothing overrides a verdict: a caller that learns more calls
`decide` again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from callwarden.ledger._digests import is_from_mcp
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._related import Candidate, Related
from callwarden.ledger._states import IN_FLIGHT, SUCCESSES, UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger._totals import Share
from callwarden.ledger._turns import Seen
from callwarden.runtime.writes._history import McpClient
from callwarden.runtime.writes._identity import forms_of
from callwarden.runtime.writes._verdicts import (
    AlreadyDone,
    AnswerWith,
    AskTool,
    Held,
    KeyErased,
    KeyTaken,
    LimitExceeded,
    NotAskedToStart,
    Overwritten,
    Reconcile,
    Replaced,
    RequestApproval,
    Reread,
    RuleBroken,
    Start,
    StaysBehind,
    Verdict,
    Wait,
    Withdraw,
)


class ToolAnswers(NamedTuple):
    """What the tool's `require`, `approval` and `preview` said about the call."""

    broken_rule: RuleBroken | None = None
    needs_approval: bool = False
    preview: str | None = None
    at_rank: int | None = None
    """For answers that may depend on the record: the last rank on the resource when they were given."""
    relies_on_approval: bool = False
    """The call's operation had been approved, so the approval condition was not asked."""


class AsDeclaredToday(NamedTuple):
    """What an operation's digests and resource would be, had it been proposed under today's declarations."""

    fingerprint: str | None
    """None if its arguments no longer fit the tool."""
    identity: str | None
    """None if it has no key, or its key can no longer be worked out."""
    resource: str | None
    resource_is_known: bool = True


@dataclass(kw_only=True)
class WriteCall:
    """A valid and authorized call of a write, and what has been found out for it so far."""

    draft: OperationRecord
    """The operation that it would become."""
    position: int = 0
    """Its place in the order in which the turn's calls are executed."""
    may_start: bool = True
    """False if a framework only wants to know whether it needs approval."""
    behind: StaysBehind | None = None
    """Set if an earlier call of its turn has to succeed first, and has not."""
    mcp_client: McpClient | None = None
    answers: ToolAnswers | None = None
    """None until the tool has been asked."""
    shares: Sequence[Share | RuleBroken] = ()
    """For each of the tool's limits, what the call would add to it, or why that cannot be worked out."""
    reconciled: frozenset[str] = frozenset()
    """The ids of the unknown operations that the service has been asked about."""
    reread: Mapping[str, AsDeclaredToday] = field(default_factory=dict)
    """By id, the operations that were proposed under other declarations."""

    @property
    def is_setter(self) -> bool:
        """Whether its tool has `dedupe=False`, so that equal calls are separate operations."""
        return self.draft.identity is None


def decide(call: WriteCall, seen: Seen, ledger: Related) -> Verdict:
    """What to do about the call. `seen` is what its turn knew when it arrived, and `ledger` is how things stand now."""
    to_reread = _proposed_under_other_declarations(call, ledger)
    if to_reread:
        return Reread(to_reread)
    related = [candidate for candidate in ledger.candidates if _is_related(call, candidate.operation)]

    if call.behind is not None:
        return _decide_for_waiting(call, seen, ledger, related) or call.behind
    if ledger.recalled is not None:
        return _decide_for_own(call, seen, ledger, related, ledger.recalled, is_recalled=True)
    if call.mcp_client is not None:
        repeated = _repeated_by_mcp_client(call, call.mcp_client, ledger, related)
        if repeated is not None:
            return _decide_for_own(call, seen, ledger, related, repeated, is_recalled=True)
    denied = _denied_in_this_run(call, ledger, related)
    if denied is not None:
        return AnswerWith(denied)

    same = _with_same_identity(call, ledger, related)
    if same is None and ledger.key_was_erased:
        return KeyErased()
    if same is None:
        return Replaced() if _was_replaced(call, ledger) else _decide_for_new(call, seen, ledger, related)
    if same.state in UNSTARTED and same.version != call.draft.version:
        return Withdraw(same, "outdated")
    if _is_equal(call, same):
        return _decide_for_own(call, seen, ledger, related, same, is_recalled=False)
    if same.state in UNSTARTED and _was_replaced(call, ledger):
        return Replaced()
    if _corrects(call, seen, ledger, same, related):
        return Withdraw(same, "corrected")
    return _decide_for_taken_key(call, same)


def _decide_for_own(
    call: WriteCall, seen: Seen, ledger: Related, related: list[Candidate], own: OperationRecord, *, is_recalled: bool
) -> Verdict:
    """The call has an operation. If that has not started, it is still subject to the rule.

    `is_recalled` says that this very call got it earlier. Otherwise the call repeats the one that did.
    """
    others = [candidate for candidate in related if candidate.operation.id != own.id]
    unseen = _unseen_successes(call, seen, ledger, others, own)

    if own.state in UNSTARTED:
        if own.proposed_fingerprint == call.draft.fingerprint:
            # An approver changed its arguments. The call is decided again with those.
            return _answer_run_with(call, own)
        if _is_outdated(call, own):
            return Withdraw(own, "outdated")
        refusal = _answer_from_unseen(call, ledger, unseen, own)
        if refusal is not None:
            # The turn will never have seen more than it has now, so the request can never run. An MCP client is the
            # exception: it can send the call again, with the id of what it has now seen.
            can_still_run = call.mcp_client is not None and not call.is_setter and isinstance(refusal, AlreadyDone)
            if is_recalled and not can_still_run:
                return Withdraw(own, "already done")
            return refusal
        if own.state == "awaiting_approval":
            return _answer_run_with(call, own)
        return _in_flight_obstacle(call, others) or _decide_by_the_tools_rules(call, ledger, own)

    # A withdrawn request is stored as expired, with its reason as the output. One that ran out of time has none.
    was_withdrawn = own.state == "expired" and own.output is not None
    if was_withdrawn:
        return _answer_from_unseen(call, ledger, unseen, None) or AnswerWith(own)

    if own.state in SUCCESSES and not own.keyed and not is_recalled:
        # A replay says "the record is as you asked". A later write, or one that may have happened, makes that untrue.
        obstacle = _in_flight_obstacle(call, others)
        if obstacle is not None:
            return obstacle
        if _has_later_success(call, ledger, own):
            return Overwritten(own)
    return AnswerWith(own)


def _decide_for_new(call: WriteCall, seen: Seen, ledger: Related, related: list[Candidate]) -> Verdict:
    """The call repeats no operation."""
    obstacle = _in_flight_obstacle(call, related)
    if obstacle is not None:
        return obstacle
    refusal = _answer_from_unseen(call, ledger, _unseen_successes(call, seen, ledger, related, None), None)
    if refusal is not None:
        return refusal
    request = _request_to_join(call, ledger, related)
    if request is not None:
        return _decide_for_own(call, seen, ledger, related, request, is_recalled=False)
    return _decide_by_the_tools_rules(call, ledger, None)


def _decide_for_waiting(call: WriteCall, seen: Seen, ledger: Related, related: list[Candidate]) -> Verdict | None:
    """The call gets no operation until the one before it has succeeded. But it can correct a call, or be corrected."""
    if _was_replaced(call, ledger):
        return Replaced()
    same = _with_same_identity(call, ledger, related)
    if same is not None and not _is_equal(call, same) and _corrects(call, seen, ledger, same, related):
        return Withdraw(same, "corrected")
    return None


def _decide_by_the_tools_rules(call: WriteCall, ledger: Related, approved: OperationRecord | None) -> Verdict:
    """No other operation stands in the way. What is left is the application's own: its rule, limits and approval."""
    if ledger.run_is_cancelled:
        return NotAskedToStart()
    shares = [share for share in call.shares if isinstance(share, Share)]
    over_limit = [share for share in shares if ledger.totals[share.total].would_pass(share)]
    limit_needs_approval = approved is None and any(share.asks_for_approval for share in over_limit)

    answers = call.answers
    question = AskTool(ledger.last_rank, is_approved=approved is not None, wants_preview=limit_needs_approval)
    if answers is None:
        return question
    record_has_changed = answers.at_rank is not None and answers.at_rank != ledger.last_rank
    approval_is_gone = answers.relies_on_approval and approved is None  # It expired, or was taken back, meanwhile.
    if record_has_changed or approval_is_gone:
        return question
    if answers.broken_rule is not None:
        return answers.broken_rule
    for share in call.shares:
        if isinstance(share, RuleBroken):
            return share
        if share in over_limit and not share.asks_for_approval:
            return LimitExceeded(share, ledger.totals[share.total])

    if approved is None and (answers.needs_approval or limit_needs_approval):
        return question if answers.preview is None else RequestApproval(call.draft, answers.preview)
    return Start(approved or call.draft) if call.may_start else NotAskedToStart()


def _decide_for_taken_key(call: WriteCall, holder: OperationRecord) -> Verdict:
    """The key is taken, by other arguments or another user. But a holder that turns out to have failed frees it."""
    if holder.state == "running":
        return Wait(holder)
    if holder.state == "unknown" and holder.id not in call.reconciled:
        return Reconcile(holder, may_resend=False)
    if holder.state == "unknown" and holder.resource is not None and holder.resource == call.draft.resource:
        return Held(holder)
    return KeyTaken(holder)


# The rule.


def _is_related(call: WriteCall, other: OperationRecord) -> bool:
    """Whether the call could be a retry of that operation, or a replacement for it."""
    draft, today = call.draft, _today(call, other)
    if draft.resource is not None and draft.resource in (other.resource, today.resource):
        return True
    if not other.same_user(draft):
        return False
    if draft.resource is not None and not today.resource_is_known:
        return True  # A deploy has made it impossible to tell, and a needless hold is better than a second payment.
    if other.tool != draft.tool:
        return False
    if _is_equal(call, other):
        return True
    if draft.keyed:
        return today.identity == draft.identity
    if draft.resource is None and today.resource is None:
        return _is_of_this_run_or_conversation(call, other) or today.fingerprint is None
    return False


def _in_flight_obstacle(call: WriteCall, related: list[Candidate]) -> Verdict | None:
    """Nobody can have seen how a running or an unknown operation ended, not even a call of the same turn."""
    in_flight = [candidate.operation for candidate in related if candidate.operation.state in IN_FLIGHT]
    for other in in_flight:
        if other.state == "running":
            return Wait(other)
    for other in in_flight:
        if other.id not in call.reconciled:
            return Reconcile(other, may_resend=call.may_start and _is_equal(call, other))
    return Held(in_flight[0]) if in_flight else None


def _unseen_successes(
    call: WriteCall, seen: Seen, ledger: Related, related: list[Candidate], own: OperationRecord | None
) -> list[Candidate]:
    """The related successes that the turn should have seen, and had not. The latest comes first."""
    unseen = []
    for candidate in reversed(related):
        other = candidate.operation
        if other.state not in SUCCESSES or not other.same_user(call.draft):
            continue
        if call.mcp_client is not None:
            is_unseen = _is_unseen_by_mcp_client(call, call.mcp_client, seen, ledger, other, own)
        else:
            is_unseen = _should_have_seen(call, seen, candidate) and not _had_seen(call, seen, candidate)
        if is_unseen:
            unseen.append(candidate)
    return unseen


def _should_have_seen(call: WriteCall, seen: Seen, candidate: Candidate) -> bool:
    """A success of another conversation is no concern of this one, unless its user may still be waiting for it."""
    other = candidate.operation
    if _was_unreported_at_arrival(seen, other):
        return True
    if not other.tracked:
        return False  # Format 1 did not keep who had seen a success, so it counts as seen by all.
    was_shown_to_this_conversation = candidate.reported_here is not None
    return _is_of_this_run_or_conversation(call, other) or was_shown_to_this_conversation


def _was_unreported_at_arrival(seen: Seen, other: OperationRecord) -> bool:
    """Whether it succeeded after a doubt, and no result had told its user so when this turn arrived."""
    was_reported_since = other.first_report is not None and other.first_report > seen.last_report
    return other.unreported or was_reported_since


def _had_seen(call: WriteCall, seen: Seen, candidate: Candidate) -> bool:
    """Whether the model knew of this success when it wrote the call. This is what tells a second wish from a retry."""
    other = candidate.operation
    in_history = other.id in seen.operations
    # Reports are numbered, and a turn that came without a history has seen those up to `reports_through`.
    reported_before = candidate.reported_here is not None and candidate.reported_here <= seen.reports_through
    proposed_by_this_turn = other.turn == seen.turn
    # The model listed this call after one that asks for that very write, so it wants both.
    answers_earlier_call = candidate.answers_position is not None and candidate.answers_position < call.position
    return in_history or reported_before or proposed_by_this_turn or answers_earlier_call


def _answer_from_unseen(
    call: WriteCall, ledger: Related, unseen: list[Candidate], own: OperationRecord | None
) -> Verdict | None:
    """A replay if the call equals an unseen success, and otherwise a refusal. None if nothing unseen stops it."""
    for candidate in unseen:
        other = candidate.operation
        is_overwritten = _has_later_success(call, ledger, other) or _is_followed_by(call, ledger, other, unseen)
        if _is_equal(call, other) and not is_overwritten and not _is_wanted_as_well(call, ledger, own, other):
            # A result that was never delivered stands for this run's own, so a repeat in this run is replayed too.
            was_never_delivered = other.succeeded_after_doubt or candidate.reported_here is None
            if was_never_delivered and not call.is_setter:
                return _answer_run_with(call, other)
            return AnswerWith(other)
    stopping = [each.operation for each in unseen if not _is_left_to_approver(call, ledger, own, each.operation)]
    if not stopping:
        return None
    if call.mcp_client is not None:
        stopping += _also_shown_to_mcp_client(call.mcp_client, ledger, stopping)
    equal_was_overwritten = any(_is_equal(call, other) for other in stopping)
    return AlreadyDone(tuple(stopping), equal_was_overwritten=equal_was_overwritten)


def _is_left_to_approver(
    call: WriteCall, ledger: Related, own: OperationRecord | None, success: OperationRecord
) -> bool:
    """A person has the last word on each of two requests, so neither stops the other.

    But a setter says that the later call on a resource wins, in whatever order the two are approved.
    """
    if own is None or not success.has_decision("approved"):
        return False
    is_of_same_setter = call.is_setter and success.tool == own.tool and own.resource is not None
    return not (is_of_same_setter and _place(ledger, success) > _place(ledger, own))


def _is_wanted_as_well(call: WriteCall, ledger: Related, own: OperationRecord | None, equal: OperationRecord) -> bool:
    """Whether the call's request has to run itself, although an equal write has been approved and has succeeded."""
    if own is None or not _is_left_to_approver(call, ledger, own, equal):
        return False
    proposals = {each.proposed_fingerprint or each.fingerprint for each in (own, equal)}
    if len(proposals) > 1:
        return True  # They were two wishes, and only an approver's changes have made them alike.
    # In A, B, A, only a second A that has run can stop a B that is approved last.
    requests = [each.operation for each in ledger.candidates if each.operation.state in UNSTARTED]
    between = [each for each in requests if _place(ledger, equal) < _place(ledger, each) < _place(ledger, own)]
    return call.is_setter and any(_is_related(call, each) for each in between)


# The call's own operation.


def _with_same_identity(call: WriteCall, ledger: Related, related: list[Candidate]) -> OperationRecord | None:
    """The operation that has the call's key or, without a key, that an equal call of this run or turn has got."""
    draft = call.draft
    if call.is_setter:
        return None
    for other in ledger.with_same_key:
        if other.identity == draft.identity:
            return other
    for other in ledger.with_same_key:
        # Its key has the same values in another order. That is the same key only if a deploy has reordered or renamed
        # the fields: a transfer from A to B is not one from B to A.
        predates_deploy = other.declarations != draft.declarations
        if predates_deploy and _today(call, other).identity in (None, draft.identity):
            return other
    if draft.keyed:
        return None
    related = [each for each in related if not _equals_only_by_edit_in_turn(call, each)]
    for candidate in related:
        # An edited operation has the identity of its proposal, and stands for the arguments that ran as well.
        other = candidate.operation
        is_live = other.identity is not None and other.state not in WITHOUT_EFFECT
        was_edited = other.proposed is not None
        if was_edited and candidate.answers_this_run and is_live and _is_equal(call, other):
            return other
    of_this_turn = [candidate.operation for candidate in related if candidate.answers_position is not None]
    for other in [*_remembered_by_run(ledger), *of_this_turn]:
        is_released = other.identity is None  # An operator has allowed it to be made again.
        if other.state in SUCCESSES and _is_equal(call, other) and not is_released:
            return other
    return None


def _equals_only_by_edit_in_turn(call: WriteCall, candidate: Candidate) -> bool:
    """The calls of a turn were written before any edit to one of them, so another that equals the edit is no repeat."""
    other = candidate.operation
    was_edited_in_turn = other.proposed is not None and candidate.answers_position is not None
    return was_edited_in_turn and other.proposed_fingerprint != call.draft.fingerprint


def _denied_in_this_run(call: WriteCall, ledger: Related, related: list[Candidate]) -> OperationRecord | None:
    """A person who has refused a proposal is not asked again in the same run."""
    of_this_run = [each.operation for each in related if each.operation.run_id == call.draft.run_id]
    for other in [*_remembered_by_run(ledger), *of_this_run]:
        if other.state == "denied" and _is_equal(call, other):
            return other
    return None


def _remembered_by_run(ledger: Related) -> list[OperationRecord]:
    """Another run's operation that has answered an equal call of this run, as a list of one or none."""
    return [] if ledger.remembered_by_run is None else [ledger.remembered_by_run]


def _request_to_join(call: WriteCall, ledger: Related, related: list[Candidate]) -> OperationRecord | None:
    """An equal request of this run or conversation that has not started, so that one approval means one write."""
    requests = [candidate for candidate in related if candidate.operation.state in UNSTARTED]
    # Without a resource, two vouchers may well be for two records. Only a setter says that the later one wins.
    order_matters = call.is_setter or call.draft.resource is not None
    for candidate in reversed(requests):
        other = candidate.operation
        if not (_is_equal(call, other) and _is_of_this_run_or_conversation(call, other)):
            continue
        is_followed = _has_later_success(call, ledger, other) or _is_followed_by(call, ledger, other, requests)
        if not (order_matters and is_followed):
            return other
    return None


def _corrects(call: WriteCall, seen: Seen, ledger: Related, holder: OperationRecord, related: list[Candidate]) -> bool:
    """Whether the call replaces a request under its key, as when a user says "sorry, 9 euros, not 90"."""
    is_wanted_by_this_turn = holder.turn == seen.turn or any(
        candidate.operation.id == holder.id and candidate.answers_position is not None for candidate in related
    )
    # A slow callback can delay a request until after the turn that corrects it has arrived.
    is_latest_call = ledger.under_key is not None and ledger.under_key.are_all_earlier
    is_earlier = is_latest_call or holder.created <= seen.arrived_at
    may_be_corrected = holder.state in UNSTARTED and is_earlier and not is_wanted_by_this_turn
    return may_be_corrected and _is_of_this_run_or_conversation(call, holder)


def _was_replaced(call: WriteCall, ledger: Related) -> bool:
    """Whether the user has corrected the call. A resumed run cannot know, as it is not shown later messages."""
    later = frozenset() if ledger.under_key is None else ledger.under_key.later
    return bool(later) and later.isdisjoint(forms_of(call.draft))


def _is_outdated(call: WriteCall, request: OperationRecord) -> bool:
    """An approval covers one version of a tool, with exactly these arguments, on exactly this resource."""
    draft = call.draft
    approved = (request.version, request.fingerprint, request.resource)
    return approved != (draft.version, draft.fingerprint, draft.resource)


def _answer_run_with(call: WriteCall, operation: OperationRecord) -> AnswerWith:
    """Like `AnswerWith`, but another run's operation will answer this run's later equal calls too."""
    is_from_another_run = operation.run_id != call.draft.run_id
    return AnswerWith(operation, for_whole_run=is_from_another_run and call.mcp_client is None)


# Later writes on the same record. A call is neither joined nor replayed past one, so that A, B, A ends at A.


def _has_later_success(call: WriteCall, ledger: Related, earlier: OperationRecord) -> bool:
    """Whether a write has succeeded on the call's record since that operation."""
    draft, last = call.draft, ledger.last_success
    if call.is_setter and draft.resource is None:
        return ledger.last_success_of_tool > (earlier.seq or 0)
    if _has_later_success_under_another_name(call, ledger, earlier):
        return True
    if last is None:
        return False
    # Ranks give the order of execution, but only among the writes on one resource, or of one tool in one run.
    has_same_ranks = earlier.resource == draft.resource and (
        draft.resource is not None or earlier.run_id == draft.run_id
    )
    if earlier.rank is not None and has_same_ranks:
        return last.rank > earlier.rank
    return last.seq > (earlier.seq or 0)


def _has_later_success_under_another_name(call: WriteCall, ledger: Related, earlier: OperationRecord) -> bool:
    """`last_success` is found by the resource's name, so it misses the writes from before a deploy that renamed it."""
    resource = call.draft.resource
    for candidate in ledger.candidates:
        other = candidate.operation
        was_renamed = resource is not None and other.resource != resource and _today(call, other).resource == resource
        if was_renamed and other.state in SUCCESSES and (other.seq or 0) > (earlier.seq or 0):
            return True
    return False


def _is_followed_by(call: WriteCall, ledger: Related, earlier: OperationRecord, others: list[Candidate]) -> bool:
    """Whether one of these was proposed later, where `_has_later_success` cannot know of it."""
    for candidate in others:
        other = candidate.operation
        has_run = other.state in SUCCESSES
        is_ranked = has_run and call.draft.resource is not None
        # Of two that have run, the one that was created later has the last word, whichever message it came from.
        is_later = (other.seq or 0) > (earlier.seq or 0) if has_run else _place(ledger, other) > _place(ledger, earlier)
        if is_later and not is_ranked and not _is_equal(call, other):
            return True
    return False


def _place(ledger: Related, operation: OperationRecord) -> tuple[float, int]:
    """Its place in the order in which the user asked. A call that waited behind another got its `seq` late."""
    return ledger.order_of_runs.get(operation.run_id, 0), operation.seq or 0


# An MCP client has no turns, and never confirms that a reply has arrived. Its only proof of having seen a write is
# that it quotes the operation's id, which is random.


def _is_unseen_by_mcp_client(
    call: WriteCall, client: McpClient, seen: Seen, ledger: Related, other: OperationRecord, own: OperationRecord | None
) -> bool:
    if _was_unreported_at_arrival(seen, other):
        return True  # The client may know its id from a result that said "unknown".
    is_last = any(other.id == last.id for last in ledger.successes_of_user[:1])
    if not is_last or other.id == client.acknowledged:
        return False
    is_recent = ledger.now - other.settled_at <= client.window
    is_told_apart_by_key = call.draft.keyed and other.tool == call.draft.tool
    # The client was asked to send an approved call again unchanged, so that needs no proof unless it was held.
    is_approved_call = own is not None and not other.succeeded_after_doubt
    return is_recent and not (call.is_setter or is_told_apart_by_key or is_approved_call)


def _also_shown_to_mcp_client(
    client: McpClient, ledger: Related, stopping: list[OperationRecord]
) -> list[OperationRecord]:
    """Quoting the last success passes those before it, whose replies may have been lost too. So a refusal shows them.

    It leaves out the one that the client has quoted, which it has seen.
    """
    left_out = {client.acknowledged, *(other.id for other in stopping)}
    recent = [other for other in ledger.successes_of_user if ledger.now - other.settled_at <= client.window]
    return [other for other in recent if other.id not in left_out]


def _repeated_by_mcp_client(
    call: WriteCall, client: McpClient, ledger: Related, related: list[Candidate]
) -> OperationRecord | None:
    """Sending a call again is the client's only way to go on after an approval, or to learn an outcome."""
    for candidate in reversed(related):
        other = candidate.operation
        is_open = other.state in (*UNSTARTED, *IN_FLIGHT)
        was_denied_lately = other.state == "denied" and ledger.now - other.settled_at <= client.window
        is_from_a_client = is_from_mcp(other.run_id, other.conversation_id)
        if is_from_a_client and _is_equal(call, other) and (is_open or was_denied_lately):
            return other
    return None


# Comparing a call with an operation.


def _is_equal(call: WriteCall, other: OperationRecord) -> bool:
    """Whether the same user called the same tool with equal arguments."""
    draft = call.draft
    fingerprints = (other.fingerprint, other.proposed_fingerprint, _today(call, other).fingerprint)
    return other.same_user(draft) and other.tool == draft.tool and draft.fingerprint in fingerprints


def _is_of_this_run_or_conversation(call: WriteCall, other: OperationRecord) -> bool:
    draft = call.draft
    same_conversation = draft.conversation_id is not None and other.conversation_id == draft.conversation_id
    return other.same_user(draft) and (other.run_id == draft.run_id or same_conversation)


def _today(call: WriteCall, other: OperationRecord) -> AsDeclaredToday:
    """The operation as today's tools would have stored it. That differs from the ledger only after a deploy."""
    as_stored = AsDeclaredToday(other.fingerprint, other.identity, other.resource)
    return call.reread.get(other.id, as_stored)


def _proposed_under_other_declarations(call: WriteCall, ledger: Related) -> tuple[OperationRecord, ...]:
    operations = (*ledger.with_same_key, *(candidate.operation for candidate in ledger.candidates))
    declarations = call.draft.declarations
    return tuple(each for each in operations if each.declarations != declarations and each.id not in call.reread)
