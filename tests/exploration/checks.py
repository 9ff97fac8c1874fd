"""What the user may expect. The checks read the bank's book and what people did and were told, never a verdict."""

PAID_TWICE = "a wish is paid twice"
PAID_AS_WELL = "a corrected or replaced request is paid as well"
PAID_UNAPPROVED = "a refund is paid without approval"
FALSE_SUCCESS = "a call is said to have succeeded, and the bank has not paid it"
NEVER_PAID = "a wanted write can no longer be paid"


def broken_check(world, state):
    """The check that this state breaks, or None. `NEVER_PAID` takes a search of its own, in `search.py`."""
    paid_for = {}
    for operation_id in state.paid:
        turn = state.proposer_of(operation_id)
        if turn.pays_wish in paid_for:
            return PAID_TWICE if paid_for[turn.pays_wish].asked == turn.asked else PAID_AS_WELL
        paid_for[turn.pays_wish] = turn
        if world.needs_approval(turn.proposal.call) and operation_id not in state.approved:
            return PAID_UNAPPROVED
    if not state.told_done <= {turn.proposal.call for turn in paid_for.values()}:
        return FALSE_SUCCESS
    return None


def is_waiting_for_payment(state):
    if not state.turns:
        return False
    wish = state.turns[-1].wish
    return not any(state.proposer_of(operation_id).pays_wish == wish for operation_id in state.paid)
