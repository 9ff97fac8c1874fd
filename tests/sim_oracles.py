"""What must hold after any schedule. The checks compare public results and operations with the bank's own book."""

import json
from collections import defaultdict
from itertools import permutations

FINAL_CODES = ("DECLINED", "NOT_APPLIED", "APPROVAL_DENIED", "APPROVAL_EXPIRED")


def violations(world):
    """Pairs of a kind and a sentence."""
    checks = (_doubled, _doubled_intents, _overlapped, _unapproved, _misreported, _misrecorded, _lost, _broken)
    return [violation for check in checks for violation in check(world)]


def _doubled(world):
    groups = defaultdict(list)
    for payment in world.bank.payments():
        turn, tool = payment.execution.turn, payment.tool
        groups["operation", payment.operation].append(payment.operation)
        groups["call", payment.call_id].append(payment.operation)
        if tool.identity == "key" and payment.operation not in world.released:
            groups["key", tool.name, payment.order].append(payment.operation)
        if tool.identity == "run":
            groups["equal call", turn.run_id, tool.name, payment.order, payment.cents].append(payment.operation)
    for group, operations in groups.items():
        if len(operations) > 1:
            yield "doubled", f"{' '.join(map(str, group))} was paid by {operations}"


def _doubled_intents(world):
    """Until a user hears that an unknown write was done, asking again in other words must not pay again."""
    for intent in world.intents:
        doubts = set()
        for turn in intent.turns:
            for first in (payment for id in sorted(doubts) for payment in world.bank.payments(id)):
                for second in world.bank.payments():
                    again = second.call_id == turn.calls[0].id and second.operation != first.operation
                    if again and _guarded(world, first, second) and not _could_know(world, intent, first, second):
                        yield "doubled", f"one wish was paid by {first.operation}, then by {second.operation}"
            if any(answer.status == "succeeded" or answer.code == "CONFLICT" for answer in turn.answers):
                break
            doubts |= {answer.operation_id for answer in turn.answers if answer.status == "unknown"}


def _guarded(world, first, second):
    """Whether the tools' declarations let the runtime see that the two belong together."""
    if first.tool.resource:
        return True
    if first.tool != second.tool:
        return False
    if first.tool.identity == "key":
        return first.operation not in world.released
    conversations = {r.execution.turn.intent for r in world.bank.requests if r.operation == first.operation}
    return first.cents == second.cents or conversations == {second.execution.turn.intent}


def _could_know(world, intent, first, second):
    """Whether a result that this intent did not read told the user of `first`, or was lost on the way to doing so.

    An intent reads only the first result of its own turns.
    """
    for execution in world.executions:
        elsewhere = execution.turn.intent is not intent or execution.unread
        meanwhile = execution.began < second.sent and (execution.ended or world.now) > first.applied
        if meanwhile and execution.turn.intent.caller == intent.caller:
            if elsewhere and execution.results is None:
                return True
            unread = (execution.results or [])[0 if elsewhere else 1 :]
            if any(_says_done(result, first.operation) for result in unread):
                return True
    return False


def _says_done(result, operation):
    if result.code == "CONFLICT":  # one that speaks of a later write names no operation
        return result.operation_id == operation or "was done earlier" in result.output
    return (result.status, result.operation_id) == ("succeeded", operation)


def _overlapped(world):
    for payment, other in permutations(world.bank.requests, 2):
        rivals = payment.tool.resource and payment.order == other.order and payment.operation != other.operation
        if rivals and payment.applied is not None and payment.sent < other.sent < payment.applied:
            yield "overlapped", f"{other.operation} was sent while {payment.operation} was on its way"


def _unapproved(world):
    for request in world.bank.requests:
        if request.tool.approval and world.approved.get(request.operation, float("inf")) > request.sent:
            yield "unapproved", f"{request.operation} was sent without approval"


def _misreported(world):
    for execution in world.executions:
        for call, result in zip(execution.turn.calls, execution.results or (), strict=False):
            if not _is_true(world.bank, execution, call, result):
                yield "misreported", f"{call.id} got {result.output} about {result.operation_id}"


def _is_true(bank, execution, call, result):
    paid = bank.payments(result.operation_id) if result.operation_id else []
    done = bool(paid) and paid[0].applied <= execution.ended
    if result.status == "unknown":
        return result.operation_id is not None
    if result.status == "succeeded":
        hidden_or_right = json.loads(result.output).get("data") in (None, bank.receipt(result.operation_id))
        asked = (call.name, call.arguments["order_id"], call.arguments["cents"])
        return done and hidden_or_right and (paid[0].tool.name, paid[0].order, paid[0].cents) == asked
    if result.code in FINAL_CODES and paid:
        return False
    if "has already been done" in result.output and not done:
        return False
    # "Not run" cannot speak for another execution of the same turn that is going on at the same time.
    own = (payment for payment in bank.payments() if payment.call_id == call.id)
    return not any(payment.execution is execution or payment.sent < execution.began for payment in own)


def _misrecorded(world):
    for operation in world.operations + world.reconciled:
        receipt = world.bank.receipt(operation.id)
        if operation.state != "unknown" and (operation.result if operation.state == "succeeded" else None) != receipt:
            yield "misreported", f"{operation.id} is {operation.state} in the ledger, and the bank has {receipt}"
        elif operation.state == "succeeded" and receipt is None:
            yield "misreported", f"{operation.id} succeeded in the ledger alone"
    for event in world.events:
        if event.code == "CONTRADICTED":
            yield "misreported", f"{event.operation_id} counted as failed before it succeeded"


def _lost(world):
    states = {operation.id: operation.state for operation in world.operations}
    for request in world.bank.requests:
        if request.operation not in states:
            yield "lost", f"{request.operation} was sent, and is not in the ledger"
    for id, worker in world.bank.confirmed:
        if not worker.dead and states.get(id) != "succeeded":
            yield "lost", f"{id} is {states.get(id)}, although a living worker has its receipt"
    for operation in world.reconciled:
        tool = world.declared[operation.tool]
        knowable = tool.settles or (tool.reconciles and world.bank.payments(operation.id))
        if operation.state == "running" or (operation.state == "unknown" and knowable):
            yield "lost", f"{operation.id} stays {operation.state}"


def _broken(world):
    for error in world.errors:
        yield "broken", error
    for worker in world.workers:
        if worker.ledger.busy or worker.runtime._services.slots._free != world.slots:
            yield "broken", f"{worker.name} has kept a lease or a slot"
