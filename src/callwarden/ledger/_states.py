"""The states of an operation and the moves between them. No I/O.

The whole state machine is the table `MOVES`, from which the manual's diagram is drawn too. Two things always hold:

- An operation fails only when each of its attempts is known to have done nothing, or the service or a person says so.
- Some moves are made by time alone, as when a dead worker's lease runs out. Every reader applies `LAPSES` to what it
  reads, so all see such a move at once, before anyone has stored it.
"""

from typing import Literal, TypeAlias

State: TypeAlias = Literal[
    "awaiting_approval", "approved", "denied", "expired", "running", "succeeded", "failed", "unknown", "accepted"
]

MOVES: dict[State, dict[State, str]] = {
    "awaiting_approval": {"approved": "approve", "denied": "deny", "expired": "approval_ttl"},
    "approved": {"running": "the turn is executed again", "denied": "deny", "expired": "approval_ttl"},
    "running": {
        "succeeded": "the handler returned",
        "accepted": "Accepted",
        "failed": "ToolError, Rejected",
        "unknown": "timeout, crash, other error",
    },
    "unknown": {
        "running": "safe to send again",
        "succeeded": "found, or resolved",
        "accepted": "found as Accepted",
        "failed": "ruled out, rejected, or resolved",
    },
    "accepted": {"succeeded": "completed", "failed": "Rejected"},
    # An operator may have been wrong. Left as failed, the write could be made again although it has happened.
    "failed": {"succeeded": "late success", "accepted": "late Accepted"},
    "succeeded": {"failed": "the service took it back"},
    "denied": {},
    "expired": {},
}
"""For each state, the states that can follow it, each with a few words on what causes that move."""
FIRST: tuple[State, ...] = ("awaiting_approval", "running")
"""The states in which an operation can begin."""
LAPSES: dict[State, State] = {"awaiting_approval": "expired", "approved": "expired", "running": "unknown"}
"""What a state turns into when its time runs out."""

UNSTARTED: tuple[State, ...] = ("awaiting_approval", "approved")
IN_FLIGHT: tuple[State, ...] = ("running", "unknown")
"""The request may have reached the service, and nobody knows yet what came of it."""
SUCCESSES: tuple[State, ...] = ("succeeded", "accepted")
"""An accepted write counts as a success wherever a repeat of it must be stopped."""
OPEN: tuple[State, ...] = (*UNSTARTED, *IN_FLIGHT, "accepted")
WITHOUT_EFFECT: tuple[State, ...] = ("failed", "denied", "expired")


def diagram() -> str:
    """The table as a Mermaid state diagram, for the manual."""
    lines = [f"[*] --> {state}" for state in FIRST]
    lines += [f"{old} --> {new}: {why}" for old, moves in MOVES.items() for new, why in moves.items()]
    return "\n    ".join(["stateDiagram-v2", *lines])
