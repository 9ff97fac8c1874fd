"""The steps of the workers and of the bank, and their faults.

A worker does what `runtime/writes/_admission.py` and `_execution.py` do with a verdict, one transaction or one request
to the bank at a time. `Delivery.next_step` names the function of `_NEXT_STEPS` that takes it further. Each of those
gets the state without this worker in it, and puts the worker back unless it has finished.
"""

from callwarden.ledger import _record
from callwarden.ledger._record import AttemptEnd, ServiceAnswer
from callwarden.ledger._states import IN_FLIGHT, UNSTARTED
from callwarden.runtime.writes._verdicts import (
    AlreadyDone,
    AnswerWith,
    Held,
    KeyTaken,
    Overwritten,
    Reconcile,
    Replaced,
    RequestApproval,
    Start,
    Wait,
)
from exploration.ledger import LONG, arrive, change, claim, lapse, report, turn_name
from exploration.world import WORKERS, Delivery, Step, fault

_IN_ATTEMPT = ("send", "record")


def deliveries(world, state, turns):
    """A free worker takes up one of these turns."""
    if len(state.deliveries) == WORKERS:
        return
    for turn in turns:
        number = turn.proposal.number
        if turn.is_due:
            yield Step(f"turn {number} is delivered", deliver(world, state, number))
        elif state.faults_left:
            yield fault(f"turn {number} is delivered once more", deliver(world, state, number))


def deliver(world, state, number):
    proposal = state.turn(number).proposal
    state = state.with_turn(number, is_due=False)._replace(ledger=arrive(world, state.ledger, proposal))
    own = state.ledger.linked(turn_name(proposal))
    if own is None or own.state in UNSTARTED:
        return state.with_delivery(Delivery(number, "claim"))
    return _follow(state, number, own.id)


def worker_steps(world, state):
    for index, delivery in enumerate(state.deliveries):
        without = state._replace(deliveries=state.deliveries[:index] + state.deliveries[index + 1 :])
        yield from _NEXT_STEPS[delivery.next_step](world, without, delivery)
        if state.faults_left:
            in_doubt = delivery.next_step in _IN_ATTEMPT or state.turn(delivery.turn).left_in_doubt
            killed = without.with_turn(delivery.turn, is_due=True, left_in_doubt=in_doubt)
            yield fault(f"the worker of turn {delivery.turn} is killed", killed)


def lease_steps(state):
    for operation in state.ledger.operations:
        if operation.state != "running":
            continue
        lapsed = state._replace(ledger=change(state.ledger, operation.id, lapse))
        holders = [each for each in state.deliveries if each.next_step in (*_IN_ATTEMPT, "resend")]
        if not any((each.operation, each.attempt) == (operation.id, len(operation.attempts)) for each in holders):
            yield Step(f"the lease of {operation.id} runs out", lapsed)
        elif state.faults_left:
            yield fault(f"the worker of {operation.id} stalls until its lease has run out", lapsed)


def bank_steps(world, state):
    for index, operation_id in enumerate(state.in_transit):
        without = state._replace(in_transit=state.in_transit[:index] + state.in_transit[index + 1 :])
        yield Step(f"the late request of {operation_id} reaches the bank", _pay(world, without, operation_id))
        yield Step(f"the late request of {operation_id} is lost", without)


def _pay(world, state, operation_id):
    if world.recovery == "idempotent" and operation_id in state.paid:
        return state
    return state._replace(paid=tuple(sorted((*state.paid, operation_id))))


# Being admitted.


def _claim(world, state, delivery):
    number, turn = delivery.turn, state.turn(delivery.turn)
    ledger, verdict = claim(world, state.ledger, turn.proposal, delivery.reconciled)
    state = state._replace(ledger=ledger)
    about = operations_of(verdict)
    ids = tuple(each.id for each in about)
    text = f"turn {number} is decided: {type(verdict).__name__} {', '.join(ids)}"

    match verdict:
        case Start(operation):
            yield Step(text, state.with_delivery(Delivery(number, "send", operation.id, attempt=1, is_own=True)))
        case RequestApproval(operation) | AnswerWith(operation):
            proposer = state.proposer_of(operation.id)
            if operation.state in UNSTARTED and turn.wish > proposer.pays_wish:
                state = state.with_turn(proposer.proposal.number, pays_wish=turn.wish)
            yield Step(text, _follow(state, number, operation.id))
        case AlreadyDone() | Overwritten() | KeyTaken() | Replaced():
            shows = tuple(each.id for each in about if each.state == "succeeded")
            yield Step(text, _finish(state, number, "failed", shows))
        case Held():
            yield Step(text, _give_up_for_now(state, number))
        case Wait(other):
            yield Step(text, state.with_delivery(delivery))
            if state.faults_left:
                yield fault(f"turn {number} stops waiting for {other.id}", _give_up_for_now(state, number))
        case Reconcile(other, may_resend):
            asking = Delivery(number, "ask", other.id, reconciled=delivery.reconciled | {other.id})
            if may_resend and world.recovery == "idempotent":
                asking = asking._replace(next_step="resend", attempt=len(other.attempts))
            yield Step(text, state.with_delivery(asking))
        case _:
            raise AssertionError(f"Nothing in this world calls for {verdict}.")


