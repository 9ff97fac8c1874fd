"""The ledger in memory. Each transaction is a pure function from a ledger to a ledger, and its result is cached.

Operations are real records, and only the functions of `ledger/_record.py` change them. The clock stands still, since a
moving one would make every state new. A lease or an approval runs out by a step of its own instead. The one use that
`decide` has for times is to compare an operation's creation with a turn's arrival, so those two count operations.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from callwarden.ledger import _record
from callwarden.ledger._record import OperationRecord
from callwarden.ledger._related import CallsUnderKey, Candidate, LastSuccess, Related
from callwarden.ledger._states import UNSTARTED, WITHOUT_EFFECT
from callwarden.ledger._turns import Seen
from callwarden.runtime.writes._decision import ToolAnswers, WriteCall
from callwarden.runtime.writes._identity import forms_of
from callwarden.runtime.writes._verdicts import AnswerWith, RequestApproval, Start, Withdraw

NOW = 0.0
LONG = 1e12  # Seconds for every lease and timeout. Nothing runs out, even by the clock of a real database.


class Link(NamedTuple):
    """A row of the table of calls."""

    name: str
    operation: str
    turn: str


class KeyedCall(NamedTuple):
    """A row of `ledger/sql/_keyed_calls.py`."""

    name: str
    forms: tuple[str, ...]
    turn: str
    operation: str


class Report(NamedTuple):
    operation: str
    conversation: int


@dataclass(frozen=True, eq=False)
class Ledger:
    """Equal ledgers are one object, which makes a state quick to hash and to compare."""

    operations: tuple[OperationRecord, ...]
    links: frozenset[Link]
    keyed_calls: frozenset[KeyedCall]
    arrivals: frozenset[Seen]
    runs: frozenset[tuple[str, str]]
    """Each turn that has arrived, and the id of its run."""
    reports: tuple[Report, ...]
    """Numbered from 1. Only the first report of a success to each conversation is kept, as no other is ever read."""

    def replace(self, **changes):
        return _the_ledger(**{**vars(self), **changes})

    def get(self, operation_id):
        return next(each for each in self.operations if each.id == operation_id)

    def linked(self, name):
        return next((self.get(link.operation) for link in self.links if link.name == name), None)

    def seen_by(self, proposal):
        return next((seen for seen in self.arrivals if seen.turn == turn_name(proposal)), None)

    def save(self, record):
        return self.replace(operations=tuple(record if each.id == record.id else each for each in self.operations))


_the_ledger = cache(Ledger)


def empty_ledger():
    """Also forgets the ledgers of the search before, to free their memory."""
    for cached in (_the_ledger, draft_of, arrive, claim, change, report):
        cached.cache_clear()
    return _the_ledger(
        operations=(), links=frozenset(), keyed_calls=frozenset(), arrivals=frozenset(), runs=frozenset(), reports=()
    )


# What a proposal is called in the ledger.


class _Arguments(dict):
    def __hash__(self):
        return hash(tuple(self.values()))


def turn_name(proposal):
    """It is also the name of the turn's one call."""
    return f"turn {proposal.number}"


def name_in_run(proposal):
    return f"{proposal.call} in run {proposal.run}"


def name_under_key(world, proposal):
    draft = draft_of(world, proposal)
    return f"{draft.identity} in {draft.conversation_id}" if draft.keyed else None


@cache
def draft_of(world, proposal):
    call = proposal.call
    identities = {"key": f"{call.tool} {call.item}", "run": f"{call.tool} {call.euros} {call.reason} {proposal.run}"}
    return OperationRecord(
        id=f"op{proposal.number}",
        tenant="acme",
        user="ana",
        scopes=(),
        run_id=f"run {proposal.run}",
        conversation_id=f"conversation {proposal.conversation}",
        tool=call.tool,
        version=1,
        arguments=_Arguments(item=call.item, euros=call.euros, reason=call.reason),
        sent=f'"{call.item} {call.euros} {call.reason}"',
        fingerprint=f"{call.item} {call.euros} {call.reason}",
        resource="order",
        keyed=world.identity == "key",
        identity=identities.get(world.identity),
        idempotent_for=LONG if world.recovery == "idempotent" else None,
        approval_ttl=LONG,
        call_ids=(),
        turn=turn_name(proposal),
        declarations="today",
    )


def write_call(world, proposal, reconciled):
    answers = ToolAnswers(needs_approval=world.needs_approval(proposal.call), preview="")
    return WriteCall(draft=draft_of(world, proposal), answers=answers, reconciled=reconciled)


def read_related(world, ledger, proposal):
    """What `ledger/sql/_related.py` reads. That query narrows the search, while this gives every operation."""
    identity = draft_of(world, proposal).identity
    may_have_effect = [each for each in ledger.operations if each.state not in WITHOUT_EFFECT]
    with_same_key = [each for each in may_have_effect if identity is not None and each.identity == identity]
    successes = [each for each in ledger.operations if each.state == "succeeded"]
    last_success = max(successes, key=lambda each: each.rank, default=None)
    under_key = [each for each in ledger.keyed_calls if each.name == name_under_key(world, proposal)]
    return Related(
        now=NOW,
        recalled=ledger.linked(turn_name(proposal)),
        remembered_by_run=ledger.linked(name_in_run(proposal)),
        with_same_key=with_same_key,
        under_key=_compare(ledger, proposal, under_key) if under_key else None,
        candidates=[_candidate(ledger, proposal, each) for each in ledger.operations],
        order_of_runs=_order_of_runs(ledger) if identity is None else {},
        last_rank=max((each.rank or 0 for each in ledger.operations), default=0),
        last_success=last_success and LastSuccess(last_success.seq, last_success.rank),
    )


