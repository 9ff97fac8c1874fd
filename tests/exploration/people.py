"""The steps of the user, the model, the approver and the operator.

No check excuses anything. What no library could know is left out of the world instead, and each place that leaves
something out has a comment that begins with "Assumption".
"""

from callwarden.ledger import _record
from callwarden.ledger._states import UNSTARTED, WITHOUT_EFFECT
from exploration.ledger import change, lapse
from exploration.workers import deliver
from exploration.world import WORKERS, Call, Proposal, Step, Turn, fault

REFUND = Call("refund", "lamp", 90, "broken")


def new_turns(world, state):
    """The model writes a turn, whether or not its earlier turns have ended.

    A message of the user changes nothing until the model answers it, so the two are one step.
    """
    if not state.turns:
        for call in _wordings(state, REFUND):
            yield from _write(world, state, "the user asks", wish=1, asked=REFUND, call=call)
        return
    last = state.turns[-1]
    # Assumption: once a result has shown that a wish is paid, no new turn asks for it, in either conversation.
    if last.wish in state.told_paid:
        if last.wish == 1:
            # The second wish looks exactly like the first, unless a key would forbid it for good.
            second = REFUND._replace(item="vase") if world.identity == "key" else REFUND
            yield from _write(world, state, "the user knowingly asks for more", wish=2, asked=second, call=second)
        return

    for call in _wordings(state, last.asked):
        yield from _write(world, state, None, wish=last.wish, asked=last.asked, call=call)
    if not _may_ask_again(world, state):
        return
    for call in _wordings(state, last.asked):
        if call.tool == last.asked.tool:
            yield from _write(world, state, "the user asks again", wish=last.wish, asked=last.asked, call=call)
    if last.asked.tool == "refund":
        credit = last.asked._replace(tool="credit")
        yield from _write(world, state, "the user wants a credit instead", wish=last.wish, asked=credit, call=credit)
    if last.asked.euros == 90:
        less = last.asked._replace(euros=9)
        yield from _write(world, state, "the user corrects 90 to 9", wish=last.wish, asked=less, call=less)


def plain_retry(world, state):
    """The user asks again where they last asked, and the model passes on exactly what they want."""
    last = state.turns[-1]
    same = {"wish": last.wish, "asked": last.asked, "call": last.asked, "conversation": last.proposal.conversation}
    return _write(world, state, "the user asks again", **same)


def _wordings(state, asked):
    yield asked
    if any(turn.proposal.call == asked for turn in state.turns):
        yield asked._replace(reason="arrived broken")
    if asked.tool == "refund":
        yield asked._replace(tool="credit")


def _may_ask_again(world, state):
    # Assumption: a user takes a wish to another conversation only if all that they leave behind is writes in doubt.
    # Any other request in a new conversation is a new wish.
    last = state.turns[-1]
    if last.proposal.conversation == world.conversations:
        return True
    return all(turn.left_in_doubt for turn in state.turns)


def _write(world, state, message, *, wish, asked, call, conversation=None):
    """`message` is None if the run goes on. All messages but the first go to the world's last conversation."""
    if not state.turns:
        run, conversation = 1, 1
    elif message is None:
        run, conversation = state.turns[-1].proposal.run, state.turns[-1].proposal.conversation
    else:
        run, conversation = state.turns[-1].proposal.run + 1, conversation or world.conversations
    history = frozenset(operation for where, operation in state.histories if where == conversation)
    proposal = Proposal(len(state.turns) + 1, run, conversation, call, history)
    written = state._replace(turns=(*state.turns, Turn(proposal, wish, asked, pays_wish=wish)))
    text = f"the model writes turn {proposal.number} (run {run}, conversation {conversation}): {call}"
    if message is not None:
        text = f"{message}, and {text}"

    if world.history_shows_all:
        yield Step(text, written)
    # Assumption: unless its history shows that it is late, a turn reaches the ledger before any further result is told.
    elif len(state.deliveries) < WORKERS:
        yield Step(f"{text}; it arrives", deliver(world, written, proposal.number))


def approver_steps(state):
    """The approver does not read the conversation, and so may approve a request that the user has given up."""
    for request in state.ledger.operations:
        if request.state not in UNSTARTED:
            continue
        wish = state.proposer_of(request.id).pays_wish
        others = [
            other
            for other in state.ledger.operations
            if other is not request and other.state not in WITHOUT_EFFECT
            if state.proposer_of(other.id).pays_wish == wish
        ]
        # Assumption: the approver does not approve one wish twice.
        if request.state == "awaiting_approval" and not any(other.id in state.approved for other in others):
            ledger = change(state.ledger, request.id, _record.approve, by="lead")
            approved = state._replace(ledger=ledger, approved=state.approved | {request.id})
            yield Step(f"the approver approves {request.id}", approved)

        ledger = change(state.ledger, request.id, _record.deny, by="lead", reason=None)
        denied = state._replace(ledger=ledger, approved=state.approved - {request.id})
        if any(other.state in UNSTARTED for other in others):
            yield Step(f"the approver denies {request.id}, one of two requests for one wish", denied)
        elif state.faults_left:
            yield fault(f"the approver denies {request.id}", denied)
        if state.faults_left:
            ledger = change(state.ledger, request.id, lapse)
            expired = state._replace(ledger=ledger, approved=state.approved - {request.id})
            yield fault(f"the request {request.id} expires", expired)


def operator_steps(world, state):
    """A person settles an unknown operation, unless the tool can ask the bank itself."""
    if world.recovery == "reconcile":
        return
    for operation in state.ledger.operations:
        if operation.state != "unknown":
            continue
        # Assumption: the operator is right.
        happened = operation.id in state.paid
        if happened or not state.may_still_reach_bank(operation.id):
            ledger = change(state.ledger, operation.id, _record.resolve, by="lead", happened=happened, output=None)
            yield Step(f"the operator resolves {operation.id}, happened={happened}", state._replace(ledger=ledger))