def operations_of(verdict):
    if isinstance(verdict, Replaced):
        return []
    return verdict.operations if isinstance(verdict, AlreadyDone) else [verdict.operation]


def _give_up_for_now(state, number):
    own = state.ledger.linked(turn_name(state.turn(number).proposal))
    stays_paused = own is not None and own.state in UNSTARTED
    return _finish(state, number, "awaiting_approval" if stays_paused else "failed")


def _follow(state, number, operation_id):
    """The call has an operation. It is answered by that, unless the operation is running or unknown."""
    operation = state.ledger.get(operation_id)
    if operation.state in IN_FLIGHT:
        return state.with_delivery(Delivery(number, "watch", operation_id, is_own=True))
    if operation.state == "succeeded":
        return _finish(state, number, "succeeded", (operation_id,))
    return _finish(state, number, "awaiting_approval" if operation.state in UNSTARTED else "failed")


def _go_on(state, delivery):
    """The worker has done what it could about an operation."""
    if delivery.is_own:
        return _follow(state, delivery.turn, delivery.operation)
    return state.with_delivery(Delivery(delivery.turn, "claim", reconciled=delivery.reconciled))


def _watch(world, state, delivery):
    operation = state.ledger.get(delivery.operation)
    if operation.state == "unknown":
        yield from _ask(world, state, delivery)
    elif operation.state != "running":
        yield Step(f"turn {delivery.turn} finds {operation.id} {operation.state}", _go_on(state, delivery))
    elif state.faults_left:
        yield fault(f"turn {delivery.turn} stops waiting for {operation.id}", state)


# An attempt.


def _send(world, state, delivery):
    def ending(state, outcome):
        return state.with_delivery(delivery._replace(next_step="record", outcome=outcome))

    operation_id = delivery.operation
    paid = _pay(world, state, operation_id)
    yield Step(f"the bank pays {operation_id}", ending(paid, "succeeded"))
    if state.faults_left:
        delayed = state._replace(in_transit=tuple(sorted((*state.in_transit, operation_id))))
        yield fault(f"the bank pays {operation_id}, and its reply is lost", ending(paid, "unknown"))
        yield fault(f"the request of {operation_id} times out on its way", ending(delayed, "unknown"))
        yield fault(f"the bank refuses {operation_id}", ending(state, "refused"))
        yield fault(f"the bank says to try {operation_id} later", ending(state, "try later"))


def _record_end(world, state, delivery):
    before = state.ledger.get(delivery.operation)
    lost_its_lease = before.state != "running" or len(before.attempts) != delivery.attempt
    if delivery.outcome == "try later":
        end = AttemptEnd("refused", late=lost_its_lease, keep_for=LONG)
    else:
        end = AttemptEnd(delivery.outcome, late=lost_its_lease)
    ledger = change(state.ledger, before.id, _record.end_attempt, number=delivery.attempt, end=end)
    state = state._replace(ledger=ledger)
    text = f"turn {delivery.turn} records the attempt of {before.id} as {delivery.outcome}"
    after = ledger.get(before.id)
    if after.state == "running" and len(after.attempts) == delivery.attempt:
        yield Step(text, state.with_delivery(delivery._replace(next_step="resend", outcome="")))
    elif not (delivery.is_own and after.state == "succeeded"):
        yield Step(text, _go_on(state, delivery))
    elif lost_its_lease:
        # Its result may reach nobody, so nothing is reported.
        yield Step(f"{text}, and returns", _tell(state, delivery.turn, "succeeded", (before.id,)))
        if state.faults_left:
            yield fault(f"{text}, and its result is lost", state.with_turn(delivery.turn, is_due=True))
    else:
        yield from _report(world, state, delivery._replace(outcome="succeeded", shows=(before.id,)), f"{text}, and")


# Getting past a doubt.


