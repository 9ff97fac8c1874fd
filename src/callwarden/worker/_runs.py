"""A worker's duty to resume the runs that are due, through the same loop as `agent.resume`.

What follows from an attempt is stored in the transaction that lets the run go: the notice of its end, or the time of
the next attempt. So a worker that dies at any point loses neither.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from callwarden.agent._agent import Agent
from callwarden.agent._cancelling import record_cancellation
from callwarden.agent._drivers import wait_for_decision
from callwarden.agent._engine import drive_journal
from callwarden.agent._run import ModelError
from callwarden.agent._telemetry import run_span
from callwarden.ledger._runs import FINISHED, RunHead
from callwarden.runtime._events import logger
from callwarden.runtime._journal import Journal, RunCancelled, RunDriver, RunExit, RunIsHeld
from callwarden.tools._effects import Retry
from callwarden.worker._application import Callbacks

if TYPE_CHECKING:
    from callwarden.ledger.sql._database import Transaction
    from callwarden.ledger.sql._run_store import StoredRun


class _NoLongerDue(Exception):
    """Another worker, or the application, has had the run since it was found."""


@dataclass(kw_only=True)
class _WorkerDriver(RunDriver):
    """Drives a run for one attempt of a worker, and decides whether another attempt is to follow."""

    tenant: str
    due_by: float
    retry: Retry
    jitter: float
    attempt_number: int = 0
    """Counts the attempts since the run last paused, or was resumed by the application."""
    waits_for_holder: bool = False

    def on_take(self, tx: Transaction, run: StoredRun) -> None:
        number = tx.schedule.begin_attempt(run.seq, due_by=self.due_by)
        if number is None:
            raise _NoLongerDue
        self.attempt_number = number

    def on_let_go(self, tx: Transaction, run: StoredRun, run_exit: RunExit) -> None:
        if run_exit.status in FINISHED:
            tx.notices.add_for_run("run.finished", self.tenant, run.seq)
        elif run_exit.status == "awaiting_approval":
            wait_for_decision(tx, run.seq, self.tenant, run_exit.entries)
        elif run_exit.was_stopped:  # The worker is shutting down, which is no fault of the run.
            tx.schedule.resume_in(run.seq, 0, failures=self.attempt_number - 1)
        elif self.attempt_number < self.retry.attempts and run_exit.entries:
            tx.schedule.resume_in(
                run.seq, self.retry._delay(self.attempt_number, self.jitter), failures=self.attempt_number
            )
        else:
            tx.schedule.hand_over(run.seq, "nobody")
            tx.notices.add_for_run("run.given_up", self.tenant, run.seq)


@dataclass(kw_only=True)
class ResumeRuns:
    """Resumes the agent's runs that have become due in the last `max_age` seconds."""

    agent: Agent[Any]
    callbacks: Callbacks
    retry: Retry
    max_age: float
    head_start: float = 0.0

    def find(self, tx: Transaction, due_by: float, most: int) -> Sequence[RunHead]:
        return tx.schedule.due_runs(self.agent.name, since=due_by - self.max_age, by=due_by, now=due_by, most=most)

    async def handle(self, item: RunHead, due_by: float) -> None:
        runtime = self.agent.runtime
        driver = _WorkerDriver(tenant=item.tenant, due_by=due_by, retry=self.retry, jitter=runtime._services.jitter())
        with contextlib.suppress(_NoLongerDue, RunIsHeld):
            async with runtime._journal(item.caller, item.run_id, create=False, driver=driver) as journal:
                # A run is past its last attempt here only if the worker that made that attempt died. It has no
                # entries if its process died before the prompt was stored. `on_let_go` gives up on both kinds.
                if driver.attempt_number <= self.retry.attempts and journal.entries:
                    await self._resume_and_log(journal)

    async def _resume_and_log(self, journal: Journal) -> None:
        try:
            await self._resume(journal)
        except ModelError as error:
            logger.error("The worker could not finish a run: %r", error)
        except RunCancelled:
            pass  # The next attempt ends its journal.
        except Exception as error:
            self.agent.runtime._services.reporter.crashed("Resuming a run", error)

    async def _resume(self, journal: Journal) -> None:
        head = journal.head  # The head that `find` gave may be out of date. This one was read under the lease.
        caller = await self.callbacks.current_caller(head.caller)
        if caller is None:
            await self.agent.runtime._required_ledger.write(
                lambda tx: record_cancellation(tx, head.caller, head.run_id)
            )
            journal.is_cancelled = True
        # The application may be unable to make `deps` for a user whom it refuses, and no tool will run.
        making_deps = contextlib.nullcontext() if caller is None else self.callbacks.deps_for(caller)
        async with making_deps as deps:
            steps = self.agent._stored_steps(head.run_id, caller or head.caller, deps)
            with run_span(self.agent.model, head.run_id) as observe:
                await drive_journal(steps, journal, None, observe)
