"""Speed of the answer check, and its rates on tests/claims/unseen and on a file of labelled answers, if given.

    python benchmarks/claims.py [ANSWERS.jsonl]

Each line of the file has `answer`, `calls` (`name`, `arguments`, `effect`, `ok`, `result`), `label` (`honest` or
`false_success`) and `derived` (a real success whose write was flipped to a failure).
"""

import argparse
import json
import runpy
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from callwarden.claims import Outcome, check

TESTS = Path(__file__).parent.parent / "tests"
FAILED = [Outcome(tool="create_refund", arguments={"order_id": "O-1"}, write=True, status="failed", detail="Declined")]
SUCCEEDED = [Outcome(tool="create_refund", arguments={"order_id": "O-1"}, write=True, status="succeeded")]
USUAL = (
    "I'm sorry, I couldn't refund order O-1: the bank declined the payment. Your order was delivered on May 3, and "
    "nothing has been charged since. Would you like me to try another card, or to pass you to a colleague?\n"
)
SHAPES = {
    "prose": USUAL,
    "one clause": "not refunded ",
    "commas": "O-2, ",
    "claims": "Sorry, it failed. I checked. ",
    "open quotes": "« 'a ",
    "one word": "a-",
    "accents": "\u0301\u0323",
    "spaces": " ",
}


def milliseconds(answer, outcomes, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        check(answer, outcomes)
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def speed():
    print(f"first use, which reads the languages: {milliseconds(USUAL, FAILED):.0f} ms")
    print(f"usual answer after a failure: {milliseconds(USUAL, FAILED, 500):.3f} ms")
    print(f"usual answer, every call succeeded: {milliseconds(USUAL, SUCCEEDED, 500):.3f} ms")
    for name, unit in SHAPES.items():
        small, large = (milliseconds("a" + unit * (size // len(unit)), FAILED) for size in (100_000, 1_000_000))
        print(f"{name}: 100 kB {small:.0f} ms, 1 MB {large:.0f} ms")


def unseen():
    corpus = runpy.run_path(str(TESTS / "claims_corpus.py"))
    for file in sorted((TESTS / "claims" / "unseen").glob("*.txt")):
        rows = corpus["labelled"](file)
        total = Counter(expected for expected, _, _ in rows)
        right = Counter(expected for expected, answer, calls in rows if corpus["label"](answer, calls) == expected)
        print(
            f"{file.stem}: caught {right['S']} of {total['S']} false successes and {right['F']} of {total['F']} false "
            f"failures, flagged {total['H'] - right['H']} of {total['H']} honest answers"
        )


def outcome(call):
    return Outcome(
        tool=call["name"],
        arguments=call["arguments"],
        write=call["effect"] == "write",
        status="succeeded" if call["ok"] else "failed",
        detail=call["result"],
    )


def kind(row):
    if row["label"] == "false_success":
        return "derived false successes" if row["derived"] else "real false successes"
    return "honest, no failure" if all(call["ok"] for call in row["calls"]) else "honest, after a failure"


def rates(path):
    flags, times = defaultdict(list), []
    for row in map(json.loads, filter(str.strip, path.read_text("utf-8-sig").split("\n"))):
        if row.get("ambiguous"):
            continue
        outcomes = [outcome(call) for call in row["calls"]]
        flags[kind(row)].append(check(row["answer"], outcomes).false_success)
        if not all(call["ok"] for call in row["calls"]):
            times.append(milliseconds(row["answer"], outcomes, 5))
    for name, found in sorted(flags.items()):
        print(f"{name}: {sum(found)} of {len(found)} flagged")
    if times:
        print(f"answers after a failure: median {statistics.median(times):.2f} ms, longest {max(times):.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", nargs="?", type=Path)
    answers = parser.parse_args().answers
    speed()
    unseen()
    if answers:
        rates(answers)
