"""What a Temporal worker does for a run: load it from the ledger, let the agent's own loop take one turn, and save it.

Temporal may run an activity more than once. That is safe, because the loop goes on from what the ledger holds, and the
runtime recognizes a turn that it has executed before.

An activity that has to wait does not sleep. It fails with the delay after which Temporal should run it again, so that
a waiting run occupies no worker.
"""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from callwarden._internals import AgentView, RuntimeView, retry_advice, retry_delay
from callwarden.agent._agent import Agent
from callwarden.agent._engine import drive_journal
from callwarden.agent._run import ModelError, Run
from callwarden.agent._state import RunState, StepName
from callwarden.agent._telemetry import run_span
from callwarden.integrations.temporal._workflow import DECISION, MODEL_TURN, TOOL_TURN, Progress, RunReference
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._events import logger
from callwarden.runtime._journal import Journal
from callwarden.tools._context import NOBODY, Caller
from callwarden.tools._effects import Retry

T = TypeVar("T")

HEARTBEAT_SECONDS = 2

# A daily quota is back within a day. If a server asks for a longer wait, the workflow fails, so that someone notices.
_MAX_RETRY_AFTER_SECONDS = 86_400


class _EarlierRunIsActive(Exception):
    """An earlier run of the conversation has neither ended nor paused."""


