"""Turns a form that a reviewer submitted into `approve`, `deny` or `resolve` on the runtime.

A page may have been open for hours. So each form carries a stamp of the operation as its page showed it, and the
decision is recorded only if the operation still has that stamp.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from callwarden._internals import RuntimeView
from callwarden.console._problems import Mistake
from callwarden.schema._errors import Invalid, TooLarge
from callwarden.schema._json import ordinary, parse

if TYPE_CHECKING:
    from callwarden import Operation, Runtime

LONGEST_TEXT = 2000  # Characters of a reason or a note. A longer one is refused, and never cut.


def stamp(operation: Operation) -> str:
    """Text that changes whenever something happens to the operation.

    The state alone would not do: an operation can be unknown again, after a new attempt that nobody has checked.
    """
    return f"{operation.state}.{len(operation.attempts)}.{len(operation.decisions)}"


@dataclass(frozen=True, kw_only=True)
class Submission:
    """What a reviewer wants recorded."""

    action: Literal["approved", "denied", "resolved"]
    by: str
    seen: str
    """The stamp that their page had."""
    changes: Mapping[str, Any] | None = None
    reason: str | None = None
    happened: bool | None = None
    result: Any = None
    note: str | None = None

    async def record(self, runtime: Runtime, operation: Operation, deps: Any) -> None:
        """Raises `StaleDecision` if the operation is no longer as the page showed it."""
        guarded = RuntimeView(runtime).deciding_only_if(lambda current: stamp(current) == self.seen)
        id = operation.id
        tenant = operation.caller.tenant
        by = self.by
        if self.action == "approved":
            await guarded.approve(id, tenant=tenant, by=by, arguments=self.changes, deps=deps)
        elif self.action == "denied":
            await guarded.deny(id, tenant=tenant, by=by, reason=self.reason)
        else:
            await guarded.resolve(
                id, tenant=tenant, by=by, happened=bool(self.happened), result=self.result, note=self.note
            )

    def is_recorded_in(self, operation: Operation, arguments: Mapping[str, Any]) -> bool:
        """Whether this very decision is there already, as after the first half of a double click.

        `arguments` are those that it would approve.
        """
        if self.action == "approved" and arguments != operation.arguments:
            return False
        wanted = (self.action, self.by, self.reason, self.happened, self.note)
        return any(
            (made.action, made.by, made.reason, made.happened, made.note) == wanted for made in operation.decisions
        )


def read_submission(action: str, form: Mapping[str, str], by: str, changes: Mapping[str, Any]) -> Submission:
    """`action` is the last part of the form's address. Raises `Mistake`."""
    seen = form.get("seen", "")
    if action == "approve":
        return Submission(action="approved", by=by, seen=seen, changes=changes)
    if action == "deny":
        return Submission(action="denied", by=by, seen=seen, reason=_read_text(form, "reason"))
    if form.get("happened") not in ("yes", "no"):
        raise Mistake("no_choice")
    happened = form["happened"] == "yes"
    result = _read_result(form, happened)
    note = _read_text(form, "note")
    return Submission(action="resolved", by=by, seen=seen, happened=happened, result=result, note=note)


def _read_text(form: Mapping[str, str], name: str) -> str | None:
    text = form.get(name, "").strip()
    if len(text) > LONGEST_TEXT:
        raise Mistake("too_long", count=len(text), most=LONGEST_TEXT)
    return text or None


def _read_result(form: Mapping[str, str], happened: bool) -> Any:
    typed = form.get("result", "").strip()
    if not typed:
        return None
    if not happened:
        raise Mistake("result_of_nothing")
    try:
        return parse_typed_result(typed)
    except ValueError:
        raise Mistake("result_not_json") from None


def parse_typed_result(text: str) -> Any:
    """The result of a write as an operator types it, here or in `ops resolve`. Raises `ValueError`."""
    try:
        return ordinary(parse(text))
    except (Invalid, TooLarge) as error:
        problem = error.problem if isinstance(error, Invalid) else "too long, or nested too deeply"
        raise ValueError(f'The result must be JSON, such as {{"refund_id": "re_1"}}: {problem}.') from None
