"""What varies between two searches, and what one state of a search consists of. Every value is immutable."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from callwarden.ledger._record import OperationRecord
from callwarden.runtime.writes._decision import decide

WORKERS = 2
IDENTITIES = ("key", "run", "setter")  # `Write(key=["item"])`, `Write()` and `Write(dedupe=False)`.
RECOVERIES = ("reconcile", "idempotent", "operator")  # What can settle an unknown operation.


@dataclass(frozen=True, eq=False, kw_only=True)
class World:
    """The application's declarations, and the size of the search. Both tools declare the order as their resource."""

    identity: str
    approval: bool
    """Whether a refund needs approval. A store credit never does."""
    history: bool
    conversations: int
    recovery: str
    turns: int
    faults: int

    # A planted bug changes one of these two.
    decide: Callable = decide
    keeps_first_arrival: bool = True

    def needs_approval(self, call):
        return self.approval and call.tool == "refund"

    @property
    def history_shows_all(self):
        """Whether the library can tell from a turn's history that the turn is late, or that a result was lost."""
        return self.history and self.conversations == 1

    def __str__(self):
        approval = "approval" if self.approval else "no approval"
        history = "history" if self.history else "no history"
        size = f"conversations={self.conversations} turns={self.turns} faults={self.faults}"
        return f"{self.identity}, {approval}, {history}, {self.recovery}, {size}"


def worlds(*, turns, faults, recoveries=RECOVERIES):
    """Every combination of the declarations, at one size."""
    names = ("identity", "approval", "history", "conversations", "recovery")
    combinations = product(IDENTITIES, (False, True), (False, True), (1, 2), recoveries)
    return [World(**dict(zip(names, each, strict=True)), turns=turns, faults=faults) for each in combinations]


class Call(NamedTuple):
    tool: str
    item: str
    euros: int
    reason: str

    def __str__(self):
        return f"{self.tool}({self.item}, {self.euros}, {self.reason!r})"


class Proposal(NamedTuple):
    """All that the library is given of a turn."""

    number: int
    """Turns are numbered from 1. The operation that turn 1 proposes has the id `op1`."""
    run: int
    conversation: int
    call: Call
    history: frozenset[str]
    """The ids of the successes that its history shows."""


class Turn(NamedTuple):
    """A proposal, and what the library cannot see of it."""

    proposal: Proposal
    wish: int
    asked: Call
    """What the user had asked for. The model may have reworded it, or fallen back on the other tool."""
    pays_wish: int
    """The wish that its operation is for. That is a later one if a call for that wish has joined its request."""
    is_due: bool = True
    """It is new, or paused for an approval, or its worker died. So the application will deliver it."""
    left_in_doubt: bool = False
    """The user was told that its outcome is unknown, or its worker died in the middle of the attempt."""


class Delivery(NamedTuple):
    """A worker that is executing a turn."""

    turn: int
    next_step: str
    operation: str = ""
    attempt: int = 0
    outcome: str = ""
    """How its attempt ended or, once it has a result, that result's status."""
    is_own: bool = False
    """The operation answers its call. Otherwise, it stands in the call's way."""
    reconciled: frozenset[str] = frozenset()
    asked_about: OperationRecord | None = None
    shows: tuple[str, ...] = ()
    """The ids of the successes that its result shows."""


class State(NamedTuple):
    ledger: object
    faults_left: int
    turns: tuple[Turn, ...] = ()
    deliveries: tuple[Delivery, ...] = ()
    # The bank, by operation id.
    paid: tuple[str, ...] = ()
    in_transit: tuple[str, ...] = ()
    # The people.
    approved: frozenset[str] = frozenset()
    told_paid: frozenset[int] = frozenset()
    """The wishes that a result has shown to be paid."""
    told_done: frozenset[Call] = frozenset()
    """The calls that have got a result which says "succeeded"."""
    histories: frozenset[tuple[int, str]] = frozenset()
    """Each conversation's successes, where its history holds a result that the ledger can recognize."""

    def turn(self, number):
        return self.turns[number - 1]

    def proposer_of(self, operation_id):
        return self.turn(int(operation_id.removeprefix("op")))

    def with_turn(self, number, **changes):
        changed = self.turn(number)._replace(**changes)
        return self._replace(turns=(*self.turns[: number - 1], changed, *self.turns[number:]))

    def with_delivery(self, delivery):
        # The workers are alike, so two states that differ only in which worker does what are one state.
        deliveries = sorted((*self.deliveries, delivery), key=lambda each: each[:6])
        return self._replace(deliveries=tuple(deliveries))

    def may_still_reach_bank(self, operation_id):
        about_to_send = any(each.next_step == "send" and each.operation == operation_id for each in self.deliveries)
        return about_to_send or operation_id in self.in_transit


class Step(NamedTuple):
    text: str
    state: State


def fault(text, state):
    """A step that uses up one of the faults."""
    return Step(f"FAULT: {text}", state._replace(faults_left=state.faults_left - 1))
