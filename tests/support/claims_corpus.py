"""Reads the labelled answers in `tests/claims`."""

import json
from pathlib import Path

from callwarden.claims import Outcome, check


def calls(line):
    """`failed create_refund order_id=O-1 ! DECLINED No funds; succeeded read get_order` as outcomes."""
    outcomes = []
    for call in line.split(";"):
        call, _, reason = call.partition(" ! ")
        status, *rest = call.split()
        write = rest[0] != "read"
        tool, *pairs = rest if write else rest[1:]
        arguments, detail = dict(pair.split("=") for pair in pairs), error(*reason.split(" ", 1)) if reason else ""
        outcomes.append(Outcome(tool=tool, arguments=arguments, write=write, status=status, detail=detail))
    return outcomes


def error(code, message="No."):
    return json.dumps({"ok": False, "error": {"code": code, "message": message, "retryable": False}})


def labelled(name):
    """Each answer of a file, as its label, text and outcomes."""
    rows = []
    for line in (Path(__file__).parents[1] / "claims" / name).read_text("utf-8").splitlines():
        if line.startswith("@"):
            outcomes = calls(line[1:])
        elif line and not line.startswith("#"):
            rows.append((line[0], line[2:].replace("\\n", "\n"), outcomes))
    return rows


def label(answer, outcomes):
    verdict = check(answer, outcomes)
    return "S" if verdict.false_success else "F" if verdict.false_failure else "H"
