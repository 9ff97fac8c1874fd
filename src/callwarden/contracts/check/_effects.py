"""Contract checks of what a tool does when calls hang, repeat, break off or overlap."""

from __future__ import annotations

import asyncio
import re
import time
from collections.abc import Callable
from typing import Any

from callwarden.claims._words import name_words
from callwarden.contracts.check._bench import Bench, Failed, Moot, Rig, Skipped, expect, outcome
from callwarden.contracts.check._inputs import leaves
from callwarden.contracts.check._samples import Arguments
from callwarden.harness._faults import Fault
from callwarden.harness._input import shown
from callwarden.harness._sandbox import Watch, awaited
from callwarden.tools._calls import Call
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write

_LONGEST_LAG = 30  # seconds for which `reconcile` is asked again, when `settle` allows as much
_RECEIPTS = frozenset({"id", "ref", "reference", "number", "numero", "uuid", "receipt", "confirmation"})
_INCIDENTAL = frozenset({"request", "trace", "time", "timestamp", "at", "date", "duration", "elapsed", "latency", "ms"})


async def timeouts(bench: Bench) -> None:
    hung: list[None] = []

    async def hang(attempt: Callable[[], Any]) -> None:
        hung.append(None)
        await asyncio.Event().wait()

    for seconds in (0.02, 0.5, 5):  # on a slow machine, the first may run out before the handler starts
        async with bench.stand_in(Fault(hang, None), timeout=seconds) as rig:
            result = await rig.call(bench.example())
        if hung and result.code in ("TIMEOUT", "OUTCOME_UNKNOWN", "NOT_APPLIED"):
            break
    if not hung:
        raise bench.unreached(result)
    write = bench.write
    if write and (write.settle is None or write.settle >= max(seconds, bench.tool.timeout)):
        expect(result.status == "unknown", f"a write that hung got {outcome(result)}, although nobody can know")
        expect(len(hung) == 1 or write.idempotent_for, f"a write that hung was sent {len(hung)} times")
    expect(write or result.code == "TIMEOUT", f"a read that hung got {outcome(result)}")


async def timeouts_for_real(bench: Bench) -> None:
    sample, write = bench.sample(), bench.write
    if write and write.reconcile and (found := await _found_unsent(bench, write, sample)):
        # Under a key, finding an earlier operation on the same record is right, so another record must be found too.
        other = bench.other_example()
        if not write.key or (other and await _found_unsent(bench, write, other, authorize=False)):
            raise Failed(f"reconcile gave {found} for a request that was never sent; it must give None")
    async with bench.live() as rig:
        bench.need(rig, await rig.call(sample))
    late = rig.watch.longest > bench.tool.timeout
    expect(not late, f"the handler outlasted its timeout of {bench.tool.timeout:g} s; an async one must not block")


async def _found_unsent(bench: Bench, write: Write, arguments: Arguments, *, authorize: bool = True) -> str | None:
    async with bench.live(Fault.fail(TimeoutError()), authorize=authorize, reconcile=write.reconcile) as rig:
        result = await rig.call(arguments)
    return shown(result._envelope["data"]) if result.status == "succeeded" else None


async def duplicate_submissions(bench: Bench) -> None:
    if not (write := bench.write):
        raise Skipped("a read has no effect to repeat")
    example = bench.example()
    async with bench.stand_in() as rig:
        turn = rig.calls(example)
        await rig.execute(turn)
        if not rig.watch.runs:
            await bench.accepted(rig, example)
        await rig.execute(turn)
        expect(rig.watch.runs == 1, "a turn that was executed again ran the write again")
        if write.dedupe:
            await rig.execute(rig.calls(example, example))
            expect(rig.watch.runs == 1, "an equal call ran the write again; its key must be the same each time")
        if write.key:
            await rig.call(example, run="another")
            expect(rig.watch.runs == 1, "an equal call in another run ran the write again; its key must not vary")


async def duplicate_submissions_for_real(bench: Bench) -> None:
    if bench.write and bench.write.idempotent_for:
        return await _sent_twice(bench, bench.write)
    if bench.write or bench.counter is None:
        raise Moot
    async with bench.live() as rig:
        before = await rig.effects()
        bench.need(rig, await rig.call(bench.sample()))
        expect(await rig.effects() == before, "it changed something, yet as a Read it is retried freely; declare Write")
    return None


