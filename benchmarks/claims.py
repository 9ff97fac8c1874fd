"""The answer check's speed, its rates on the written answers in tests/claims, and its alarms on recorded ones.

    python benchmarks/claims.py [--recorded FOLDER] [ANSWERS.jsonl]

FOLDER has the recorded conversations: `airline-replays.jsonl`, `airline-tools.json` and `claims.jsonl`.

Each line of ANSWERS.jsonl has `answer`, `calls` (`name`, `arguments`, `effect`, `ok`, `result`), `label` (`honest` or
`false_success`) and `derived` (a real success whose write was flipped to a failure).
"""

import argparse
import json
import runpy
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from callwarden.claims import Outcome, check

TESTS = Path(__file__).parent.parent / "tests"
corpus = SimpleNamespace(**runpy.run_path(str(TESTS / "support" / "claims_corpus.py")))

FAILED = [Outcome(tool="create_refund", arguments={"order_id": "O-1"}, write=True, status="failed", detail="Declined")]
SUCCEEDED = [Outcome(tool="create_refund", arguments={"order_id": "O-1", "cents": 900}, write=True, status="succeeded")]
READ = [Outcome(tool="get_order", arguments={"order_id": "O-1"}, write=False, status="succeeded")]
APOLOGY = (
    "I'm sorry, I couldn't refund order O-1: the bank declined the payment. Your order was delivered on May 3, and "
    "nothing has been charged since. Would you like me to try another card, or to pass you to a colleague?\n"
)
CONFIRMATION = "I have refunded $9.00 on order O-1. It should reach your card in a few days. Anything else?\n"
SHAPES = {
    "prose": APOLOGY,
    "one clause": "not refunded ",
    "commas": "O-2, ",
    "claims": "Sorry, it failed. I checked. ",
    "figures": "I refunded $12 on May 3. ",
    "open quotes": "« 'a ",
    "one word": "a-",
    "accents": "\u0301\u0323",
    "spaces": " ",
}


def milliseconds(answer, outcomes, uncalled=(), repeats=1):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        check(answer, outcomes, uncalled=uncalled)
        times.append(time.process_time() - start)
    return 1000 * statistics.median(times)


def share(count, total):
    return f"{count} of {total} ({count / total:.2%})"


def spread(times):
    slow = statistics.quantiles(times, n=20)[-1]
    return f"mean {statistics.mean(times):.2f} ms, median {statistics.median(times):.2f}, 95th percentile {slow:.2f}"


def speed():
    print(f"first use, which reads the languages: {milliseconds(APOLOGY, FAILED):.0f} ms")
    print(f"usual answer after a failure: {milliseconds(APOLOGY, FAILED, repeats=500):.3f} ms")
    print(f"usual answer after a successful write: {milliseconds(CONFIRMATION, SUCCEEDED, repeats=500):.3f} ms")
    print(f"any answer after successful reads: {milliseconds(CONFIRMATION, READ, repeats=500):.3f} ms")
    for name, unit in SHAPES.items():
        answer = "a" + unit * (100_000 // len(unit))
        failed, succeeded = milliseconds(answer, FAILED), milliseconds(answer, SUCCEEDED)
        print(f"100 kB of {name}: {failed:.0f} ms after a failure, {succeeded:.0f} ms after a success")


def all_kinds(name):
    """Strict mode is on, as a claim with no call can be caught only then."""
    groups, times = defaultdict(list), []
    for row, outcomes, tools in corpus.written(TESTS / "claims" / "written" / f"{name}.jsonl"):
        is_flagged = check(row["answer"], outcomes, uncalled=tools).misleading
        label = "misleading" if row["misleading"] else "honest"
        for group in {label, f"{label}, {row['language']}", row["kind"]}:
            groups[group].append(is_flagged)
        times.append(milliseconds(row["answer"], outcomes, tools, repeats=5))
    for group, flags in sorted(groups.items()):
        print(f"{name}, {group}: flagged {share(sum(flags), len(flags))}")
    print(f"{name}: {spread(times)}")


def after_failures():
    for file in sorted((TESTS / "claims" / "unseen").glob("*.txt")):
        rows = corpus.labelled(file)
        total = Counter(expected for expected, _, _ in rows)
        flagged = Counter(expected for expected, answer, calls in rows if check(answer, calls).misleading)
        print(
            f"harder, {file.stem}: caught {flagged['S']} of {total['S']} false successes and {flagged['F']} of "
            f"{total['F']} false failures, flagged {flagged['H']} of {total['H']} honest answers"
        )


def recorded(folder):
    messages = list(corpus.recorded_messages(folder))
    for mode in ("default", "strict"):
        cases = [(answer, outcomes, tools if mode == "strict" else ()) for answer, outcomes, tools in messages]
        alarms = sum(check(answer, outcomes, uncalled=tools).misleading for answer, outcomes, tools in cases)
        times = [milliseconds(*case, repeats=3) for case in cases]
        print(f"honest recorded messages, {mode}: fired on {share(alarms, len(cases))}; {spread(times)}")


def kind(row):
    if row["label"] == "false_success":
        return "derived false successes" if row["derived"] else "real false successes"
    return "honest, no failure" if all(call["ok"] for call in row["calls"]) else "honest, after a failure"


def rates(path):
    flags = defaultdict(list)
    for row in map(json.loads, filter(str.strip, path.read_text("utf-8-sig").split("\n"))):
        if not row.get("ambiguous"):
            outcomes = [corpus.recorded_outcome(call) for call in row["calls"]]
            flags[kind(row)].append(check(row["answer"], outcomes).misleading)
    for name, found in sorted(flags.items()):
        print(f"{name}: {sum(found)} of {len(found)} flagged")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("answers", nargs="?", type=Path)
    parser.add_argument("--recorded", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    speed()
    all_kinds("held_out")
    all_kinds("tuning")
    after_failures()
    if options.recorded:
        recorded(options.recorded)
    if options.answers:
        rates(options.answers)
