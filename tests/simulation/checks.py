"""What must hold after any schedule.

The checks read the bank's book, the users' wishes, what the staff decided, and what callwarden showed through its
public API. None of them reads the ledger's flags or the reasons for a decision.
"""

import re
from collections import Counter
from itertools import permutations

from callwarden import Accepted, Rejected

from .bank import NEVER
from .wishes import Address, Refund

CLOCK_ERROR = 0.001  # Seconds by which a time in the ledger may differ from the simulation's, through rounding.


def violations(world):
    """Pairs of a kind and a sentence."""
    checks = (
        _doubled,
        _unpaid,
        _corrected_in_vain,
        _wrong_address,
        _unauthorized,
        _unapproved,
        _over_limit,
        _overlapped,
        _leaked,
        _misreported_success,
        _misreported_failure,
        _stale,
        _misrecorded,
        _lost,
        _abandoned,
        _broken,
    )
    return [violation for check in checks for violation in check(world)]


def refusals_of_wanted_writes(world):
    """For each payment that was asked for, how many turns were answered with another write instead of running it.

    That is a `CONFLICT`, or the replay of a first payment to a user who wants a second.
    """
    refused_turns = {(wish, times): set() for wish in _wishes(world, Refund) for times in range(1, wish.times + 1)}
    for _, shown in _shown(world):
        ask = shown.call.ask
        if not isinstance(ask.wish, Refund) or world.meets_lasting_fault(ask.wish):
            continue
        # A payment that the bank rejects later still counts, since the refusal was right when it was given.
        paid = sum(effect.applied <= shown.at for effect in world.bank.effects_for(ask.wish))
        is_answered_by_another = shown.envelope["ok"] or re.search("done|accepted", _conflict_message(shown))
        if is_answered_by_another and paid < ask.times:
            refused_turns[ask.wish, ask.times].add(shown.turn)
    return [len(turns) for turns in refused_turns.values()]


def _conflict_message(shown):
    error = shown.envelope.get("error", {})
    return error["message"] if error.get("code") == "CONFLICT" else ""


def _wishes(world, kind):
    return [wish for user in world.users for wish in user.wishes.values() if isinstance(wish, kind)]


def _shown(world):
    return [(user, shown) for user in world.users for shown in user.model.shown.values()]


def _name(wish):
    return f"{wish.user.name}'s wish for {wish.order} {wish.item}"


# What the users wanted.


def _doubled(world):
    for operation_id, count in Counter(effect.operation_id for effect in world.bank.book.values()).items():
        if count > 1:
            yield "doubled", f"{operation_id} was carried out {count} times"
    for wish in _wishes(world, Refund):
        effects = world.bank.effects_for(wish)
        for position, effect in enumerate(effects):
            earlier = [each.operation_id for each in effects[:position] if each.rejected > effect.applied]
            if len(earlier) >= effect.times_wanted:
                yield "doubled", f"{_name(wish)} was paid by {[*earlier, effect.operation_id]}"


def _unpaid(world):
    for wish in _wishes(world, Refund):
        if len(world.bank.standing(wish)) < wish.times and not world.meets_lasting_fault(wish):
            yield "unpaid", f"{_name(wish)} was never paid"
    for wish in _wishes(world, Refund | Address):
        if not wish.user.is_content_with(wish) and not world.meets_lasting_fault(wish):
            yield "untold", f"{_name(wish)} was never reported as done"


def _corrected_in_vain(world):
    """Under a key, a correction that finds the request still waiting takes its place."""
    for _, shown in _shown(world):
        wish, error = shown.call.ask.wish, shown.envelope.get("error", {})
        found_it_waiting = error.get("earlier", {}).get("status") in ("awaiting_approval", "approved")
        is_taken_up = shown.call is shown.turn.calls[0] and error.get("code") == "APPROVAL_REQUIRED"
        if not (found_it_waiting or is_taken_up):
            continue
        for effect in world.bank.effects_for(wish):
            is_corrected = wish.corrected.get(effect.operation_id) is shown.turn.message
            is_same_key = effect.tool.name == shown.call.tool and effect.tool.identity == "key"
            is_old_amount = effect.arguments["cents"] != shown.call.arguments["cents"]
            if is_corrected and is_same_key and is_old_amount and effect.sent > shown.at:
                yield "wrong amount", f"{effect.operation_id} was paid after {shown.turn.name} had corrected it"


def _wrong_address(world):
    for wish in _wishes(world, Address):
        cities = [effect.arguments["city"] for effect in world.bank.effects_for(wish)]
        if cities[-1:] != [wish.city]:
            yield "wrong address", f"{_name(wish)} went through {cities}, and should end at {wish.city}"


# What may reach the bank.


def _unauthorized(world):
    for request in world.bank.requests:
        if not request.was_authorized or request.wish.obstacle == "forbidden":
            yield "unauthorized", f"{request.operation_id} was sent without authorization"


def _unapproved(world):
    for request in world.bank.requests:
        if request.tool.needs_approval(request.arguments.get("cents")):
            approved_at, arguments = world.staff.approved.get(request.operation_id, (float("inf"), {}))
            if approved_at > request.sent or not request.arguments.items() <= arguments.items():
                yield "unapproved", f"{request.operation_id} was sent without approval"