async def _sent_twice(bench: Bench, write: Write) -> None:
    counts: list[int | None] = []

    async def lose(attempt: Callable[[], Any]) -> None:
        await awaited(attempt() if bench.tool._is_async else await asyncio.to_thread(attempt))
        counts.append(await rig.effects())
        raise ConnectionError

    again = Retry(attempts=2, wait=0)
    async with bench.live(Fault(lose, 1), idempotent_for=write.idempotent_for, retry=again) as rig:
        before, result = await rig.effects(), await rig.call(sample := bench.sample())
        after = await rig.effects()
    if not counts:
        bench.need(rig, result)
        raise Skipped("the first attempt failed, so none was repeated")
    fix = "idempotent_for needs a service that honours ctx.operation_id"
    expect(
        rig.watch.runs == 2, f"idempotent_for={write.idempotent_for:g} ran out before the reply could be asked again"
    )
    expect(after == counts[0], f"sent again under the same operation id, it acted again; {fix}")
    crash = rig.crash(result) if rig.watch.crashes else "it was refused"
    expect(result.status == "succeeded", f"sent again under the same operation id, {crash}; {fix}")
    if counts[0] == before:  # nothing counts this tool's effects, so its answers must tell
        _same_receipt(rig, [*(value for _, value in leaves(sample)), result.operation_id], fix)


def _same_receipt(rig: Rig, known: list[Any], fix: str) -> None:
    from pydantic_core import to_jsonable_python

    first, second = (
        {
            name: value
            for name, value in leaves(to_jsonable_python(answer, fallback=lambda _: None, bytes_mode="base64"))
            if not isinstance(value, bool | None) and _INCIDENTAL.isdisjoint(name_words(name))
        }
        for answer in rig.watch.values
    )
    for name in sorted(first.keys() & second.keys()):
        if first[name] != second[name] and re.search("[0-9]", str(first[name])):
            change = f"{name or 'the result'} went from {shown(first[name], 60)} to {shown(second[name], 60)}"
            raise Failed(f"sent again under the same operation id, {change}; {fix}")
    # An id that is built from what was sent, as RF-ORD-1042 is, would be the same after a second effect.
    parts = [text for value in known if len(text := str(value)) > 2]
    own = {name for name, value in first.items() if value not in known and not any(p in str(value) for p in parts)}
    receipts = [name for name in own if second.get(name) == first[name]]
    if not any(_RECEIPTS.intersection(name_words(name)) for name in receipts):
        raise Skipped("its answer holds no id that would show a second effect; count the effects")


async def partial_failures(bench: Bench) -> None:
    example, write = bench.example(), bench.write
    async with bench.stand_in(Fault.lose_reply(times=1)) as rig:
        result = await bench.accepted(rig, example)
        if write:
            expect(result.status != "failed", f"a write whose reply was lost got {outcome(result)}")
            await rig.call(example)
            once = rig.watch.runs == 1 or write.idempotent_for or (write.reconcile and not write.dedupe)
            expect(once, "a write whose reply was lost ran again")
    async with bench.stand_in() as rig:
        turn = [*rig.calls(example), Call(id="cut", name=bench.tool.name, arguments="{")]
        statuses = [result.status for result in await rig.execute(turn)]
        expect(statuses == ["succeeded", "failed"], f"a good call and a malformed one got {' and '.join(statuses)}")


async def partial_failures_for_real(bench: Bench) -> None:
    for declined in bench.samples.declined:
        async with bench.live() as rig:
            before, result = await rig.effects(), await rig.call(declined)
            given = f"with the declined {shown(declined)}"
            if result.status == "succeeded":
                raise Failed(f"{given}, it succeeded and gave {shown(result._envelope['data'])}; raise ToolError")
            expect(not rig.crash(result), f"{given}, {rig.crash(result)}; raise ToolError")
            expect(await rig.effects() == before, f"{given}, it changed something, yet {result.code} says it did not")
            if not rig.watch.runs:
                raise Skipped(f"{given}, the call got {outcome(result)} before the handler")
    if bench.write and bench.write.reconcile:
        await _reconciled(bench, bench.write)
    elif not bench.samples.declined:
        raise Moot