def _ask(world, state, delivery):
    operation, number = state.ledger.get(delivery.operation), delivery.turn
    if operation.state != "unknown":
        yield Step(f"turn {number} finds {operation.id} {operation.state}", _go_on(state, delivery))
        return
    can_ask = world.recovery == "reconcile"
    if can_ask and operation.id in state.paid:
        found = delivery._replace(next_step="confirm")
        yield Step(f"turn {number} asks the bank, which has {operation.id}", state.with_delivery(found))
    # Assumption: `settle` is true, so no request reaches the bank once "not there" is believed.
    elif not operation.doubtful_attempts or (can_ask and not state.may_still_reach_bank(operation.id)):
        absent = delivery._replace(next_step="rule out", asked_about=operation)
        yield Step(f"turn {number} learns that {operation.id} did not happen", state.with_delivery(absent))
    elif delivery.is_own and world.recovery == "idempotent":
        yield from _resend(world, state, delivery._replace(attempt=len(operation.attempts)))
    else:
        after = _finish(state, number, "unknown") if delivery.is_own else _go_on(state, delivery)
        yield Step(f"turn {number} cannot settle {operation.id}", after)
        return
    if can_ask and state.faults_left:
        after = _finish(state, number, "unknown") if delivery.is_own else _go_on(state, delivery)
        yield fault(f"turn {number} asks the bank about {operation.id}, and gets no answer", after)


def _confirm(world, state, delivery):
    options = {"answer": ServiceAnswer("succeeded", output=None), "action": "reconciled"}
    state = state._replace(ledger=change(state.ledger, delivery.operation, _record.hear, **options))
    yield Step(f"turn {delivery.turn} records that {delivery.operation} happened", _go_on(state, delivery))


def _rule_out(world, state, delivery):
    options = {"asked_about": delivery.asked_about, "keep_for": LONG if delivery.is_own else None}
    state = state._replace(ledger=change(state.ledger, delivery.operation, _record.rule_out, **options))
    operation = state.ledger.get(delivery.operation)
    text = f"turn {delivery.turn} records that {operation.id} did not happen"
    if delivery.is_own and operation.state == "running" and not operation.doubtful_attempts:
        kept = delivery._replace(next_step="resend", attempt=len(operation.attempts), asked_about=None)
        yield Step(text, state.with_delivery(kept))
    else:
        yield Step(text, _go_on(state, delivery))


def _resend(world, state, delivery):
    window = LONG if world.recovery == "idempotent" else None
    options = {"after": delivery.attempt, "window": window, "lease": LONG, "timeout": LONG}
    ledger = change(state.ledger, delivery.operation, _record.restart, **options)
    if ledger is state.ledger:
        yield Step(f"turn {delivery.turn} may not send {delivery.operation} again", _go_on(state, delivery))
        return
    sending = delivery._replace(next_step="send", attempt=delivery.attempt + 1)
    text = f"turn {delivery.turn} starts attempt {sending.attempt} of {delivery.operation}"
    yield Step(text, state._replace(ledger=ledger).with_delivery(sending))


# Returning the result.


def _finish(state, number, status, shows=()):
    """A result that shows a success has to be reported first, which takes one more transaction."""
    if shows:
        return state.with_delivery(Delivery(number, "report", outcome=status, shows=shows))
    return _tell(state, number, status, shows)


def _report(world, state, delivery, text=None):
    number, proposal = delivery.turn, state.turn(delivery.turn).proposal
    text = f"{text or f'turn {number}'} reports {', '.join(delivery.shows)}"
    reported = state._replace(ledger=report(state.ledger, proposal, delivery.shows))
    told = _tell(reported, number, delivery.outcome, delivery.shows)
    if world.history:
        told = told._replace(histories=told.histories | {(proposal.conversation, each) for each in delivery.shows})
    yield Step(text, told)
    # Assumption: unless the next turn's history shows the loss, a result that was reported reaches the model.
    if world.history_shows_all and state.faults_left:
        yield fault(f"{text}, but its result is lost", reported.with_turn(number, is_due=True))


def _tell(state, number, status, shows):
    turn = state.turn(number)
    is_due = turn.is_due or status == "awaiting_approval"
    state = state.with_turn(number, is_due=is_due, left_in_doubt=status == "unknown")
    if status == "succeeded":
        state = state._replace(told_done=state.told_done | {turn.proposal.call})
    return state._replace(told_paid=state.told_paid | {state.proposer_of(each).pays_wish for each in shows})


_NEXT_STEPS = {
    "claim": _claim,
    "watch": _watch,
    "send": _send,
    "record": _record_end,
    "ask": _ask,
    "confirm": _confirm,
    "rule out": _rule_out,
    "resend": _resend,
    "report": _report,
}
