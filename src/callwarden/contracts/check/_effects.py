"""Contract tests of what a tool does when calls hang, are repeated, lose their reply or overlap.

Each category has a test with a stand-in for the handler, and one named `..._for_real` that runs the real handler.
A test passes by returning, and otherwise raises `CheckFailed` or `CheckSkipped`. It raises `NothingToAdd` if the real
handler would show no more than the stand-in did.
"""

from __future__ import annotations

import asyncio
import re
import time
from typing import Any

from callwarden._internals import ToolView, envelope
from callwarden.claims._words import name_words
from callwarden.contracts.check._experiment import Experiment, describe_result, scalars
from callwarden.contracts.check._samples import Arguments
from callwarden.contracts.check._tool_under_test import ToolUnderTest
from callwarden.contracts.check._verdicts import CheckFailed, CheckSkipped, NothingToAdd, expect
from callwarden.harness._errors import quoted
from callwarden.harness._faults import Fault, RunHandler
from callwarden.harness._sandbox import Spy, maybe_await
from callwarden.tools._calls import Call, Result
from callwarden.tools._context import Caller
from callwarden.tools._effects import Retry, Write

_HANG_TIMEOUTS = (0.02, 0.5, 5)  # Seconds. On a slow machine, the first may run out before the handler has started.
_MAX_RECONCILE_SECONDS = 30  # A service may lag for as long as `settle`, but a test does not wait longer than this.
_IDEMPOTENCY_FIX = "idempotent_for needs a service that honours ctx.operation_id"

# Words in the name of a result's field. The first kind marks the id of what a write made, as in `refund_id`. The
# second marks a value that differs in every reply, even in the replay of one write, as in `request_id`.
_ID_WORDS = frozenset({"id", "ref", "reference", "number", "numero", "uuid", "receipt", "confirmation"})
_PER_REPLY_WORDS = frozenset(
    {"request", "trace", "time", "timestamp", "at", "date", "duration", "elapsed", "latency", "ms"}
)


async def timeouts(subject: ToolUnderTest) -> None:
    """A read that hangs gets `TIMEOUT`. A write that hangs is unknown, and is not sent again on a guess."""
    hangs = 0

    async def hang(run_handler: RunHandler) -> None:
        nonlocal hangs
        hangs += 1
        await asyncio.Event().wait()

    for timeout in _HANG_TIMEOUTS:
        async with subject.with_stand_in(Fault(hang, None), timeout=timeout) as experiment:
            result = await experiment.call(subject.example())
        if hangs and result.code in ("TIMEOUT", "OUTCOME_UNKNOWN", "NOT_APPLIED"):
            break
    if not hangs:
        raise subject.skip_unreached(result)

    write = subject.write
    if write is None:
        expect(result.code == "TIMEOUT", f"a read that hung got {describe_result(result)}")
        return
    # When `settle` fits in the timeout, the call waits it out, learns that nothing happened, and may rightly try again.
    can_learn_outcome = write.settle is not None and write.settle < max(timeout, subject.tool.timeout)
    if not can_learn_outcome:
        expect(result.status == "unknown", f"a write that hung got {describe_result(result)}, although nobody can know")
        expect(hangs == 1 or write.idempotent_for, f"a write that hung was sent {hangs} times")


async def timeouts_for_real(subject: ToolUnderTest) -> None:
    """`reconcile` does not find a request that was never sent, and the handler keeps to its timeout."""
    sample = subject.next_sample()
    if subject.write and subject.write.reconcile:
        await _expect_unsent_is_not_found(subject, subject.write, sample)
    async with subject.with_real_handler() as experiment:
        await subject.call_successfully(experiment, sample)
    # A handler can succeed after its timeout only if it blocked the event loop, so that the timer could not fire.
    timeout = subject.tool.timeout
    if experiment.spy.longest_seconds > timeout:
        raise CheckFailed(f"the handler outlasted its timeout of {timeout:g} s; an async one must not block")


async def _expect_unsent_is_not_found(subject: ToolUnderTest, write: Write, sample: Arguments) -> None:
    async def time_out_unsent(arguments: Arguments, *, authorize: bool) -> Result:
        """The handler never runs, so the call can succeed only if `reconcile` says that it did."""
        fault = Fault.fail(TimeoutError())
        async with subject.with_real_handler(fault, authorize=authorize, reconcile=write.reconcile) as experiment:
            return await experiment.call(arguments)

    result = await time_out_unsent(sample, authorize=True)
    if result.status != "succeeded":
        return
    if write.key:
        # `reconcile` may look by the key, and rightly find an earlier write on the sample's record. It is at fault
        # only if it also finds one on a record that was made up.
        other = subject.other_example()
        if not other or (await time_out_unsent(other, authorize=False)).status != "succeeded":
            return
    found = quoted(envelope(result)["data"])
    raise CheckFailed(f"reconcile gave {found} for a request that was never sent; it must give None")


