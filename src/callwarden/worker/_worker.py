"""`Worker`, which finishes in the background what calls have left open, in one pass or until it is stopped.

Each kind of work, such as resuming runs or delivering notices, is a `Duty`. A `Sweep` finds and handles its due items.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from functools import partial
from typing import Any

from callwarden.agent._agent import Agent
from callwarden.ledger._errors import LedgerError
from callwarden.runtime._runtime import Runtime
from callwarden.runtime._sync import run_sync
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, check_count, check_seconds
from callwarden.tools._errors import DefinitionError
from callwarden.worker import _metrics
from callwarden.worker._application import Callbacks, can_be_called_with, check_deps
from callwarden.worker._delivery import DeliverNotices
from callwarden.worker._notices import Notice, NoticeReader
from callwarden.worker._operations import SettleOperations, StoreLapses
from callwarden.worker._runs import ResumeRuns
from callwarden.worker._sigterm import stopping_on_sigterm
from callwarden.worker._sweep import Duty, Sweep
from callwarden.worker._webhook import WebhookSender


class Worker:
    """Resumes runs, settles unknown and accepted operations, and delivers notices. Any number may run at once.

    Args:
        target: An agent, whose runs it resumes, or a runtime, for operations and notices alone. It needs a ledger.
        deps: What handlers find in `ctx.deps`. A function is called for each run or operation, with the `Caller` if it
            takes one. It may be async, and it may `yield` its value and clean up afterwards.
        refresh: A function from the stored `Caller` to that user's present one. None refuses: the run is cancelled,
            and no write is sent again. Without it, the worker acts with the scopes that were stored.
        on_notice: A function of one `Notice`. If it raises, the notice is delivered again later.
        webhook: A URL to post notices to instead, signed with the secret in `CALLWARDEN_WEBHOOK_SECRET`.
        notice_timeout: Seconds for one delivery.
        retry: How often a run that fails is tried, and the waits between. By default, 12 times in about half an hour.
        max_age: Seconds after which a run that nobody has resumed is left alone, and an unknown write is no longer
            sent again. A day by default.
        concurrency: The most runs that it works on at once, and likewise operations and notices.
        interval: Seconds between two looks at an idle ledger, in `run`.
        grace: Seconds that work under way gets to finish after `stop`.

    Raises:
        DefinitionError: An argument cannot be used.
    """

    def __init__(
        self,
        target: Agent[Any] | Runtime,
        *,
        deps: Any = None,
        refresh: Callable[[Caller], Any] | None = None,
        on_notice: Callable[[Notice], object] | None = None,
        webhook: str | None = None,
        notice_timeout: float = 15,
        retry: Retry = Retry(attempts=12, wait=1, max_wait=900),  # noqa: B008 (it is frozen)
        max_age: float = 86_400,
        concurrency: int = 16,
        interval: float = 0.25,
        grace: float = 25,
    ) -> None:
        runtime = target.runtime if isinstance(target, Agent) else target
        _check_options(runtime, retry, refresh=refresh, on_notice=on_notice)
        check_deps(deps, DefinitionError)
        for name, seconds in (("notice_timeout", notice_timeout), ("max_age", max_age), ("interval", interval)):
            check_seconds(f"Worker: {name}", seconds)
        check_seconds("Worker: grace", grace, zero=True)
        check_count("Worker: concurrency", concurrency)
        if on_notice is not None and webhook is not None:
            raise DefinitionError("Worker: each notice goes to one receiver; give on_notice or webhook, not both.")

        self._runtime = runtime
        self._concurrency = concurrency
        self._interval = interval
        self._grace = grace
        self._is_stopped = False
        self._stop_callbacks: list[Callable[[], object]] = []

        callbacks = Callbacks(deps=deps, refresh=refresh)
        work: list[Duty[Any]] = [SettleOperations(runtime=runtime, callbacks=callbacks, max_age=max_age)]
        if isinstance(target, Agent):
            work.append(ResumeRuns(agent=target, callbacks=callbacks, retry=retry, max_age=max_age))
        # In one pass, each stage can make work for the next.
        self._stages: list[list[Duty[Any]]] = [[StoreLapses(runtime=runtime)], work]
        receiver = on_notice if webhook is None else WebhookSender(webhook).send
        if receiver is not None:
            # A notice may be about another worker's run. Any agent can read one, and asks no model to do so.
            reader = target if isinstance(target, Agent) else Agent(runtime, model="none")
            notices = NoticeReader(agent=reader, callbacks=callbacks, is_for_webhook=webhook is not None)
            delivery = DeliverNotices(runtime=runtime, read=notices.read, receiver=receiver, timeout=notice_timeout)
            self._stages.append([delivery])

    @property
    def runtime(self) -> Runtime:
        """The runtime whose ledger it works on."""
        return self._runtime

    async def run_once(self) -> None:
        """Do all that is due now, and return. It suits cron and other schedulers.

        A run or a delivery that fails is logged and left for a later pass.

        Raises:
            LedgerError: The ledger cannot be read.
        """
        async with self._until_stopped() as stopping:
            for duties in self._stages:
                await self._run_together((sweep.once() for sweep in self._sweeps(duties, stopping)), stopping)
            await _metrics.count_backlog(self._runtime._required_ledger)

    async def run(self) -> None:
        """Work until `stop` is called or the task is cancelled. An outage of the ledger is logged and waited out.

        If the process has no handler for SIGTERM, that signal calls `stop`, and ends the process once this is done.
        """
        async with self._until_stopped() as stopping:
            sweeps = self._sweeps([duty for duties in self._stages for duty in duties], stopping)
            loops = [*(sweep.forever(self._interval) for sweep in sweeps), self._count_backlog(stopping)]
            await self._run_together(loops, stopping)

    def stop(self) -> None:
        """Take no new work, and make `run` return once the work under way has finished, or after `grace` seconds.

        It returns at once, and may be called from any thread or a signal handler. A stopped worker stays stopped.
        """
        self._is_stopped = True
        for callback in list(self._stop_callbacks):
            callback()

    def run_once_sync(self) -> None:
        """`run_once`, for code that is not async."""
        with stopping_on_sigterm(self.stop):
            run_sync(self.run_once())

    def run_sync(self) -> None:
        """`run`, for code that is not async."""
        with stopping_on_sigterm(self.stop):
            run_sync(self.run())

    def _sweeps(self, duties: list[Duty[Any]], stopping: asyncio.Future[None]) -> list[Sweep[Any]]:
        return [Sweep(self._runtime, duty, concurrency=self._concurrency, stopping=stopping) for duty in duties]

    async def _count_backlog(self, stopping: asyncio.Future[None]) -> None:
        while not stopping.done():
            with contextlib.suppress(LedgerError):  # The sweeps log an outage.
                await _metrics.count_backlog(self._runtime._required_ledger)
            await asyncio.wait([stopping], timeout=_metrics.INTERVAL)

    @contextlib.asynccontextmanager
    async def _until_stopped(self) -> AsyncIterator[asyncio.Future[None]]:
        """Gives a future that is done once `stop` has been called."""
        loop = asyncio.get_running_loop()
        stopping: asyncio.Future[None] = loop.create_future()

        def finish() -> None:
            if not stopping.done():
                stopping.set_result(None)

        callback = partial(loop.call_soon_threadsafe, finish)
        self._stop_callbacks.append(callback)
        try:
            if self._is_stopped:
                finish()
            with stopping_on_sigterm(self.stop):
                yield stopping
        finally:
            self._stop_callbacks.remove(callback)

    async def _run_together(self, loops: Iterable[Coroutine[Any, Any, None]], stopping: asyncio.Future[None]) -> None:
        """Run them to their end, but for no more than `grace` seconds after a stop."""
        tasks = [asyncio.create_task(each) for each in loops]
        all_done = asyncio.gather(*tasks, return_exceptions=True)  # One that fails must not cut the others short.
        try:
            events: list[asyncio.Future[Any]] = [all_done, stopping]
            await asyncio.wait(events, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([all_done], timeout=self._grace)
            for task in tasks:
                if task.done():
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            # They are letting go of their runs and notices, so that another worker can take those at once.
            await asyncio.wait(tasks)


def _check_options(runtime: object, retry: object, **callbacks: object) -> None:
    if not isinstance(runtime, Runtime):
        raise DefinitionError(f"Worker: the target is a {type(runtime).__name__}; give an Agent or a Runtime.")
    if runtime._ledger is None:
        raise DefinitionError('Worker: its work is in the ledger; give the Runtime one, as in ledger="callwarden.db".')
    if not isinstance(retry, Retry):
        raise DefinitionError(f"Worker: retry is {retry!r}; give a Retry, such as Retry(attempts=5, wait=1).")
    for name, callback in callbacks.items():
        if callback is not None and not can_be_called_with(callback, arguments=1):
            raise DefinitionError(f"Worker: {name} must be a function of one argument.")
