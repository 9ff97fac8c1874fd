"""What a Temporal worker does for a run: take it from the ledger, let the engine play one turn, and put it back."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from callwarden.agent._agent import Agent
from callwarden.agent._engine import drive_journal
from callwarden.agent._run import ModelError, Run
from callwarden.agent._state import RunState, StepName
from callwarden.agent._telemetry import run_span
from callwarden.integrations.temporal._workflow import DECISION, MODEL_TURN, TOOL_TURN, Standing, Ticket
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._events import logger
from callwarden.runtime._journal import Journal
from callwarden.tools._context import NOBODY, Caller
from callwarden.tools._effects import Retry

T = TypeVar("T")

HEARTBEAT = 2  # seconds


class _NotYet(Exception):
    """An earlier run of the conversation is still at work."""


@dataclass(frozen=True, kw_only=True)
class Activities:
    agent: Agent[Any]
    deps: Callable[[Caller], Any] | None
    retry: Retry
    poll: float
    is_running: Callable[[Caller, str], Awaitable[bool]]

    @activity.defn(name=MODEL_TURN)
    async def model_turn(self, ticket: Ticket) -> Standing:
        return await self._attempt(ticket, ("ask", "review", "stop"))

    @activity.defn(name=TOOL_TURN)
    async def tool_turn(self, ticket: Ticket) -> Standing:
        return await self._attempt(ticket, ("execute",))

    @activity.defn(name=DECISION)
    async def decision(self, tenant: str, pending: list[str]) -> None:
        """Succeeds once one of the operations is decided, expired or erased."""
        try:
            states = {(await self.agent.runtime.operation(each, tenant=tenant)).state for each in pending}
        except LookupError:
            return
        except Exception as error:
            raise self._failure(error, 0) from None
        # An approved operation may be waiting for an obstacle to pass, and must not be tried again without a pause.
        is_first_look = activity.info().attempt == 1
        if states <= {"awaiting_approval"} or (is_first_look and states <= {"awaiting_approval", "approved"}):
            raise _again("No decision yet.", self.poll)

    async def _attempt(self, ticket: Ticket, only: Container[StepName]) -> Standing:
        # Temporal's own count of attempts includes dead workers and waits, which must not use up `retry`.
        [failures] = activity.info().heartbeat_details or [0]
        # Cutting a write short makes it unknown, so a turn of calls runs to its end, which its timeouts bound.
        turn = asyncio.create_task(self._turn(ticket, only))
        try:
            return await _heartbeating(turn, failures, stoppable="execute" not in only)
        except _NotYet:
            raise _again("An earlier run of the conversation is still at work.", 1) from None
        except Exception as error:
            if not isinstance(error, LedgerError):  # an outage of the ledger is waited out, however long
                activity.heartbeat(failures := failures + 1)
            raise self._failure(error, failures) from None

    async def _turn(self, ticket: Ticket, only: Container[StepName]) -> Standing:
        tenant, run_id = ticket["tenant"], ticket["run_id"]
        caller = Caller(tenant=tenant, user=ticket["user"], scopes=ticket["scopes"]) if tenant else NOBODY
        deps = self.deps(caller) if self.deps else None
        steps = self.agent._stored_steps(run_id, caller, await deps if inspect.isawaitable(deps) else deps)
        async with self.agent.runtime._journal(caller, run_id, create=False) as journal:
            await self._keep_order(caller, journal)
            with run_span(self.agent.model, run_id) as observe:

                def at_rest(run: Run[Any], conversation_id: str | None) -> None:
                    if run.status != "interrupted":  # or each turn would count as a run
                        observe(run, conversation_id)

                run = await drive_journal(steps, journal, None, at_rest, only)
        # Not `run.pending`, which leaves out an operation that was decided a moment ago.
        waiting = [result.operation_id for result in run.results if result.status == "awaiting_approval"]
        return Standing(status=run.status, pending=[each for each in waiting if each])

    async def _keep_order(self, caller: Caller, journal: Journal) -> None:
        """Between two turns nobody holds the conversation. A later run that slipped in would be told that the
        earlier one's calls were cancelled, just before they run, and would make them again.
        """
        for run_id, entries in journal.earlier:
            if (
                entries[-1]["type"] != "end"
                and not RunState(entries).paused_results
                and await self.is_running(caller, run_id)
            ):
                raise _NotYet

    def _failure(self, error: Exception, failures: int) -> ApplicationError:
        """What Temporal may know of an error. Its text could quote a user or a secret, so that goes to the log."""
        facts: dict[str, Any] = {"type": type(error).__name__}
        passing = not isinstance(error, LookupError | ValueError | TypeError)
        if isinstance(error, ModelError):
            facts |= {"code": error.code, "status": error.status, "request_id": error.request_id}
            passing = error._transient
        if isinstance(error, ModelError | LedgerError):
            logger.error("%r", error)
        else:
            self.agent.runtime._services.reporter.crashed("A Temporal activity", error)
        counted = not isinstance(error, LedgerError)
        return ApplicationError(
            "See the worker's log.",
            facts,
            type=facts["type"],
            non_retryable=counted and (not passing or failures >= self.retry.attempts),
            next_retry_delay=timedelta(seconds=self.retry._delay(failures, random.random())) if counted else None,
        )


async def _heartbeating(task: asyncio.Task[T], detail: int, *, stoppable: bool) -> T:
    """Wait for the task, and tell Temporal meanwhile that this worker lives."""
    while not task.done():
        activity.heartbeat(detail)
        try:
            await asyncio.wait([task], timeout=HEARTBEAT)
        except asyncio.CancelledError:
            if stoppable:
                task.cancel()
    return task.result()


def _again(why: str, seconds: float) -> ApplicationError:
    delay, benign = timedelta(seconds=seconds), ApplicationErrorCategory.BENIGN
    return ApplicationError(why, type="Waiting", next_retry_delay=delay, category=benign)