@dataclass(frozen=True, kw_only=True)
class Activities:
    """The three activities of the workflow. `deps`, `retry` and `poll` are the options of `TemporalAgent.worker`."""

    agent: Agent[Any]
    deps: Callable[[Caller], Any] | None
    retry: Retry
    poll: float
    is_running: Callable[[Caller, str], Awaitable[bool]]
    """Says whether the workflow of a caller's run is running."""

    @activity.defn(name=MODEL_TURN)
    async def model_turn(self, reference: RunReference) -> Progress:
        return await self._attempt_turn(reference, ("ask", "review", "stop"), can_cancel=True)

    @activity.defn(name=TOOL_TURN)
    async def tool_turn(self, reference: RunReference) -> Progress:
        # A write that is cut short becomes unknown. So this turn runs to its end, which the tools' timeouts bound.
        return await self._attempt_turn(reference, ("execute",), can_cancel=False)

    @activity.defn(name=DECISION)
    async def decision(self, tenant: str, pending: list[str]) -> None:
        """Succeeds once one of the operations is decided, expired or erased."""
        try:
            operations = [await self.agent.runtime.operation(each, tenant=tenant) for each in pending]
        except LookupError:
            return
        except Exception as error:
            raise self._error_for_temporal(error, failures=0) from None
        waiting_states = {"awaiting_approval"}
        if activity.info().attempt == 1:
            # An approved write may just have failed to start, as when it is held. To try it again at once would spin.
            waiting_states.add("approved")
        if all(operation.state in waiting_states for operation in operations):
            raise _run_again_later("No decision yet.", self.poll)

    async def _attempt_turn(self, reference: RunReference, only: Container[StepName], *, can_cancel: bool) -> Progress:
        # Temporal's count of attempts includes dead workers and waits, which must not use up `retry`. So failures are
        # counted in the heartbeat's details, which Temporal hands to the next attempt.
        [failures] = activity.info().heartbeat_details or [0]
        turn = asyncio.create_task(self._take_turn(reference, only))
        try:
            return await _wait_with_heartbeats(turn, failures, can_cancel=can_cancel)
        except _EarlierRunIsActive:
            raise _run_again_later("An earlier run of the conversation is still at work.", 1) from None
        except Exception as error:
            if not isinstance(error, LedgerError):
                failures += 1
                activity.heartbeat(failures)
            raise self._error_for_temporal(error, failures) from None

    async def _take_turn(self, reference: RunReference, only: Container[StepName]) -> Progress:
        """Take the run's next steps, for as long as they are of the kinds in `only`."""
        run_id = reference["run_id"]
        caller = _caller_of(reference)
        deps = self.deps(caller) if self.deps else None
        if inspect.isawaitable(deps):
            deps = await deps
        steps = AgentView(self.agent).stored_steps(run_id, caller, deps)
        async with RuntimeView(self.agent.runtime).hold_run(caller, run_id) as journal:
            await self._check_earlier_runs(caller, journal)
            with run_span(self.agent.model, run_id) as observe:

                def observe_unless_between_turns(run: Run[Any], conversation_id: str | None) -> None:
                    if run.status != "interrupted":  # Otherwise telemetry would count each turn as a run.
                        observe(run, conversation_id)

                run = await drive_journal(steps, journal, None, observe_unless_between_turns, only)
        # `run.pending` will not do, because it leaves out an operation that is approved and has not started.
        waiting = [result for result in run.results if result.status == "awaiting_approval"]
        return Progress(status=run.status, pending=[result.operation_id for result in waiting if result.operation_id])

    async def _check_earlier_runs(self, caller: Caller, journal: Journal) -> None:
        """Raise `_EarlierRunIsActive` if this run has to wait for an earlier one of its conversation.

        Between two activities, nobody holds the conversation's lease. If a later run took it then, its model would read
        that the earlier run's calls were cancelled, just before they run, and would make them again.
        """
        for run_id, entries in journal.earlier:
            has_ended = entries[-1]["type"] == "end"
            if has_ended or RunState(entries).paused_results:
                continue
            if await self.is_running(caller, run_id):
                raise _EarlierRunIsActive

    def _error_for_temporal(self, error: Exception, failures: int) -> ApplicationError:
        """Log the error, and tell Temporal only its type and codes, because its text could quote a user or a secret."""
        if isinstance(error, ModelError | LedgerError):
            logger.error("%r", error)
        else:
            RuntimeView(self.agent.runtime).log_crash("A Temporal activity", error)

        facts: dict[str, Any] = {"type": type(error).__name__}
        if isinstance(error, ModelError):
            facts |= {"code": error.code, "status": error.status, "request_id": error.request_id}
        if isinstance(error, LedgerError):  # An outage of the ledger is waited out, however long it lasts.
            return ApplicationError("See the worker's log.", facts, type=facts["type"])
        delay = self._delay_before_retry(error, failures)
        return ApplicationError(
            "See the worker's log.", facts, type=facts["type"], non_retryable=delay is None, next_retry_delay=delay
        )

    def _delay_before_retry(self, error: Exception, failures: int) -> timedelta | None:
        """None if the activity is not to be tried again."""
        if isinstance(error, ModelError):
            is_transient, retry_after = retry_advice(error)
        else:
            # These three usually mean a mistake in the application's code, or a run that has been erased.
            is_transient = not isinstance(error, LookupError | ValueError | TypeError)
            retry_after = 0.0
        if not is_transient or failures >= self.retry.attempts or retry_after > _MAX_RETRY_AFTER_SECONDS:
            return None
        backoff = retry_delay(self.retry, failures, random.random())
        return timedelta(seconds=max(backoff, retry_after))


def _caller_of(reference: RunReference) -> Caller:
    if not reference["tenant"]:  # An agent that only reads may be run without a caller.
        return NOBODY
    return Caller(tenant=reference["tenant"], user=reference["user"], scopes=reference["scopes"])


async def _wait_with_heartbeats(task: asyncio.Task[T], failures: int, *, can_cancel: bool) -> T:
    """Wait for the task, and meanwhile tell Temporal that this worker is alive."""
    while not task.done():
        activity.heartbeat(failures)
        try:
            await asyncio.wait([task], timeout=HEARTBEAT_SECONDS)
        except asyncio.CancelledError:
            if can_cancel:
                task.cancel()
    return task.result()


def _run_again_later(reason: str, seconds: float) -> ApplicationError:
    """An error that has Temporal run the activity again after a delay, without logging it as a failure."""
    return ApplicationError(
        reason, type="Waiting", next_retry_delay=timedelta(seconds=seconds), category=ApplicationErrorCategory.BENIGN
    )
