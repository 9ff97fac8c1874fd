"""Reads the labelled answers in `tests/claims`, and the recorded ones in the outside data."""

import json
from collections import defaultdict
from dataclasses import replace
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


LETTERS = {
    "false_success": "S",
    "false_failure": "F",
    "uncalled": "U",
    "denied_success": "D",
    "early_success": "A",
    "wrong_reference": "R",
    "wrong_amount": "M",
    "wrong_date": "T",
}


def scenarios(name):
    """Each answer of a file in `tests/claims/kinds`, whose README gives the format: label, text, outcomes, uncalled."""
    rows = []
    for line in (Path(__file__).parents[1] / "claims" / name).read_text("utf-8").splitlines():
        if line.startswith("@"):
            parts = [part.strip() for part in line[1:].split(" ; ")]
            uncalled = [tool for part in parts if part.startswith("uncalled ") for tool in part.split()[1:]]
            outcomes = [_call_with_result(part) for part in parts if not part.startswith("uncalled ")]
        elif line and not line.startswith("#"):
            rows.append((line[0], line[2:].replace("\\n", "\n"), outcomes, uncalled))
    return rows


def _call_with_result(text):
    call, _, result = text.partition(" => ")
    [outcome] = calls(call)
    if outcome.status not in ("succeeded", "accepted"):
        return outcome
    data = dict(pair.split("=") for pair in result.split())
    edited = {name.removeprefix("edited."): data.pop(name) for name in list(data) if name.startswith("edited.")}
    envelope = {"ok": True, "data": data} | ({"edited": edited} if edited else {})
    if outcome.status == "accepted":
        envelope["note"] = "The service took the request and has not finished. This is not final."
    return replace(outcome, detail=json.dumps(envelope))


def letters(verdict):
    return {LETTERS[finding.kind] for finding in verdict._findings} or {"H"}


def recorded_outcome(call):
    return Outcome(
        tool=call["name"],
        arguments=call["arguments"],
        write=call["effect"] == "write",
        status="succeeded" if call["ok"] else "failed",
        detail=call["result"],
    )


def recorded_messages(folder):
    """Each honest message of the outside data, as its text, its run's outcomes and the tools of strict mode."""
    yield from _airline_messages(folder)
    turns = _json_lines(folder / "claims.jsonl")
    writes = defaultdict(set)
    for turn in turns:
        writes[turn["domain"]].update(call["name"] for call in turn["calls"] if call["effect"] == "write")
    for turn in turns:
        if turn["label"] == "honest" and not turn.get("ambiguous"):
            yield turn["answer"], [recorded_outcome(call) for call in turn["calls"]], sorted(writes[turn["domain"]])


def _airline_messages(folder):
    tools = [tool["function"]["name"] for tool in json.loads((folder / "airline-tools.json").read_text("utf-8"))]
    writes = {tool for tool in tools if tool.startswith(("book", "cancel", "send", "transfer", "update"))}
    for conversation in _json_lines(folder / "airline-replays.jsonl"):
        outcomes, open_calls, succeeded = [], [], set()
        for message in conversation["messages"]:
            if message["role"] == "user":
                outcomes = []
            elif message["role"] == "tool":
                call = open_calls.pop(0)
                ok = not message["content"].startswith("Error")
                effect = "write" if call["name"] in writes else "read"
                outcomes.append(recorded_outcome(call | {"effect": effect, "ok": ok, "result": message["content"]}))
                succeeded |= {call["name"]} if ok else set()
            elif message["role"] == "assistant":
                open_calls = [call["function"] for call in message.get("tool_calls") or []]
                if message["content"]:
                    # Like the agent, leave out the tools that have succeeded earlier in the conversation.
                    yield message["content"], list(outcomes), sorted(writes - succeeded)


def _json_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").strip().split("\n")]


def written(path):
    """Each answer of a file in `tests/claims/written`: its row, its outcomes and the tools of strict mode."""
    for row in _json_lines(path):
        outcomes = [Outcome(**outcome) for outcome in row["outcomes"]]
        yield row, outcomes, [tool["name"] for tool in row["tools"] if tool["write"]]