async def duplicate_submissions(subject: ToolUnderTest) -> None:
    """A write runs once when its turn is executed again, and when an equal call follows, as far as it declares."""
    write = subject.write
    if write is None:
        raise CheckSkipped("a read has no effect to repeat")
    example = subject.example()
    async with subject.with_stand_in() as experiment:
        spy = experiment.spy
        turn = experiment.make_calls(example)
        await experiment.execute(turn)
        if not spy.runs:
            await subject.call_stand_in(experiment, example)
        await experiment.execute(turn)
        expect(spy.runs == 1, "a turn that was executed again ran the write again")
        if write.dedupe:
            await experiment.execute(experiment.make_calls(example, example))
            expect(spy.runs == 1, "an equal call ran the write again; its key must be the same each time")
        if write.key:
            await experiment.call(example, run_id="another")
            expect(spy.runs == 1, "an equal call in another run ran the write again; its key must not vary")


async def duplicate_submissions_for_real(subject: ToolUnderTest) -> None:
    """What the runtime may repeat is safe to repeat: a write with `idempotent_for`, and any read."""
    if subject.write and subject.write.idempotent_for:
        await _expect_resend_has_no_effect(subject, subject.write)
        return
    if subject.write or subject.effect_counter is None:
        raise NothingToAdd
    async with subject.with_real_handler() as experiment:
        effects_before = await experiment.count_effects()
        await subject.call_successfully(experiment, subject.next_sample())
        if await experiment.count_effects() != effects_before:
            raise CheckFailed("it changed something, yet as a Read it is retried freely; declare Write")


async def _expect_resend_has_no_effect(subject: ToolUnderTest, write: Write) -> None:
    """Lose the reply to the first attempt, so that the runtime sends the write again under the same operation id."""
    first_attempt_returned = False
    effects_after_first = None

    async def lose_reply(run_handler: RunHandler) -> None:
        nonlocal first_attempt_returned, effects_after_first
        value = run_handler() if subject.view.is_async else await asyncio.to_thread(run_handler)
        await maybe_await(value)
        effects_after_first = await experiment.count_effects()
        first_attempt_returned = True
        raise ConnectionError

    async with subject.with_real_handler(
        Fault(lose_reply, 1), idempotent_for=write.idempotent_for, retry=Retry(attempts=2, wait=0)
    ) as experiment:
        effects_before = await experiment.count_effects()
        sample = subject.next_sample()
        result = await experiment.call(sample)
        effects_after_second = await experiment.count_effects()

    if not first_attempt_returned:
        subject.require_success(experiment, result)
        raise CheckSkipped("the first attempt failed, so none was repeated")
    if experiment.spy.runs != 2:
        raise CheckFailed(f"idempotent_for={write.idempotent_for:g} ran out before the reply could be asked again")
    if effects_after_second != effects_after_first:
        raise _resend_failure("it acted again")
    if result.status != "succeeded":
        raise _resend_failure(experiment.describe_crash(result) if experiment.spy.crashes else "it was refused")
    if effects_after_first == effects_before:  # Nothing counts this tool's effects, so its answers have to tell.
        sent = [value for _, value in scalars(sample)]
        _expect_same_id(*experiment.spy.returned, sent=[*sent, result.operation_id])


def _expect_same_id(first_answer: Any, second_answer: Any, *, sent: list[Any]) -> None:
    """Both answers carry the same id, made by the service. Two ids would mean that it acted twice."""
    first = _stable_fields(first_answer)
    second = _stable_fields(second_answer)
    for name in sorted(first.keys() & second.keys()):
        # Only a value with a digit may be an id. Words may rightly change, as from "created" to "exists".
        if first[name] != second[name] and re.search("[0-9]", str(first[name])):
            change = f"went from {quoted(first[name], 60)} to {quoted(second[name], 60)}"
            raise _resend_failure(f"{name or 'the result'} {change}")

    for name, value in first.items():
        is_id = not _ID_WORDS.isdisjoint(name_words(name))
        if is_id and second.get(name) == value and not _is_built_from(value, sent):
            return
    raise CheckSkipped("its answer holds no id that would show a second effect; count the effects")