def _compare(ledger, proposal, under_key):
    """As in `ledger/sql/_keyed_calls.py`."""
    order, run_of_turn = _order_of_runs(ledger), dict(ledger.runs)
    places = {seen.turn: (order[run_of_turn[seen.turn]], seen.arrived_at) for seen in ledger.arrivals}
    own_place, last_place = places[turn_name(proposal)], max(places[each.turn] for each in under_key)
    latest = frozenset(form for each in under_key if places[each.turn] == last_place for form in each.forms)
    operation_id = max((each.operation for each in under_key), key=lambda each: ledger.get(each).seq)
    return CallsUnderKey(operation_id, latest if last_place > own_place else frozenset(), last_place < own_place)


def _order_of_runs(ledger):
    """As in `ledger/sql/_message_order.py`, for runs that are not stored."""
    order, run_of_turn = {}, dict(ledger.runs)
    for seen in sorted(ledger.arrivals, key=lambda seen: seen.arrived_at):
        order.setdefault(run_of_turn[seen.turn], seen.arrived_at)
    return order


def _candidate(ledger, proposal, operation):
    here = Report(operation.id, proposal.conversation)
    reported_here = ledger.reports.index(here) + 1 if here in ledger.reports else None
    answers_turn = any(link.operation == operation.id and link.turn == turn_name(proposal) for link in ledger.links)
    return Candidate(operation, reported_here, answers_position=0 if answers_turn else None)


# The transactions.


@cache
def arrive(world, ledger, proposal):
    """Record what the turn had seen, as `runtime/writes/_turn_log.py` does."""
    recorded = ledger.seen_by(proposal)
    if recorded is not None and world.keeps_first_arrival:
        return ledger
    seen = Seen(
        turn=turn_name(proposal),
        arrived_at=len(ledger.operations),
        last_report=len(ledger.reports),
        operations=proposal.history,
        reports_through=0 if world.history else len(ledger.reports),
    )
    runs = ledger.runs | {(seen.turn, draft_of(world, proposal).run_id)}
    return ledger.replace(arrivals=(ledger.arrivals - {recorded}) | {seen}, runs=runs)


@cache
def claim(world, ledger, proposal, reconciled):
    """Decide, and store the verdict, as `runtime/writes/_claim.py` does. Gives the ledger and the verdict."""
    call, seen = write_call(world, proposal, reconciled), ledger.seen_by(proposal)
    while True:
        related = read_related(world, ledger, proposal)
        verdict = world.decide(call, seen, related)
        if not isinstance(verdict, Withdraw):
            break
        ledger = change(ledger, verdict.operation.id, _record.withdraw, output="withdrawn")

    match verdict:
        case Start(operation):
            started = _record.start(operation, NOW, lease=LONG, timeout=LONG)
            ledger = _store(ledger, proposal, started.replace(rank=related.last_rank + 1))
        case RequestApproval(operation, preview):
            ledger = _store(ledger, proposal, _record.request_approval(operation, NOW, preview))
        case AnswerWith(operation, for_whole_run):
            ledger = _link(ledger, turn_name(proposal), operation, proposal)
            if for_whole_run:
                ledger = _link(ledger, name_in_run(proposal), operation, proposal)
    return _remember_under_key(world, ledger, proposal, related), verdict


def _remember_under_key(world, ledger, proposal, related):
    name, answer = name_under_key(world, proposal), ledger.linked(turn_name(proposal))
    has_to_wait = answer is not None and answer.state in UNSTARTED
    if name is None or related.recalled is not None or not (has_to_wait or related.under_key):
        return ledger
    if any(each.turn == turn_name(proposal) for each in ledger.keyed_calls):
        return ledger
    operation_id = answer.id if has_to_wait else related.under_key.operation_id
    keyed_call = KeyedCall(name, forms_of(draft_of(world, proposal)), turn_name(proposal), operation_id)
    return ledger.replace(keyed_calls=ledger.keyed_calls | {keyed_call})


def _store(ledger, proposal, operation):
    if operation.seq is None:
        seq = len(ledger.operations) + 1
        ledger = ledger.replace(operations=(*ledger.operations, operation.replace(seq=seq, created=seq)))
    else:
        ledger = ledger.save(operation)
    return _link(ledger, turn_name(proposal), operation, proposal)


def _link(ledger, name, operation, proposal):
    linked = ledger.linked(name)
    if linked is not None and linked.id == operation.id:
        return ledger
    others = frozenset(link for link in ledger.links if link.name != name)
    return ledger.replace(links=others | {Link(name, operation.id, turn_name(proposal))})


@cache
def change(ledger, operation_id, how, **options):
    """Apply one of the changes of `ledger/_record.py`."""
    return ledger.save(how(ledger.get(operation_id), NOW, **options))


def lapse(record, now):
    """A change for `change`: the operation's lease or approval has run out."""
    return _record.as_of(record, record.until)


@cache
def report(ledger, proposal, operation_ids):
    """Note the successes that a turn's result shows, as `ledger/sql/_turn_store.py` does."""
    for operation_id in operation_ids:
        new = Report(operation_id, proposal.conversation)
        if new not in ledger.reports:
            ledger = ledger.replace(reports=(*ledger.reports, new))
        operation = ledger.get(operation_id)
        if operation.unreported:
            ledger = ledger.save(operation.replace(unreported=False, first_report=ledger.reports.index(new) + 1))
    return ledger