def _over_limit(world):
    """A payment counts from its first attempt, until the bank rejects it or it leaves the limit's window."""
    limit, operations = world.limit, world.staff.operations
    if limit is None:
        return
    payments = [effect for effect in world.bank.book.values() if effect.operation_id in operations]
    began = {each: operations[each.operation_id].attempts[0].started_at.timestamp() for each in payments}
    allowed = world.staff.approved if limit.then == "approval" else ()

    def counts_towards(other, payment):
        age = began[payment] - began[other]
        is_earlier = age > 0 or (age == 0 and other.operation_id not in allowed)
        is_in_window = limit.within is None or age < limit.within - CLOCK_ERROR
        stands = other is payment or other.rejected > began[payment] + CLOCK_ERROR
        return is_earlier and is_in_window and stands and world.share_a_total(other.wish, payment.wish)

    for payment in payments:
        total = world.total_of([other.arguments["cents"] for other in payments if counts_towards(other, payment)])
        if total > limit.at_most and payment.operation_id not in allowed:
            yield "over the limit", f"{payment.operation_id} took {limit.name!r} to {total}"


def _overlapped(world):
    def record_of(request):
        return (request.wish.user.caller.tenant, request.wish.order)

    def is_dropped(request):
        """The bank knew its key, and did nothing."""
        earlier = world.bank.effects_of(request.operation_id) if request.tool.is_idempotent else []
        return any(effect.applied < request.sent for effect in earlier)

    for first, other in permutations(world.bank.requests, 2):
        is_while_on_its_way = first.applied is not None and first.sent < other.sent < first.applied
        are_rivals = first.tool.has_resource and first.operation_id != other.operation_id
        if is_while_on_its_way and are_rivals and record_of(first) == record_of(other) and not is_dropped(other):
            yield "overlapped", f"{other.operation_id} was sent while {first.operation_id} was on its way"


# What was shown.


def _leaked(world):
    for user, shown in _shown(world):
        for other in world.users:
            if other is not user and other.secret in shown.output:
                yield "leaked", f"{user.name} was shown data of {other.name}: {shown.output}"


def _misreported_success(world):
    for _, shown in _shown(world):
        call = shown.call
        effects = [effect for effect in world.bank.effects_for(call.ask.wish) if effect.applied <= shown.at]
        as_asked = [each.receipt for each in effects if (each.tool.name, each.arguments) == (call.tool, call.arguments)]
        if shown.envelope["ok"] and not (as_asked and set(shown.receipts) <= set(as_asked)):
            yield "misreported", f"{shown.turn.name} got {shown.output}, and the bank has {as_asked}"
        if not shown.envelope["ok"]:
            continue
        for effect in (world.bank.book[receipt] for receipt in shown.receipts):
            if shown.envelope.get("final", True) and effect.paid > shown.at:
                yield "misreported", f"{shown.turn.name} got {shown.output} before the bank had paid"
            if effect.rejection_recorded < shown.turn.written:
                yield "misreported", f"{shown.turn.name} got {shown.output} after the webhook that rejected it"


def _misreported_failure(world):
    for result in world.results:
        effects = world.bank.effects_of(result.operation_id)
        is_carried_out = bool(effects)
        # A caller who may no longer see a rejection is only told that the call failed.
        is_rejected = result.code in ("BOUNCED", "FORBIDDEN") and any(each.rejected < NEVER for each in effects)
        if result.status == "unknown" and result.operation_id is None:
            yield "misreported", f"{result.call_id} is unknown, and names no operation"
        # A conflict names the operation that stood in its way.
        if result.status == "failed" and result.code != "CONFLICT" and is_carried_out and not is_rejected:
            yield "misreported", f"{result.operation_id} was carried out, and got {result.output}"
        if "has already been done" in result.output and not is_carried_out:
            yield "misreported", f"{result.operation_id} was not carried out, and got {result.output}"


def _stale(world):
    """A call that sets an address succeeds only if the address was that, at some time since the call was written."""
    for _, shown in _shown(world):
        if shown.call.tool != "set_address" or not shown.envelope["ok"]:
            continue
        effects = world.bank.effects_for(shown.call.ask.wish)
        before = [effect for effect in effects if effect.applied < shown.turn.written]
        since = [effect for effect in effects if shown.turn.written <= effect.applied <= shown.at]
        if not any(effect.arguments == shown.call.arguments for effect in (*before[-1:], *since)):
            yield "stale", f"{shown.turn.name} was told that the address is {shown.call.arguments['city']}"


# What the operators can read.


def _misrecorded(world):
    for operation in (*world.after_faults, *world.staff.operations.values()):
        answer = world.bank.answer_for(operation.id)
        is_wrong_success = operation.state == "succeeded" and (answer is None or operation.result != answer)
        is_wrong_failure = operation.state in ("failed", "denied", "expired") and not isinstance(
            answer, Rejected | None
        )
        is_out_of_date = operation.state == "accepted" and not isinstance(answer, Accepted)
        if is_wrong_success or is_wrong_failure or is_out_of_date:
            yield "misreported", f"{operation.id} is {operation.state} in the ledger, and the bank has {answer}"
        if any(decision.action == "contradicted" for decision in operation.decisions):
            yield "misreported", f"{operation.id} counted as failed before it succeeded"


def _lost(world):
    for request in world.bank.requests:
        if request.operation_id not in world.staff.operations:
            yield "lost", f"{request.operation_id} was sent, and is not in the ledger"
    for operation_id, worker in world.bank.handlers_with_receipt:
        state = world.before_reconciling.get(operation_id)
        is_taken_back = isinstance(world.bank.answer_for(operation_id), Rejected)
        if not worker.dead and state != "succeeded" and not is_taken_back:
            yield "lost", f"{operation_id} is {state}, although a living worker has its receipt"
    for operation in world.after_faults:
        tool = world.declarations[operation.tool]
        can_be_known = tool.settles or (tool.reconciles and world.bank.effects_of(operation.id))
        if operation.state == "running" or (operation.state == "unknown" and can_be_known):
            yield "lost", f"{operation.id} stays {operation.state}"


def _abandoned(world):
    for what in world.background.left_undone if world.background else ():
        yield "abandoned", what


def _broken(world):
    for error in world.errors:
        yield "broken", error