def _stable_fields(answer: Any) -> dict[str, Any]:
    """The scalars of a handler's answer, by their dotted paths, without those that may differ in a faithful replay."""
    from pydantic_core import to_jsonable_python

    as_json = to_jsonable_python(answer, fallback=lambda _: None, bytes_mode="base64")
    return {
        name: value
        for name, value in scalars(as_json)
        if not isinstance(value, bool | None) and _PER_REPLY_WORDS.isdisjoint(name_words(name))
    }


def _is_built_from(value: Any, sent: list[Any]) -> bool:
    """An id such as RF-ORD-1042 would be the same after a second effect, so it proves nothing."""
    long_enough = [str(one) for one in sent if len(str(one)) > 2]  # A shorter text may be in any id by chance.
    return value in sent or any(text in str(value) for text in long_enough)


def _resend_failure(problem: str | None) -> CheckFailed:
    return CheckFailed(f"sent again under the same operation id, {problem}; {_IDEMPOTENCY_FIX}")


async def partial_failures(subject: ToolUnderTest) -> None:
    """A write whose reply is lost is neither called failed nor repeated. A malformed call spoils no other call."""
    example = subject.example()
    write = subject.write
    async with subject.with_stand_in(Fault.lose_reply(times=1)) as experiment:
        result = await subject.call_stand_in(experiment, example)
        if write:
            expect(result.status != "failed", f"a write whose reply was lost got {describe_result(result)}")
            await experiment.call(example)
            # With `dedupe=False`, an equal call is a new write once `reconcile` has settled the first.
            may_run_again = write.idempotent_for or (write.reconcile and not write.dedupe)
            expect(experiment.spy.runs == 1 or may_run_again, "a write whose reply was lost ran again")

    async with subject.with_stand_in() as experiment:
        malformed = Call(id="cut", name=subject.tool.name, arguments="{")
        results = await experiment.execute([*experiment.make_calls(example), malformed])
        statuses = [result.status for result in results]
        expect(statuses == ["succeeded", "failed"], f"a good call and a malformed one got {' and '.join(statuses)}")


async def partial_failures_for_real(subject: ToolUnderTest) -> None:
    """A declined request is a `ToolError` and changes nothing. `reconcile` finds a write whose reply was lost."""
    for declined in subject.samples.declined:
        await _expect_clean_refusal(subject, declined)
    if subject.write and subject.write.reconcile:
        await _expect_lost_write_is_found(subject, subject.write)
    elif not subject.samples.declined:
        raise NothingToAdd


async def _expect_clean_refusal(subject: ToolUnderTest, declined: Arguments) -> None:
    given = f"with the declined {quoted(declined)}"
    async with subject.with_real_handler() as experiment:
        effects_before = await experiment.count_effects()
        result = await experiment.call(declined)
        if result.status == "succeeded":
            raise CheckFailed(f"{given}, it succeeded and gave {quoted(envelope(result)['data'])}; raise ToolError")
        crash = experiment.describe_crash(result)
        expect(not crash, f"{given}, {crash}; raise ToolError")
        if await experiment.count_effects() != effects_before:
            raise CheckFailed(f"{given}, it changed something, yet {result.code} says it did not")
        if not experiment.spy.runs:
            raise CheckSkipped(f"{given}, the call got {describe_result(result)} before the handler")


async def _expect_lost_write_is_found(subject: ToolUnderTest, write: Write) -> None:
    # The runtime hides the exceptions of `reconcile`. A spy wraps only handlers, so `reconcile` poses as one.
    reconcile_spy = Spy()
    reconcile_as_tool = reconcile_spy.wrap(subject.view.copy_with(handler=write.reconcile))
    spied_reconcile = ToolView(reconcile_as_tool).call_handler
    seconds = min(1 if write.settle is None else write.settle, _MAX_RECONCILE_SECONDS)

    async with subject.with_real_handler(Fault.lose_reply(), reconcile=spied_reconcile) as experiment:
        effects_before = await experiment.count_effects()
        result = await experiment.call(subject.next_sample())
        if result.status == "failed" and await experiment.count_effects() != effects_before:
            raise CheckFailed(f"it changed something, yet {result.code} says it did not")
        if result.status == "failed" or not experiment.spy.returned:
            subject.require_success(experiment, result)
            raise CheckSkipped("the handler did not return, so there was nothing to find")
        state = await _reconcile_for(seconds, experiment, result)

    crash = f"; it raised {reconcile_spy.crashes[-1]}" if reconcile_spy.crashes else ""
    expect(state == "succeeded", f"reconcile did not find what was just done, within {seconds:g} s{crash}")


