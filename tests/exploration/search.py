"""The breadth-first search of one world, and from each of its states a search for a way to be paid."""

import gc
from typing import NamedTuple

from exploration import people, workers
from exploration.checks import NEVER_PAID, broken_check, is_waiting_for_payment
from exploration.ledger import empty_ledger
from exploration.world import State, World

# Turns beyond the world's size that the user may need once the faults have stopped. A wanted write is refused once at
# worst, so two are enough.
EXTRA_TURNS = 2


class Finding(NamedTuple):
    world: World
    check: str
    trace: list[str]

    def __str__(self):
        steps = [f"{number:4}. {text}" for number, text in enumerate(self.trace, 1)]
        return "\n".join([f"{self.check} ({self.world}):", *steps])


class Exploration(NamedTuple):
    states: list[State]
    finding: Finding | None
    """The search stops at the first."""


def explore(world):
    # States hold no cycles, and the collector would spend much of the time looking for some.
    gc.disable()
    try:
        return _explore(world)
    finally:
        gc.enable()


def _explore(world):
    first = State(empty_ledger(), world.faults)
    states, came_from = [first], {first: None}

    def found(check, state):
        return Exploration(states, Finding(world, check, _trace(world, came_from, state)))

    for state in states:  # The list grows as it is read, and so serves as the queue.
        for _, after in _steps(world, state):
            if after in came_from or _was_reached_with_fewer_faults(world, after, came_from):
                continue
            came_from[after] = state
            states.append(after)
            check = broken_check(world, after)
            if check is not None:
                return found(check, after)

    payable = set()
    for state in states:
        if not _can_be_paid(world, state._replace(faults_left=0), payable, visited=set()):
            return found(NEVER_PAID, state)
    return Exploration(states, None)


def _was_reached_with_fewer_faults(world, state, reached):
    """With more faults left, that state leads to everything that this one does, and as soon."""
    more = range(state.faults_left + 1, world.faults + 1)
    return any(state._replace(faults_left=faults_left) in reached for faults_left in more)


def _steps(world, state):
    yield from _steps_without_user(world, state, state.turns)
    if len(state.turns) < world.turns:
        yield from people.new_turns(world, state)


def _steps_without_user(world, state, turns_to_deliver):
    yield from workers.worker_steps(world, state)
    yield from workers.bank_steps(world, state)
    yield from workers.lease_steps(state)
    yield from people.operator_steps(world, state)
    yield from people.approver_steps(state)
    yield from workers.deliveries(world, state, turns_to_deliver)


def _steps_towards_payment(world, state):
    """A request that the user has since corrected or replaced is not delivered again: paying that would not help."""
    last = state.turns[-1]
    still_wanted = [turn for turn in state.turns if (turn.wish, turn.asked) == (last.wish, last.asked)]
    yield from _steps_without_user(world, state, still_wanted)
    if len(state.turns) < world.turns + EXTRA_TURNS:
        yield from people.plain_retry(world, state)


def _can_be_paid(world, state, payable, visited):
    """Depth first. `payable` keeps the states from which a way is known, so most searches end after a step or two."""
    if state in payable or not is_waiting_for_payment(state):
        return True
    if state in visited:
        return False
    visited.add(state)
    for _, after in _steps_towards_payment(world, state):
        if _can_be_paid(world, after, payable, visited):
            payable.add(state)
            return True
    return False


def _trace(world, came_from, state):
    trace = []
    while came_from[state] is not None:
        before = came_from[state]
        trace.append(next(text for text, after in _steps(world, before) if after == state))
        state = before
    return trace[::-1]
