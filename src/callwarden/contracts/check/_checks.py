"""Makes and runs the contract checks: one for each tool in each of ten categories.

A contract check tries a tool with one kind of trouble that a model or a service can cause, such as a missing field or
a timeout. A *sample* is a set of arguments, written by the tool's author, with which the real handler should work.

A category has two tests. The first puts a stand-in in the place of the handler, and so examines the declaration
alone. The second runs the real handler. It runs only on request, and only if the first has not failed.
"""

from __future__ import annotations

import unittest
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from callwarden._internals import RuntimeView, run_sync
from callwarden.contracts.check import _effects as effects
from callwarden.contracts.check import _inputs as inputs
from callwarden.contracts.check import _outputs as outputs
from callwarden.contracts.check._samples import SamplesSource, read_samples
from callwarden.contracts.check._tool_under_test import ToolUnderTest
from callwarden.contracts.check._verdicts import CheckFailed, CheckSkipped, NothingToAdd
from callwarden.harness._errors import UnusableInput

if TYPE_CHECKING:
    from callwarden import Runtime

ContractTest: TypeAlias = Callable[[ToolUnderTest], Awaitable[None]]
CheckStatus: TypeAlias = Literal["passed", "failed", "skipped"]

CATEGORIES: dict[str, tuple[ContractTest, ContractTest]] = {
    "missing_fields": (inputs.missing_fields, inputs.missing_fields_for_real),
    "null_optionals": (inputs.null_optionals, inputs.null_optionals_for_real),
    "invalid_enums": (inputs.invalid_enums, inputs.invalid_enums_for_real),
    "unauthorized_ids": (inputs.unauthorized_ids, inputs.unauthorized_ids_for_real),
    "timeouts": (effects.timeouts, effects.timeouts_for_real),
    "duplicate_submissions": (effects.duplicate_submissions, effects.duplicate_submissions_for_real),
    "partial_failures": (effects.partial_failures, effects.partial_failures_for_real),
    "multiple_calls": (effects.multiple_calls, effects.multiple_calls_for_real),
    "large_outputs": (outputs.large_outputs, outputs.large_outputs_for_real),
    "malicious_strings": (outputs.malicious_strings, outputs.malicious_strings_for_real),
}


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """How one check ended. `callwarden check --json` prints these fields."""

    tool: str
    category: str
    status: CheckStatus
    real: bool
    """Whether this is about the real handler, and not a stand-in."""
    reason: str | None


class Check:
    """One tool in one category. Calling it raises `AssertionError` on a failure and `unittest.SkipTest` on a skip."""

    def __init__(self, subject: ToolUnderTest, category: str, *, real: bool) -> None:
        self.subject = subject
        self._category = category
        self._real = real

    def __repr__(self) -> str:
        """pytest uses it as the test's id."""
        return f"{self.subject.tool.name}-{self._category}"

    def __call__(self) -> None:
        __tracebackhide__ = True  # pytest then shows the user's own line, and not this method.
        result = self.run()
        message = f"{result.tool}, {result.category}: {result.reason}"
        if result.status == "failed":
            raise AssertionError(message)
        if result.status == "skipped":
            raise unittest.SkipTest(message)

    def run(self) -> CheckResult:
        """Raises `UnusableInput` if the dependencies cannot be made, or their effects cannot be counted."""
        return run_sync(self._run_both_tests())

    async def _run_both_tests(self) -> CheckResult:
        stand_in_test, real_test = CATEGORIES[self._category]
        stand_in_result = await self._run_test(stand_in_test, real=False)
        if not self._real or stand_in_result.status == "failed":
            return stand_in_result
        try:
            return await self._run_test(real_test, real=True)
        except NothingToAdd:
            return stand_in_result

    async def _run_test(self, test: ContractTest, *, real: bool) -> CheckResult:
        status: CheckStatus = "passed"
        reason = None
        try:
            await test(self.subject)
        except CheckFailed as failure:
            status = "failed"
            reason = str(failure)
        except CheckSkipped as skip:
            status = "skipped"
            reason = str(skip)
        return CheckResult(
            tool=self.subject.tool.name, category=self._category, status=status, real=real, reason=reason
        )


def make_checks(
    runtime: Runtime, samples: SamplesSource, *, deps: Any, real: bool, count_effects: Callable[[Any], Any] | None
) -> list[Check]:
    """The checks of every tool, none of which has run yet. Raises `UnusableInput`."""
    if not runtime.tools:
        raise UnusableInput("the target has no tool to check")
    samples_by_tool = read_samples(samples, RuntimeView(runtime).registry)
    checks = []
    for tool in runtime.tools:
        subject = ToolUnderTest(
            target=runtime, tool=tool, samples=samples_by_tool[tool.name], deps=deps, effect_counter=count_effects
        )
        checks += [Check(subject, category, real=real) for category in CATEGORIES]
    return checks


def tools_with_no_working_sample(checks: list[Check]) -> dict[str, str]:
    """The tools for which no sample worked, each with what went wrong with the first.

    Call it after the checks have run. Most checks of these tools were skipped, which must not be taken for a pass.
    """
    subjects = [check.subject for check in checks]
    return {
        subject.tool.name: subject.first_sample_problem
        for subject in subjects
        if subject.first_sample_problem and not subject.has_succeeded
    }
