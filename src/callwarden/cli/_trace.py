"""Prints a run for a person to read: each call with its result, and then the answer, each after a short label."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from callwarden._internals import envelope, sent_arguments
from callwarden.cli._output import print_text

if TYPE_CHECKING:
    from callwarden import Result, Run

_LABEL_WIDTH = 9
_MAX_CHARACTERS = 300  # Of one call or one result. With --json they are printed whole.
_REVISION_NOTES = {
    "corrected": "The model's first answer failed the check against the results, so it corrected it.",
    "replaced": "The model's answer is not shown. Receipts from the ledger take its place.",
}


def print_labelled(label: str, text: object) -> None:
    """The text's later lines are indented, so that a model's words cannot pass for a labelled line of ours."""
    indented = str(text).replace("\n", "\n" + " " * (_LABEL_WIDTH + 1))
    print_text(f"{label:<{_LABEL_WIDTH}} {indented}")


class Trace:
    """Prints the calls of one run. A run that pauses for approval is printed several times, and nothing is repeated."""

    def __init__(self) -> None:
        self._printed_status: dict[int, str] = {}  # By the position of the call in the run.

    def print_new_results(self, run: Run[Any]) -> None:
        """Print each call that is new, or whose status has changed since it was printed."""
        for position, result in enumerate(run.results):
            if self._printed_status.get(position) == result.status:
                continue
            label = "resumed" if position in self._printed_status else "call"
            self._printed_status[position] = result.status
            print_labelled(label, _shorten(_describe_call(result)))
            print_labelled("result", _shorten(_describe_result(result)))


def print_answer(run: Run[Any]) -> None:
    if run.revision:
        print_labelled("check", _REVISION_NOTES[run.revision])
    if run.text:
        print_labelled("answer", run.text)
    for receipt in run.receipts:
        if receipt.text not in run.text:
            print_labelled("receipt", receipt.text)
    if run.status != "completed":
        print_labelled("status", f"{run.status} ({run.reason})" if run.reason else run.status)


def _describe_call(result: Result) -> str:
    arguments = sent_arguments(result)
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"{result.tool} {arguments}"


def _describe_result(result: Result) -> str:
    content = envelope(result)
    if not content["ok"]:
        return f"{result.status}, {result.code}: {content['error']['message']}"
    status = f"{result.status}, replayed" if content.get("replayed") else result.status
    return f"{status}: {json.dumps(content.get('data'), ensure_ascii=False)}"


def _shorten(text: str) -> str:
    excess = len(text) - _MAX_CHARACTERS
    return f"{text[:_MAX_CHARACTERS]}... ({excess} more characters)" if excess > 0 else text