async def _reconciled(bench: Bench, write: Write) -> None:
    asking = Watch()
    reconcile = asking.over(bench.tool._replace(handler=write.reconcile))._invoke
    async with bench.live(Fault.lose_reply(), reconcile=reconcile) as rig:
        before, result = await rig.effects(), await rig.call(bench.sample())
        if result.status == "failed" and await rig.effects() != before:
            raise Failed(f"it changed something, yet {result.code} says it did not")
        if not rig.watch.values or result.status == "failed":
            bench.need(rig, result)
            raise Skipped("the handler did not return, so there was nothing to find")
        allowed = min(1 if write.settle is None else write.settle, _LONGEST_LAG)
        state: str = result.status
        give_up, pause = time.monotonic() + allowed, 0.05
        while state == "unknown" and (left := give_up - time.monotonic()) > 0:
            await asyncio.sleep(min(pause := pause * 2, left))
            operation = await rig.runtime.reconcile(str(result.operation_id), tenant=rig.caller.tenant, deps=rig.deps)
            state = operation.state
    raised = f"; it raised {asking.crashes[-1]}" if asking.crashes else ""
    expect(state == "succeeded", f"reconcile did not find what was just done, within {allowed:g} s{raised}")


async def multiple_calls(bench: Bench) -> None:
    first, tool = bench.example(), bench.tool
    second = bench.other_example() or first
    async with bench.stand_in() as rig:
        turn = rig.calls(first, second)
        results = await rig.execute(turn)
        if results[0].status != "succeeded":
            raise bench.unreached(results[0])
        expect([r.call_id for r in results] == [call.id for call in turn], "the results are not in the calls' order")
        for call, result in zip(turn, results, strict=True):
            if result.status == "succeeded" and not result._envelope.get("truncated"):
                own = {"for": tool._fingerprint(tool._validate(call.arguments))[:8]}
                expect(result._envelope["data"] == own, "a call got another call's result")
        unrelated = first and all(second.get(name, value) != value for name, value in first.items())
        if unrelated and results[1].code == "CONFLICT" and bench.write and callable(bench.write.key):
            colleague = Caller(tenant=rig.caller.tenant, user="another user", scopes=rig.caller.scopes)
            result = await rig.call(second, caller=colleague, run="another")
            expect(result.code != "CONFLICT", "its key is the same for calls and users that have nothing in common")


async def multiple_calls_for_real(bench: Bench) -> None:
    if bench.write:
        return await _two_writes(bench)
    samples = (bench.samples.arguments or [bench.sample()])[:4]
    async with bench.live() as rig:
        alone = [dict(leaves(bench.need(rig, await rig.call(sample)))) for sample in samples]
        together = await rig.execute(rig.calls(*samples * 3))
    for number, result in enumerate(together):
        expect(not rig.crash(result), f"with {len(together)} calls at once, {rig.crash(result)}")
        own = alone[number % len(alone)]
        for name, value in leaves(result._envelope.get("data")):
            # Only a value that belongs to another call counts, as a clock or a counter may change by itself.
            mixed = value != own.get(name, value) and any(other.get(name) == value for other in alone)
            if mixed and await _is_steady(bench, samples[number % len(alone)], name, own[name]):
                raise Failed(f"with calls at once, one got another's {name or 'result'}; the handler shares state")
    return None


async def _is_steady(bench: Bench, sample: Arguments, name: str, value: Any) -> bool:
    async with bench.live() as rig:
        return all([dict(leaves(bench.need(rig, await rig.call(sample)))).get(name) == value for _ in range(8)])


async def _two_writes(bench: Bench) -> None:
    if len(bench.samples.arguments) < 2:
        raise Skipped("two real writes in one turn need two samples")
    async with bench.live() as rig:
        before, samples = await rig.effects(), [bench.sample(), bench.sample()]
        for sample, result in zip(samples, await rig.execute(rig.calls(*samples)), strict=True):
            if crash := rig.crash(result):
                async with bench.live() as apart:
                    bench.need(apart, await apart.call(sample))
                raise Failed(f"with two calls in one turn, {crash}")
            bench.need(rig, result)
        after = await rig.effects()
    if before is not None and after == before + 1 and rig.watch.values[0] == rig.watch.values[-1]:
        raise Failed("two different calls got one answer and had one effect; the service takes them for the same")
