"""Reads the labelled answers in `tests/claims`."""

from pathlib import Path

from callwarden.claims import Outcome, check


def calls(line):
    """`failed create_refund order_id=O-1; succeeded read get_order` as outcomes."""
    outcomes = []
    for call in line.split(";"):
        status, *rest = call.split()
        write = rest[0] != "read"
        tool, *pairs = rest if write else rest[1:]
        outcomes.append(Outcome(tool=tool, arguments=dict(p.split("=") for p in pairs), write=write, status=status))
    return outcomes


def labelled(name):
    """Each answer of a file, as its label, text and outcomes."""
    rows = []
    for line in (Path(__file__).parent / "claims" / name).read_text("utf-8").splitlines():
        if line.startswith("@"):
            outcomes = calls(line[1:])
        elif line and not line.startswith("#"):
            rows.append((line[0], line[2:].replace("\\n", "\n"), outcomes))
    return rows


def label(answer, outcomes):
    verdict = check(answer, outcomes)
    return "S" if verdict.false_success else "F" if verdict.false_failure else "H"
