"""One turn, top to bottom: recall, resolve, check the version, validate, order, authorize, run, report."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from callwarden.ledger._marks import digest, run_mark
from callwarden.ledger._states import UNSTARTED
from callwarden.ledger._threads import outlast
from callwarden.runtime import _answers
from callwarden.runtime._events import HOOK_WAIT, Event, call_span, sanitized
from callwarden.runtime._inquiry import revive
from callwarden.runtime._order import Place, Plan, plan
from callwarden.runtime._read import read
from callwarden.runtime._services import FORBIDDEN, INTERNAL, Services
from callwarden.runtime._turn import MAX_CALLS, Step, Turn
from callwarden.runtime._write import Writer, end_holds, may_see
from callwarden.tools._calls import Result
from callwarden.tools._effects import Write
from callwarden.tools._errors import ToolError, refusal

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from callwarden.ledger.sql._database import Transaction

OVERLAP = 32  # calls of one turn that run at once, so that one reply cannot flood a dependency

_TOO_MANY = refusal("LIMIT_EXCEEDED", f"Not run: a reply may hold at most {MAX_CALLS} calls.")
_NOT_ALLOWED = refusal("TOOL_NOT_ALLOWED", "This tool may not be called now.")
_NO_SUCH_TOOL = refusal("UNKNOWN_TOOL", "No tool has this name. Use one of the tools that you were given.")


class Pipeline:
    def __init__(self, services: Services, turn: Turn) -> None:
        self._services, self._turn = services, turn
        self._steps = [Step(turn, n, call, services.registry.get(call.name)) for n, call in enumerate(turn.calls)]
        self._hooks: list[asyncio.Task[None]] = []

    async def run(self) -> list[Result]:
        try:
            await self._run()
        except asyncio.CancelledError:
            for step in self._steps:
                if step.result is None:
                    self._finish(step, self._interrupted(step), time.perf_counter(), None)
            raise
        finally:
            self._turn.results = [step.result for step in self._steps if step.result is not None]
        if self._hooks:
            await asyncio.wait(self._hooks, timeout=HOOK_WAIT)
        return self._turn.results

    async def _run(self) -> None:
        steps = self._steps
        if len(steps) > MAX_CALLS:
            for step in steps:
                self._finish(step, step.fail(_TOO_MANY), time.perf_counter(), None)
            return
        await self._recall([step for step in steps if step.is_write or step.tool is None])
        if self._turn.recall_only:
            for step in steps:
                step.result = await self._from_ledger(step)
            return
        for step in steps:
            step.refusal = self._check(step)
        if len(steps) > 1 and any(step.is_write or (step.tool and step.tool._after) for step in steps):
            plans = plan([await self._place(step) for step in steps])
        else:
            plans = [Plan(step.position, [], []) for step in steps]
        await self._schedule(plans)
        if not self._turn.prepare_only:
            await end_holds(self._services, steps)

    async def _recall(self, steps: Sequence[Step]) -> None:
        """Find the operations of a turn that was executed before. If the ledger cannot say, nothing may be said."""
        ledger, turn = self._services.ledger, self._turn
        if not steps or ledger is None or turn.run_id is None:
            return
        run = run_mark(turn.caller.tenant, turn.caller.user, turn.run_id)
        for step in steps:
            step.name = digest("recall", run, turn.key, step.position, step.call.name, _normal(step.call.arguments))
        if turn.fresh:
            return

        def work(tx: Transaction) -> None:
            for step in steps:
                step.record = tx.operations.recall(step.name, turn.reply)

        await outlast(lookup := ledger.submit(work, write=False))  # even a cancelled call must not deny its past
        lookup.result()

    def _check(self, step: Step) -> ToolError | None:
        """Why the call may not run; else its arguments are set. A recalled operation keeps those it was made with."""
        turn, tool = self._turn, step.tool
        if step.position in turn.refused:
            return turn.refused[step.position]
        if tool is None:
            return _NO_SUCH_TOOL
        if turn.allowed is not None and tool.name not in turn.allowed:
            return _NOT_ALLOWED
        if step.record is not None:
            step.args = revive(tool, step.record)
        started = step.record is not None and step.record.state not in UNSTARTED
        if not started and turn.versions is not None and turn.versions.get(tool.name, tool.version) != tool.version:
            return _answers.OUTDATED
        try:
            if step.args is None and not started:
                step.args = tool._validate(step.call.arguments)
        except ToolError as error:
            return error
        except Exception as error:
            self._services.reporter.crashed(f"A validator of {tool.name}", error)
            return INTERNAL
        return None

    async def _locate(self, step: Step) -> None:
        """Work out the call's resource, once."""
        tool = step.tool
        if step.resource is not None or tool is None or tool._resource is None:
            return
        if step.record is not None:
            step.resource = step.record.resource
        elif step.args is not None and step.refusal is None and tool._scopes <= self._turn.caller.scopes:
            try:
                step.resource = await self._services.name("resource", tool, step.context(), step.args)
            except ToolError as error:
                step.refusal = error

    async def _place(self, step: Step) -> Place:
        await self._locate(step)
        if (tool := step.tool) is None:
            return Place("", step.is_write, None, ())
        lost = step.refusal is not None or not tool._scopes <= self._turn.caller.scopes
        if step.resource is None and tool._resource is not None and lost:
            guess = _guess_resource(step)
            return Place(tool.name, step.is_write, guess, tool._after, resource_unclear=guess is None)
        return Place(tool.name, step.is_write, step.resource, tool._after)

    async def _schedule(self, plans: Sequence[Plan]) -> None:
        if len(plans) == 1:
            await self._answer(self._steps[0], ())
            return
        tasks: dict[int, asyncio.Task[None]] = {}
        overlap = asyncio.Semaphore(OVERLAP) if len(plans) > OVERLAP else contextlib.nullcontext()

        async def in_its_turn(planned: Plan) -> None:
            if planned.waits:
                await asyncio.wait([tasks[index] for index in planned.waits])
            async with overlap:
                await self._answer(self._steps[planned.position], [self._steps[index] for index in planned.needs])

        async with asyncio.TaskGroup() as group:
            for planned in plans:
                tasks[planned.position] = group.create_task(in_its_turn(planned))

    async def _answer(self, step: Step, needs: Sequence[Step]) -> None:
        began = time.perf_counter()
        with call_span(step.tool, step.call.id) as current:
            try:
                result = await self._guarded(step, self._decide(step, needs))
            except asyncio.CancelledError:
                self._finish(step, self._interrupted(step), began, current)
                raise
            self._finish(step, result, began, current)

    async def _guarded(self, step: Step, deciding: Coroutine[Any, Any, Result]) -> Result:
        """Whatever goes wrong here, the other calls keep their answers, and a started write is not called failed."""
        try:
            return await deciding
        except Exception as error:
            if not isinstance(error, ToolError):
                self._services.reporter.crashed(f"Handling a call of {step.tool and step.tool.name}", error)
            if step.record is not None and step.record.attempts:
                return _answers.of_own(step, step.record, visible=bool(step.attempts))
            return step.fail(error if isinstance(error, ToolError) else INTERNAL)

    async def _decide(self, step: Step, needs: Sequence[Step]) -> Result:
        tool, record = step.tool, step.record
        writable = tool is not None and isinstance(tool.effect, Write)
        if record is not None and record.state not in UNSTARTED:
            return await Writer(self._services, step).run() if writable else await self._from_ledger(step)
        if writable and len(self._steps) == 1:
            await self._locate(step)
        if tool is None or step.args is None or (step.refusal is not None and record is not None):
            return step.fail(step.refusal or INTERNAL)
        if step.refusal is not None:  # from its resource callback, which may say whether a record exists
            return step.fail(
                step.refusal if await self._services.permits(tool, step.context(), step.args) else FORBIDDEN
            )
        if not writable:
            return step.fail(_answers.OUTDATED) if record else await read(self._services, step)
        statuses = {earlier.result.status if earlier.result else "failed" for earlier in needs} - {"succeeded"}
        if not statuses:
            return await Writer(self._services, step).run()
        if not await self._services.permits(tool, step.context(), step.args):
            return step.fail(FORBIDDEN)
        if statuses == {"awaiting_approval"}:
            return step.fail(_answers.BEHIND_PENDING, "awaiting_approval")
        return step.fail(_answers.BEHIND_FAILED)

    async def _from_ledger(self, step: Step) -> Result:
        if step.record is None:
            return step.fail(_answers.CANCELLED)
        return _answers.of_own(step, step.record, visible=await may_see(self._services, step, step.record))

    def _interrupted(self, step: Step) -> Result:
        if step.record is None:
            return step.fail(_answers.CANCELLED)
        return _answers.of_own(step, step.record, visible=bool(step.attempts) or step.record.state == "failed")

    def _finish(self, step: Step, result: Result, began: float, current: Span | None) -> None:
        step.result, reporter = result, self._services.reporter
        rehearsal = self._turn.prepare_only and result.status != "awaiting_approval"
        if self._turn.recall_only or rehearsal or not reporter.heard(current):
            return
        event = Event(
            tool=result.tool,
            version=step.tool.version if step.tool else None,
            call_id=result.call_id,
            run_id=self._turn.run_id,
            operation_id=result.operation_id,
            arguments=sanitized(step.tool, step.args),
            duration=time.perf_counter() - began,
            status=result.status,
            code=result.code,
            attempts=step.attempts,
        )
        if hook := reporter.emit(event, current):
            self._hooks.append(hook)


def _parsed(arguments: object) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(arguments or "{}") if isinstance(arguments, str) else dict(arguments)  # type: ignore[call-overload]
    return arguments


def _normal(arguments: object) -> str:
    """The same text for a call whether it comes back as JSON text or as a mapping."""
    try:
        return json.dumps(_parsed(arguments), sort_keys=True, default=str)
    except (TypeError, ValueError, RecursionError):
        return ""


def _guess_resource(step: Step) -> str | None:
    """The resource that a refused call meant, where a template can read it from the unchecked arguments."""
    tool = step.tool
    if tool is None or tool._resource is None or callable(tool._options.get("resource")):
        return None
    with contextlib.suppress(Exception):
        guess: str = tool._resource(step.context(), _parsed(step.call.arguments))  # type: ignore[arg-type]
        return None if "null" in guess else guess
    return None
