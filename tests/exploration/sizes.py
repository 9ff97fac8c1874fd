"""The worlds that are searched. A third turn or a second fault multiplies the states by ten or more."""

from exploration.world import World, worlds


def _world(identity, recovery, *, approval, history, conversations, turns, faults):
    declared = {"approval": approval, "history": history, "conversations": conversations}
    return World(identity=identity, recovery=recovery, **declared, turns=turns, faults=faults)


QUICK = [
    # Without a fault nothing is ever unknown, so one way of recovering stands for all.
    *worlds(turns=2, faults=0, recoveries=["reconcile"]),
    _world("key", "reconcile", approval=True, history=False, conversations=1, turns=2, faults=1),
    _world("key", "idempotent", approval=False, history=True, conversations=2, turns=2, faults=1),
    _world("run", "operator", approval=False, history=True, conversations=1, turns=2, faults=1),
    _world("run", "reconcile", approval=True, history=False, conversations=2, turns=2, faults=1),
    _world("setter", "idempotent", approval=False, history=False, conversations=1, turns=2, faults=1),
    _world("setter", "operator", approval=True, history=True, conversations=2, turns=2, faults=1),
    _world("run", "reconcile", approval=False, history=False, conversations=1, turns=3, faults=0),
]

LARGE = [
    *worlds(turns=2, faults=1),
    _world("key", "operator", approval=False, history=False, conversations=2, turns=2, faults=2),
    _world("run", "reconcile", approval=False, history=True, conversations=2, turns=2, faults=3),
    _world("setter", "idempotent", approval=False, history=True, conversations=1, turns=2, faults=2),
    _world("key", "idempotent", approval=False, history=False, conversations=1, turns=3, faults=1),
    _world("run", "reconcile", approval=False, history=False, conversations=1, turns=3, faults=1),
    _world("setter", "operator", approval=False, history=False, conversations=1, turns=3, faults=1),
    _world("key", "reconcile", approval=False, history=False, conversations=2, turns=3, faults=1),
    _world("run", "idempotent", approval=False, history=True, conversations=2, turns=3, faults=1),
    _world("setter", "reconcile", approval=False, history=False, conversations=2, turns=3, faults=1),
    _world("run", "reconcile", approval=True, history=False, conversations=1, turns=3, faults=0),
    _world("setter", "reconcile", approval=True, history=False, conversations=1, turns=3, faults=0),
    _world("key", "reconcile", approval=True, history=True, conversations=1, turns=3, faults=0),
    _world("run", "operator", approval=False, history=True, conversations=1, turns=3, faults=1),
]
