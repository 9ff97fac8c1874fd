"""The step from format 1, with the real release that wrote it running in a process of its own."""

import asyncio
import contextlib
import inspect
import json
import os
import signal
import sys

import pytest
from support.bank import ANA, LEAD, call, envelope, eventually, execute

from callwarden import Call, Runtime, Write, tool

pytestmark = pytest.mark.slow


def tools(pay, key):
    """The application, which both releases run."""

    def send(payer: str, to: str, note: str = "") -> None:
        """Transfer money."""
        pay(note)

    recovery = {"reconcile": lambda ctx, args: None, "settle": 0}
    return [
        tool(Write(key=key), name="keyed")(send),
        tool(Write(), name="plain", resource="account:{payer}")(send),
        tool(Write(**recovery), name="slow", resource="account:{payer}", timeout=60)(send),
        tool(Write(), name="guarded", resource="account:{payer}", approval=True)(send),
    ]


WORKER = f"""
import json, os, sys, time
from callwarden import Call, Caller, LedgerError, Runtime, Write, tool
{inspect.getsource(tools)}
def pay(note):
    print(json.dumps("paying"), flush=True)
    while note == "slow" and not os.path.exists(sys.argv[2]):
        time.sleep(0.02)
    if note == "lost":
        raise ConnectionError

runtime = Runtime(tools(pay, ["to", "payer"]), ledger=sys.argv[1], lease=3)
for line in sys.stdin:
    name, id, run_id, arguments = json.loads(line)
    try:
        if name == "resolve":
            answer = runtime.resolve_sync(id, tenant="acme", by="lead", happened=True).state
        else:
            turn = [Call(id=id, name=name, arguments=arguments)]
            [result] = runtime.execute_sync(turn, caller=Caller(tenant="acme", user="ana"), run_id=run_id)
            answer = [result.code, result.operation_id]
    except LedgerError:
        answer = "LedgerError"
    print(json.dumps(answer), flush=True)
"""

KILLED_IN_THE_MIGRATION = """
import os, signal, sys
from callwarden import Runtime
from callwarden.ledger.sql import _format

_format.MIGRATIONS.append(lambda connection: os.kill(os.getpid(), signal.SIGKILL))
Runtime([], ledger=sys.argv[1]).operations_sync(tenant="acme")
"""


class OldWorker:
    def __init__(self, process, go_on):
        self._process, self.go_on = process, go_on

    def send(self, name, id="call_1", run_id="run-1", **arguments):
        self._process.stdin.write(json.dumps([name, id, run_id, arguments]).encode() + b"\n")

    async def hear(self):
        return json.loads(await self._process.stdout.readline())

    async def ask(self, *words, **arguments):
        self.send(*words, **arguments)
        answer = await self.hear()
        return await self.hear() if answer == "paying" else answer


@pytest.fixture
def old_worker(first_release, ledger, tmp_path):
    @contextlib.asynccontextmanager
    async def start():
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        env = {**os.environ, "PYTHONPATH": str(first_release / "src")}
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", WORKER, ledger, tmp_path / "go on", env=env, **pipes
        )
        try:
            yield OldWorker(process, (tmp_path / "go on").touch)
        finally:
            process.kill()
            await process.wait()

    return start


def new_runtime(ledger, paid):
    return Runtime(tools(paid.append, ["payer", "to"]), ledger=ledger, lease=3)


async def test_an_old_worker_finishes_its_write_and_starts_no_other(old_worker, ledger):
    runtime = new_runtime(ledger, paid := [])
    async with old_worker() as old:
        old.send("slow", payer="A", to="B", note="slow")
        assert await old.hear() == "paying"
        retry = asyncio.create_task(execute(runtime, call("slow", payer="A", to="B", note="slow")))
        await eventually(lambda: runtime.operations(tenant="acme"))
        await asyncio.sleep(4)  # Longer than the lease, which the old worker must go on renewing.
        old.go_on()
        assert (await old.hear())[0] is None and envelope(await retry)["replayed"]
        old.send("plain", "call_2", "run-2", payer="C", to="D")
        assert await old.hear() == "LedgerError"
    assert paid == []


async def test_a_key_of_format_1_is_found_in_any_order_and_not_for_swapped_values(old_worker, ledger):
    async with old_worker() as old:
        await old.ask("keyed", payer="A", to="B")
    runtime = new_runtime(ledger, paid := [])
    assert envelope(await execute(runtime, call("keyed", payer="A", to="B"), run_id="run-2"))["replayed"]
    await execute(runtime, call("keyed", payer="B", to="A", note="back"), run_id="run-3")
    assert paid == ["back"]


async def test_what_format_1_had_told_and_refused_carries_over(old_worker, ledger):
    async with old_worker() as old:
        _, lost = await old.ask("plain", payer="A", to="B", note="lost")
        assert (await old.ask("plain", "held", payer="A", to="B"))[0] == "HELD"
        await old.ask("resolve", lost)
        assert (await old.ask("plain", "told", payer="A", to="B", note="again"))[0] == "CONFLICT"
        await old.ask("plain", "done", payer="C", to="B")
        _, waiting = await old.ask("guarded", "paused", payer="C", to="B")
    runtime = new_runtime(ledger, paid := [])
    held = await execute(runtime, Call(id="held", name="plain", arguments={"payer": "A", "to": "B"}))
    await runtime.execute([call("plain", payer="C", to="B", note="more")], caller=ANA, run_id="run-1", history=[])
    await runtime.approve(waiting, **LEAD)
    paused = await execute(runtime, Call(id="paused", name="guarded", arguments={"payer": "C", "to": "B"}))
    assert (held.code, paused.code, paid) == ("CONFLICT", "CONFLICT", ["more"])


async def test_a_migration_that_is_killed_leaves_format_1_whole(old_worker, ledger):
    async with old_worker() as old:
        first = await old.ask("keyed", payer="A", to="B")
    migrating = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED_IN_THE_MIGRATION, ledger)
    assert await migrating.wait() == -signal.SIGKILL
    async with old_worker() as old:
        assert await old.ask("keyed", "call_2", "run-2", payer="A", to="B") == first
        assert (await old.ask("keyed", "call_3", "run-3", payer="C", to="D"))[0] is None
    assert len(await new_runtime(ledger, []).operations(tenant="acme")) == 2
