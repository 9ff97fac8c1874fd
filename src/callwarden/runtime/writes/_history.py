"""How the edges say what a model had seen, and how its history is matched with the ledger's reports. Pure.

A result in a history does not name its operation. So each report is stored with a digest of its result, and a turn has
seen the reports whose digests its history gives. A success is recognized by its call's id and arguments, a `CONFLICT`
by its call's id and its `mark` or, without one, its message, and any other failure by id, arguments and message. None
depends on how the application has spaced or ordered the JSON. Results can still look alike, since models reuse call
ids.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from callwarden.ledger._digests import digest
from callwarden.ledger._turns import StoredReport
from callwarden.runtime.writes._identity import normal_arguments
from callwarden.tools._calls import Call
from callwarden.wire._history import PastResult


@dataclass(frozen=True)
class History:
    """The tool results that the model was given when it wrote the turn."""

    results: Sequence[PastResult]
    covers_earlier_runs: bool = True
    """False if the framework may keep those out of our sight. All that they reported then counts as seen."""


@dataclass(frozen=True)
class ShownOperations:
    """The ids of the successes that the model was given. The agent knows them from the journal of its conversation."""

    ids: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class McpClient:
    """A client that has no turns. It proves that it has seen a write by quoting the operation's id."""

    acknowledged: str | None
    """The id that it gave as `after_operation`."""
    window: float
    """Seconds for which a call without that proof counts as a retry."""


Knowledge: TypeAlias = History | ShownOperations | McpClient | None
"""What is known of a turn's model. With None, it has seen what its run or conversation had been told."""

# These codes say that a call is not over, so a turn that holds one of them may be executed again.
_NOT_REFUSALS = ("APPROVAL_REQUIRED", "OUTCOME_UNKNOWN", "IN_PROGRESS")
_SUCCESS_PREFIX = '{"ok":true'


class _Envelope(NamedTuple):
    ok: bool
    code: str = ""
    mark_or_message: str = ""


def _read_envelope(output: str) -> _Envelope | None:
    """None for text that is not ours, such as a framework's own word that the call has timed out."""
    if output.startswith(_SUCCESS_PREFIX):
        return _Envelope(ok=True)  # Its data can be long, and is not needed.
    try:
        envelope = json.loads(output)
        if envelope["ok"] is True:
            return _Envelope(ok=True)
        error = envelope["error"]
        return _Envelope(False, str(error["code"]), str(error.get("mark") or error["message"]))
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def result_digests(results: Iterable[PastResult]) -> list[str]:
    """A digest for each result. Those that look alike, as when a model reuses call ids, are told apart by count."""
    counts: dict[tuple[str, ...], int] = {}
    digests = []
    for result in results:
        envelope = _read_envelope(result.output)
        looks: tuple[str, ...]
        if envelope is None:
            looks = ("unreadable",)
        elif envelope.ok:
            looks = ("succeeded", result.call_id, normal_arguments(result.arguments))
        else:
            # A conflict must be recognized even if its call has been trimmed away, or its model could never go on.
            arguments = "" if envelope.code == "CONFLICT" else normal_arguments(result.arguments)
            looks = ("failed", result.call_id, envelope.code, envelope.mark_or_message, arguments)
        count = counts.get(looks, 0)
        digests.append(digest(*looks, count))
        counts[looks] = count + 1
    return digests


def digests_of_new_results(history: Sequence[PastResult], new: Sequence[PastResult]) -> list[str]:
    """The digests that a turn's results will have once they are added to its history."""
    call_ids = {result.call_id for result in new}
    alike = [result for result in history if result.call_id in call_ids]
    return result_digests([*alike, *new])[len(alike) :]


def reports_in(history: History, reports: Sequence[StoredReport]) -> list[StoredReport]:
    """Those of a conversation's reports whose results the history holds."""
    by_digest = dict(zip(result_digests(history.results), history.results, strict=True))
    alike = [report for report in reports if report.result in by_digest]
    return _without_unclear_operations(_from_the_same_reply(alike, by_digest), by_digest)


def _from_the_same_reply(reports: list[StoredReport], by_digest: Mapping[str, PastResult]) -> list[StoredReport]:
    """Several turns can have given a result that looks the same. The reply's id, where it is known, says which."""

    def is_from_that_reply(report: StoredReport) -> bool:
        reply_id = by_digest[report.result].reply_id
        return reply_id is not None and report.turn_reply == digest(reply_id)

    identified = {report.result for report in reports if is_from_that_reply(report)}
    return [report for report in reports if report.result not in identified or is_from_that_reply(report)]


def _without_unclear_operations(reports: list[StoredReport], by_digest: Mapping[str, PastResult]) -> list[StoredReport]:
    """A success shows one operation. If it looks like the results of several, their reports are given without one."""
    pairs = {(report.result, report.operation_id) for report in reports}
    shown_counts = Counter(result for result, _ in pairs)
    unclear = {result for result, count in shown_counts.items() if count > 1 and _is_success(by_digest[result])}
    return [report._replace(operation_id=None) if report.result in unclear else report for report in reports]


def _is_success(result: PastResult) -> bool:
    envelope = _read_envelope(result.output)
    return envelope is not None and envelope.ok


def times_refused(call: Call, history: History) -> int:
    """How often the history shows this very call refused. A model that has read its refusal is making a new call."""
    count = 0
    for result in history.results:
        if result.call_id != call.id or normal_arguments(result.arguments) != normal_arguments(call.arguments):
            continue
        envelope = _read_envelope(result.output)
        if envelope is not None and not envelope.ok and envelope.code not in _NOT_REFUSALS:
            count += 1
    return count
