"""A run as a person reads it: each call, its verdict and its result."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from callwarden.cli._common import say

if TYPE_CHECKING:
    from callwarden import Result, Run

_LONGEST = 300  # characters of a call or a result; --json has them whole
_REVISIONS = {
    "corrected": "The model's first answer failed the check against the results, so it corrected it.",
    "replaced": "The model's answer failed the check against the results, so a plain statement takes its place.",
}


def show(label: str, text: object) -> None:
    """Later lines are indented, so that a model's text cannot pass for a line of ours."""
    say(f"{label:<9} " + str(text).replace("\n", "\n" + " " * 10))


class Trace:
    """Shows one run across its pauses, each result once."""

    def __init__(self) -> None:
        self._shown: dict[int, str] = {}

    def heading(self, text: str) -> None:
        self._shown.clear()
        say(f"\n{text}")

    def line(self, label: str, text: str) -> None:
        show(label, text)

    def results(self, run: Run[Any]) -> None:
        for position, result in enumerate(run.results):
            if self._shown.get(position) != result.status:
                label = "resumed" if position in self._shown else "call"
                self._shown[position] = result.status
                show(label, _shorten(f"{result.tool} {_as_text(result._sent)}"))
                show("result", _shorten(_verdict(result)))

    def answer(self, run: Run[Any]) -> None:
        if run.revision:
            show("check", _REVISIONS[run.revision])
        if run.text:
            show("answer", run.text)
        if run.status != "completed":
            show("status", f"{run.status} ({run.reason})" if run.reason else run.status)


def _verdict(result: Result) -> str:
    envelope = result._envelope
    if result.status != "succeeded":
        return f"{result.status}, {result.code}: {envelope['error']['message']}"
    data = json.dumps(envelope.get("data"), ensure_ascii=False)
    return f"succeeded{', replayed' if envelope.get('replayed') else ''}: {data}"


def _as_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}... ({len(text) - _LONGEST} more characters)"
