"""Notices a model that keeps making the same failing call, so that its run can end before the limit on turns."""

from collections import Counter

from callwarden.ledger._states import SUCCESSES
from callwarden.runtime.writes._identity import normal_arguments
from callwarden.tools._calls import Result

# A second or third try is often right, as when a record is busy. After this many, another would fail in the same way.
MAX_REPEATS = 5


def is_stuck(turns: list[list[Result]]) -> bool:
    """Whether the last turn repeats a call that has now failed in one way in `MAX_REPEATS` turns.

    `turns` holds the results of each turn of a run. A success that is new to the run starts the count again, because
    it may have changed what made the call fail.
    """
    if len(turns) < MAX_REPEATS or all(result.status in SUCCESSES for result in turns[-1]):
        return False
    successes: set[tuple[str, str]] = set()
    failures: Counter[tuple[str, str, str | None]] = Counter()
    failed: set[tuple[str, str, str | None]] = set()
    for results in turns:
        succeeded = {_call_of(result) for result in results if result.status in SUCCESSES}
        failed = {(*_call_of(result), result.code) for result in results if result.status not in SUCCESSES}
        if not succeeded <= successes:
            successes |= succeeded
            failures.clear()
        failures.update(failed)
    return any(failures[call] >= MAX_REPEATS for call in failed)


def _call_of(result: Result) -> tuple[str, str]:
    return result.tool, normal_arguments(result._sent) or str(result._sent)