async def _reconcile_for(seconds: float, experiment: Experiment, result: Result) -> str:
    """Ask `reconcile`, ever less often, until the operation is settled or the time is up. Gives its last state."""
    state: str = result.status
    deadline = time.monotonic() + seconds
    pause = 0.1
    while state == "unknown" and time.monotonic() < deadline:
        await asyncio.sleep(min(pause, deadline - time.monotonic()))
        pause *= 2
        operation = await experiment.runtime.reconcile(
            str(result.operation_id), tenant=experiment.caller.tenant, deps=experiment.deps
        )
        state = operation.state
    return state


async def multiple_calls(subject: ToolUnderTest) -> None:
    """Two calls in one turn each get their own result, in order. A key callback tells unrelated calls apart."""
    first = subject.example()
    second = subject.other_example() or first
    async with subject.with_stand_in() as experiment:
        turn = experiment.make_calls(first, second)
        results = await experiment.execute(turn)
        if results[0].status != "succeeded":
            raise subject.skip_unreached(results[0])
        expect([r.call_id for r in results] == [call.id for call in turn], "the results are not in the calls' order")
        for call, result in zip(turn, results, strict=True):
            if result.status == "succeeded" and not envelope(result).get("truncated"):
                own_answer = subject.stand_in_answer(subject.view.validate(call.arguments))
                expect(envelope(result)["data"] == own_answer, "a call got another call's result")

        has_key_callback = subject.write is not None and callable(subject.write.key)
        differ_in_everything = first and all(name in second and second[name] != first[name] for name in first)
        if has_key_callback and differ_in_everything and results[1].code == "CONFLICT":
            # The key may rightly be made of the user or of the run. It is constant if it clashes without those too.
            caller = experiment.caller
            other_user = Caller(tenant=caller.tenant, user="another user", scopes=caller.scopes)
            result = await experiment.call(second, caller=other_user, run_id="another")
            expect(result.code != "CONFLICT", "its key is the same for calls and users that have nothing in common")


async def multiple_calls_for_real(subject: ToolUnderTest) -> None:
    """The handler copes with several calls in one turn, and does not mix them up."""
    if subject.write:
        await _expect_two_writes_stay_apart(subject)
    else:
        await _expect_reads_share_no_state(subject)


async def _expect_reads_share_no_state(subject: ToolUnderTest) -> None:
    """Call each sample alone, then all of them three times at once, and compare the answers."""
    samples = (subject.samples.arguments or [subject.next_sample()])[:4]
    async with subject.with_real_handler() as experiment:
        answers_alone = [dict(scalars(await subject.call_successfully(experiment, sample))) for sample in samples]
        results = await experiment.execute(experiment.make_calls(*samples * 3))

    for result, sample, own in zip(results, samples * 3, answers_alone * 3, strict=True):
        crash = experiment.describe_crash(result)
        expect(not crash, f"with {len(results)} calls at once, {crash}")
        for name, value in scalars(envelope(result).get("data")):
            # A clock or a counter changes by itself. So a value counts only if it is what another call got, and if
            # this call gets the same value every time that it runs alone.
            has_changed = name in own and value != own[name]
            belongs_to_another = has_changed and any(other.get(name) == value for other in answers_alone)
            if belongs_to_another and await _always_gives(subject, sample, name, own[name]):
                raise CheckFailed(f"with calls at once, one got another's {name or 'result'}; the handler shares state")


async def _always_gives(subject: ToolUnderTest, sample: Arguments, name: str, value: Any) -> bool:
    async with subject.with_real_handler() as experiment:
        answers = [await subject.call_successfully(experiment, sample) for _ in range(8)]
    return all(dict(scalars(answer)).get(name) == value for answer in answers)


async def _expect_two_writes_stay_apart(subject: ToolUnderTest) -> None:
    if len(subject.samples.arguments) < 2:
        raise CheckSkipped("two real writes in one turn need two samples")
    async with subject.with_real_handler() as experiment:
        effects_before = await experiment.count_effects()
        samples = [subject.next_sample(), subject.next_sample()]
        results = await experiment.execute(experiment.make_calls(*samples))
        for sample, result in zip(samples, results, strict=True):
            crash = experiment.describe_crash(result)
            if crash:
                # The other call is to blame only if this one works alone.
                async with subject.with_real_handler() as alone:
                    await subject.call_successfully(alone, sample)
                raise CheckFailed(f"with two calls in one turn, {crash}")
            subject.require_success(experiment, result)
        effects_after = await experiment.count_effects()

    had_one_effect = effects_before is not None and effects_after == effects_before + 1
    answers = experiment.spy.returned
    if had_one_effect and answers[0] == answers[-1]:
        raise CheckFailed("two different calls got one answer and had one effect; the service takes them for the same")
