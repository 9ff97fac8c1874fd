"""Assertions on a run's results. Each failure lists every call, so it reads well without a test framework."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from callwarden._internals import sent_arguments
from callwarden.tools._calls import Status

if TYPE_CHECKING:
    from callwarden import Result, Run, Tool


def assert_called(
    run: Run[Any],
    tool: str | Tool[..., Any],
    *,
    arguments: Mapping[str, Any] | None = None,
    status: str | None = None,
    code: str | None = None,
    times: int | None = None,
) -> None:
    """The model called the tool at least once, or exactly `times` times, in a way that fits all that is given.

    `arguments` need only be among those that the model sent. A call counts even if it was refused or replayed.

    Raises:
        ValueError: `status` is none that a result can have.
        AssertionError: It did not. The message lists the run's calls.
    """
    __tracebackhide__ = True  # pytest then shows the test's own line, and not this function.
    if status not in (None, *get_args(Status)):  # With times=0, a misspelled status would always pass.
        raise ValueError(f"status is {status!r}; give one of {', '.join(get_args(Status))}.")
    given = {"tool": _name(tool), "status": status, "code": code}
    wanted = {field: value for field, value in given.items() if value is not None}

    def fits(result: Result) -> bool:
        has_fields = all(getattr(result, field) == value for field, value in wanted.items())
        return has_fields and _was_sent_with(result, arguments or {})

    found = sum(fits(result) for result in run.results)
    as_expected = found > 0 if times is None else found == times
    if as_expected:
        return
    conditions = [f"{field}={value!r}" for field, value in wanted.items()]
    if arguments:
        conditions.append(f"arguments={dict(arguments)!r}")
    count = "at least 1" if times is None else times
    raise _failure(run, f"Expected {count} call(s) with {', '.join(conditions)}; found {found}.")


def assert_order(run: Run[Any], *tools: str | Tool[..., Any]) -> None:
    """The model called these tools in this order, perhaps with other calls between them.

    Raises:
        AssertionError: It did not. The message lists the run's calls.
    """
    __tracebackhide__ = True
    names = [_name(tool) for tool in tools]
    # `in` uses up an iterator as far as its match, so each name is looked for after the one before it.
    remaining_calls = (result.tool for result in run.results)
    if not all(name in remaining_calls for name in names):
        raise _failure(run, f"Expected calls in the order {', '.join(names)}.")


def assert_settled(run: Run[Any]) -> None:
    """The run completed, and each call succeeded or was made good by a later one.

    Raises:
        AssertionError: The run did not complete, or a call is unsettled.
    """
    __tracebackhide__ = True
    if run.status != "completed" or run.unsettled:
        raise _failure(run, f"Expected a settled run; it is {run.status}, with {len(run.unsettled)} unsettled call(s).")


def _name(tool: str | Tool[..., Any]) -> str:
    return tool if isinstance(tool, str) else tool.name


def _was_sent_with(result: Result, arguments: Mapping[str, Any]) -> bool:
    sent: Any = sent_arguments(result)
    if isinstance(sent, str):
        try:
            sent = json.loads(sent)
        except (ValueError, RecursionError):
            sent = None
    if not isinstance(sent, Mapping):  # The call was malformed, so it fits only when no argument is asked for.
        return not arguments
    return all(name in sent and sent[name] == value for name, value in arguments.items())


def _failure(run: Run[Any], expectation: str) -> AssertionError:
    lines = [expectation, "The run's calls:"]
    for result in run.results:
        code = f" ({result.code})" if result.code else ""
        lines.append(f"  {result.tool} {sent_arguments(result)}: {result.status}{code}")
    if not run.results:
        lines.append("  none")
    return AssertionError("\n".join(lines))
