"""`callwarden worker`, `runs`, `ops complete` and `ops notices`, and SIGTERM in a real process."""

import signal
import subprocess
import sys
import threading

import pytest
from support.agent_tools import ANA, REFUND, refunder
from support.bank import LEAD, refund
from support.command import CALLWARDEN, callwarden, environment, in_this_process
from support.workers import accepting_refunder, refund_then_answer

from callwarden import Runtime
from callwarden.testing import ScriptedModel

APP = '''
import asyncio
import sys
from callwarden import Agent, Context, Runtime, Worker, Write, tool

@tool(Write(key=["order_id"]), approval=True)
def create_refund(ctx: Context, order_id: str, cents: int) -> dict:
    """Refund an order."""
    return {"for": ctx.deps}

def deps(caller):
    return caller.user

def session():
    yield "ana"

def on_notice(notice):
    print(notice.type, flush=True)

agent = Agent(Runtime([create_refund], ledger="ledger.db"), model="scripted")
worker = Worker(agent, deps=deps, on_notice=on_notice)
in_memory = Runtime([], ledger=":memory:")

async def two_workers():
    idle = Worker(Agent(agent.runtime, model="scripted", name="billing"))
    await asyncio.gather(idle.run(), worker.run())

if __name__ == "__main__":
    asyncio.run(two_workers() if sys.argv[1:] else worker.run())
'''


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path, sqlite):
    """The real entry point, in this process, for tenant acme."""

    def cli(*words):
        return in_this_process(monkeypatch, capsys, *words, "--ledger", sqlite, "--tenant", "acme")

    return cli


@pytest.fixture
def runtime(sqlite, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with Runtime([refunder([], approval=True)], ledger=sqlite) as runtime:
        yield runtime


def approved_run(model, runtime):
    run = model.agent(runtime).run_sync("O-1", caller=ANA)
    return runtime.approve_sync(run.pending[0].id, **LEAD)


@pytest.mark.parametrize("deps", ["app.py:deps", "app.py:session"])
def test_one_pass_finishes_a_run_with_its_own_deps(runtime, tmp_path, deps):
    options = ["--deps", deps, "--on-notice", "app.py:on_notice"]
    with ScriptedModel(always=refund_then_answer) as model:
        operation = approved_run(model, runtime)
        done = callwarden("worker", "app.py:agent", "--once", *options, model=model, cwd=tmp_path)
    assert (done.returncode, runtime.operation_sync(operation.id, tenant="acme").result) == (0, {"for": "ana"})
    assert "run.finished" in done.stdout


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ([*CALLWARDEN, "worker", "app.py:worker"], 0),
        ([sys.executable, "app.py"], -signal.SIGTERM),
        ([sys.executable, "app.py", "two workers"], -signal.SIGTERM),
    ],
)
def test_sigterm_lets_the_run_under_way_finish(runtime, tmp_path, command, code):
    def answer(request):
        is_asked.set()
        is_signalled.wait(120)
        return "Refunded."

    is_asked, is_signalled = threading.Event(), threading.Event()
    with ScriptedModel(REFUND, answer) as model:
        approved_run(model, runtime)
        with subprocess.Popen(command, cwd=tmp_path, env=environment(model)) as process:
            try:
                assert is_asked.wait(120)
                process.terminate()
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.5)
                is_signalled.set()
                assert process.wait(120) == code
            finally:
                process.kill()
        assert [run.text for run in model.agent(runtime).runs_sync(tenant="acme")] == ["Refunded."]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["app.py:in_memory"], "in memory"),
        (["app.py:worker", "--deps", "app.py:deps"], "own settings"),
        (["app.py:agent", "--webhook", "http://127.0.0.1:9/hook"], "CALLWARDEN_WEBHOOK_SECRET is not set"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused(runtime, tmp_path, words, cause):
    done = callwarden("worker", *words, "--once", cwd=tmp_path, env={"CALLWARDEN_WEBHOOK_SECRET": ""})
    assert done.returncode == 2 and cause in done.stderr


def test_runs_are_listed_shown_and_cancelled(runtime, cli):
    with ScriptedModel(always=refund_then_answer) as model:
        agent = model.agent(runtime, name="support")
        for run_id in ("first", "second\x1b[2J"):
            agent.run_sync(run_id, caller=ANA, run_id=run_id)
        page = cli("runs", "list", "--status", "Awaiting approval", "--limit", "1")
        assert "second\\x1b[2J" in page.out and "support" in page.out
        assert [run["id"] for run in cli("runs", "list", "--json", "--after", page.err.split()[-1]).json()] == ["first"]
        assert "APPROVAL_REQUIRED" in cli("runs", "show", "first", "--user", "ana").out
        assert "--user" in cli("runs", "cancel", "first").err
        assert [cli("runs", "cancel", "first", "--user", "ben").code, cli("runs", "list", "--status", "x").code] == [
            2,
            2,
        ]

        cancelled = cli("runs", "cancel", "first", "--user", "ana", "--json").json()
        assert (cancelled["status"], cancelled["operations"][0]["state"]) == ("cancelled", "expired")
        assert agent.resume_sync("first", caller=ANA).status == "cancelled"
        assert cli("runs", "show", "first", "--user", "ana", "--json").json()["timeline"][-1]["status"] == "cancelled"


def test_the_service_s_word_is_recorded_and_its_notices_are_listed(sqlite, cli):
    with Runtime([accepting_refunder()], ledger=sqlite) as runtime:
        [sent] = runtime.execute_sync([refund()], caller=ANA, run_id="r")
    complete = ["ops", "complete", sent.operation_id]
    assert [
        cli(*complete).code,
        cli(*complete, "--result", "{").code,
        cli(*complete[:2], "op_0", "--result", "1").code,
    ] == [2, 2, 2]
    assert cli(*complete, "--result", '{"refunded": 900}', "--json").json()["result"] == {"refunded": 900}
    assert "CARD: Carte expirée." in cli(*complete, "--rejected", "CARD", "--message", "Carte expirée.").out
    assert cli(*complete, "--result", "{}").code == 1
    listed = [(notice["type"], notice["operation_id"]) for notice in cli("ops", "notices", "--json").json()]
    assert listed == [("operation.succeeded", sent.operation_id), ("operation.failed", sent.operation_id)]
    assert "--after" in cli("ops", "notices", "--limit", "1").err
