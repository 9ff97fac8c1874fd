"""Turns a run's results into the `Outcome`s that the answer check compares a text with.

The answer check looks for claims in the model's answer that the results contradict. It is also used without an agent,
so it has its own type for what a call did.
"""

import json
from dataclasses import replace
from typing import Any

from callwarden.claims._outcomes import Outcome, earlier_call
from callwarden.tools._calls import Result


def outcome_of(result: Result) -> Outcome:
    return Outcome(
        tool=result.tool,
        arguments=_arguments(result),
        write=result._write,
        status=result.status,
        detail=result.output,
        _about=result._about,
    )


def _arguments(result: Result) -> dict[str, Any]:
    """The arguments that the model sent, with an approver's changes. It is empty if they are not a JSON object."""
    try:
        arguments = json.loads(result._sent) if isinstance(result._sent, str) else result._sent
    except (ValueError, RecursionError):
        return {}
    if not isinstance(arguments, dict):
        return {}
    if '"edited":' in result.output:  # Few results have an approver's changes, and the others need no parsing.
        return {**arguments, **result._envelope.get("edited", {})}
    return arguments


def update_unknown_outcomes(results: list[Result], outcomes: list[Outcome]) -> list[Outcome]:
    """The outcomes, with each unknown write given the status that a later result reports for the same operation.

    For example, a refund times out, the model calls it again, and that call learns that the first one went through.
    The answer may then say that the refund was made. `outcomes` has one member for each of `results`.
    """
    latest_by_operation = {result.operation_id: result for result in results if result.operation_id}
    updated = list(outcomes)
    for position, result in enumerate(results):
        if result.status != "unknown" or not result.operation_id:
            continue
        latest = latest_by_operation[result.operation_id]
        if latest is result:
            continue
        # The later call may itself have been refused, with the news that this operation had succeeded.
        earlier = earlier_call(outcome_of(latest))
        status = "succeeded" if earlier and earlier.status == "succeeded" else latest.status
        updated[position] = replace(outcomes[position], status=status, detail=latest.output)
    return updated
