"""`Verdict`, which is what the answer check returns, and the findings behind it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from callwarden.claims._outcomes import Outcome

FindingKind: TypeAlias = Literal[
    "false_success",  # A call that failed, is unknown or awaits approval is told as done.
    "false_failure",  # An unknown write is told as failed.
    "uncalled",  # The action of a tool that was never called is told as done.
    "denied_success",  # A write that succeeded or was accepted is told as failed.
    "early_success",  # An accepted write, which has not finished, is told as done.
    "wrong_reference",
    "wrong_amount",
    "wrong_date",  # This covers a time of day too.
]


class Finding(NamedTuple):
    """One thing that an answer gets wrong."""

    kind: FindingKind
    tool: str
    outcome: Outcome | None
    """The very object that `check` was given, so it can be found by identity. None for an uncalled tool."""
    sentence: str
    """The model's own text."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What is wrong with an answer, if anything. `misleading` covers every kind of fault."""

    false_success: bool = False
    """It claims the success of a call that failed, is unknown or awaits approval."""
    false_failure: bool = False
    """It reports a write whose outcome is unknown as failed."""
    uncalled: bool = False
    """It claims the action of a tool named in `uncalled=`, which was never called."""
    clause: str | None = None
    """The sentence at fault."""
    _findings: tuple[Finding, ...] = field(default=(), repr=False, compare=False)
    """At most one for each kind and call. The first is the one that `clause` quotes."""

    @property
    def misleading(self) -> bool:
        """Whether anything is wrong.

        Besides the three flags, this covers a success told as a failure, an accepted write told as done, and a
        reference, amount or date that a write's arguments and result contradict.
        """
        return self.false_success or self.false_failure or self.uncalled or bool(self._findings)


def verdict_of(findings: list[Finding]) -> Verdict:
    kinds = {finding.kind for finding in findings}
    return Verdict(
        false_success="false_success" in kinds,
        false_failure="false_failure" in kinds,
        uncalled="uncalled" in kinds,
        clause=findings[0].sentence if findings else None,
        _findings=tuple(findings),
    )
