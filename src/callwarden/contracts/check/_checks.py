"""Contract tests, generated for each tool in ten categories."""

from __future__ import annotations

import contextlib
import unittest
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from callwarden.contracts.check import _effects as effects
from callwarden.contracts.check import _inputs as inputs
from callwarden.contracts.check import _outputs as outputs
from callwarden.contracts.check._bench import Bench, Failed, Moot, Skipped
from callwarden.contracts.check._samples import Source, read_samples
from callwarden.harness._input import Unusable
from callwarden.runtime._sync import run_sync

if TYPE_CHECKING:
    from callwarden import Runtime

Probe: TypeAlias = Callable[[Bench], Awaitable[None]]

CATEGORIES: dict[str, tuple[Probe, Probe]] = {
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
class Finding:
    tool: str
    category: str
    status: Literal["passed", "failed", "skipped"]
    real: bool
    """Whether this is about the real handler, and not a stand-in."""
    reason: str | None


class Check:
    """One tool in one category. Calling it raises `AssertionError` on a failure and `unittest.SkipTest` on a skip."""

    def __init__(self, bench: Bench, category: str, *, real: bool) -> None:
        self._bench, self._category, self._real = bench, category, real

    def __repr__(self) -> str:
        return f"{self._bench.tool.name}-{self._category}"

    def __call__(self) -> None:
        __tracebackhide__ = True
        finding = run_sync(self._find())
        if finding.status != "passed":
            kind = AssertionError if finding.status == "failed" else unittest.SkipTest
            raise kind(f"{finding.tool}, {finding.category}: {finding.reason}")

    async def _find(self) -> Finding:
        with_stand_in, for_real = CATEGORIES[self._category]
        finding = await self._try(with_stand_in, real=False)
        if self._real and finding.status != "failed":
            with contextlib.suppress(Moot):
                return await self._try(for_real, real=True)
        return finding

    async def _try(self, probe: Probe, *, real: bool) -> Finding:
        status: Any = "passed"
        reason = None
        try:
            await probe(self._bench)
        except (Failed, Skipped) as error:
            status, reason = "failed" if isinstance(error, Failed) else "skipped", str(error)
        return Finding(tool=self._bench.tool.name, category=self._category, status=status, real=real, reason=reason)


def make_checks(
    runtime: Runtime, samples: Source, *, deps: Any, real: bool, counter: Callable[[Any], Any] | None
) -> list[Check]:
    """Runs nothing. Raises `Unusable`."""
    if not runtime.tools:
        raise Unusable("the target has no tool to check")
    given = read_samples(samples, runtime._registry)
    benches = [Bench(target=runtime, tool=t, samples=given[t.name], deps=deps, counter=counter) for t in runtime.tools]
    return [Check(bench, category, real=real) for bench in benches for category in CATEGORIES]


def untried(checks: list[Check]) -> dict[str, str]:
    """Once the checks have run: each tool on which no sample worked, with what the first one got."""
    benches = (check._bench for check in checks)
    return {bench.tool.name: bench.refusal for bench in benches if bench.refusal and not bench.worked}
