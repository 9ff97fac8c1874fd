import json
import os
import pty
import shlex
import socket
import subprocess

import pytest
from support.command import CALLWARDEN, callwarden, environment

from callwarden.testing import ScriptedModel, Step

pytestmark = pytest.mark.slow

TARGET = '''
import atexit, os
from callwarden import Agent, Context, Read, Runtime, Write, tool

print("NOISE on import")
atexit.register(print, "NOISE at exit")

@tool(Read())
def whoami(ctx: Context) -> list:
    """Say who calls."""
    print("NOISE from a handler")
    os.write(1, b"NOISE on the descriptor\\n")
    return [ctx.caller.tenant, ctx.caller.user, sorted(ctx.caller.scopes), ctx.deps]

@tool(Write(), approval=True, scopes=["refunds"], preview=lambda ctx, args: "Refund " + args["order_id"])
def refund(order_id: str, cents: int = 900) -> str:
    """Refund an order."""
    with open("paid", "a") as bank:
        print(order_id, file=bank)
    return "paid"

def deps():
    return "made"

reads = Runtime([whoami])
chat = Agent(reads, model="its-own", api="chat", instructions="Be brief.")
shop = Agent(Runtime([whoami, refund], ledger=os.environ.get("LEDGER", "my ledger.db")), model="m")
'''
REFUND = ["run", "app.py:shop", "Rembourse O-1.", "--tenant", "acme", "--user", "u 1", "--scope", "refunds"]
PROPOSAL = [("refund", {"order_id": "O-1", "cents": None})]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "app.py").write_text(TARGET)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def paid(folder):
    return (folder / "paid").read_text().split() if (folder / "paid").exists() else []


def printed_commands(text):
    return [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("  callwarden ")]


def at_a_terminal(arguments, model, typed):
    """The exit code, and all that the terminal showed."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*CALLWARDEN, *arguments], env=environment(model), **streams) as process:
        os.close(theirs)
        screen, answered = b"", 0
        try:
            while chunk := os.read(ours, 4096):
                screen += chunk
                if screen.count(b"Approve?") > answered:
                    os.write(ours, typed[answered].encode())
                    answered += 1
        except OSError:  # how Linux says that the other end has closed
            pass
        finally:
            os.close(ours)
    return process.returncode, screen.decode()


def test_json_is_alone_on_standard_output_whatever_the_target_prints(api):
    options = ["--model", "m", "--api", api, "--tenant", "t", "--user", "u", "--scope", "a", "--scope", "b"]
    with ScriptedModel([("whoami", {})], "C'est vous.") as model:
        done = callwarden("run", "app.py:reads", "Qui ?", *options, "--deps", "app.py:deps", "--json", model=model)
    run = json.loads(done.stdout)
    assert (done.returncode, run["status"], run["text"]) == (0, "completed", "C'est vous.")
    assert json.loads(run["results"][0]["output"])["data"] == ["t", "u", ["a", "b"], "made"]
    assert run["usage"]["total_tokens"] == 30 and done.stderr.count("NOISE") == 4
    assert {"responses": "input", "gemini": "contents"}.get(api, "messages") in model.requests[0]


def test_an_agent_keeps_its_settings_but_for_the_options_given():
    with ScriptedModel("Oui.") as model:
        options = ["--model", "other", "--base-url", model.base_url]
        done = callwarden("run", "app:chat", "Ça va ?", *options, env={"OPENAI_API_KEY": "any"})
    [request] = model.requests
    assert (done.returncode, request["model"], request["messages"][0]["content"]) == (0, "other", "Be brief.")


def test_a_conversation_goes_on_in_the_next_process():
    with ScriptedModel("Enchanté.", "Camille.") as model:
        for prompt in ("Je suis Camille.", "Qui suis-je ?"):
            callwarden("run", "app.py:shop", prompt, "--tenant", "acme", "--conversation", "c1", model=model)
    assert "Je suis Camille." in json.dumps(model.requests[1]["input"])


def test_the_printed_commands_approve_and_finish_the_run(folder, ledger):
    env = {"LEDGER": ledger.replace("ledger.db", "my ledger.db")}
    with ScriptedModel(PROPOSAL, "C'est fait.") as model:
        paused = callwarden(*REFUND, model=model, env=env, stdin="y\n")
        assert (paused.returncode, paid(folder)) == (1, [])
        approve, resume = printed_commands(paused.stdout)
        assert callwarden(*approve).returncode == 0
        done = callwarden(*resume, model=model, env=env)
    assert (done.returncode, paid(folder)) == (0, ["O-1"]) and "C'est fait." in done.stdout


def test_a_ledgers_password_is_never_printed(postgres):
    with ScriptedModel(PROPOSAL) as model:
        done = callwarden(*REFUND, "--json", model=model, env={"LEDGER": postgres.replace("@", ":CANARY@")})
    [pending] = json.loads(done.stdout)["pending"]
    assert f"ops approve {pending['id']}" in done.stderr and "CANARY" not in done.stdout + done.stderr


def test_a_run_that_is_stored_nowhere_is_not_said_to_be_resumable():
    with ScriptedModel(PROPOSAL) as model:
        done = callwarden(*REFUND, model=model, env={"LEDGER": ":memory:"})
    assert (done.returncode, printed_commands(done.stdout)) == (1, []) and "cannot be resumed" in done.stdout


def test_at_a_terminal_each_answer_decides_its_own_operation(folder):
    both = [*PROPOSAL, ("refund", {"order_id": "O-2\x1b[2J", "cents": 5})]
    with ScriptedModel(both, "Le second a été refusé.") as model:
        code, screen = at_a_terminal(REFUND, model, ["maybe\n", "y\n", "n\n"])
    assert (code, paid(folder)) == (0, ["O-1"])
    assert '"cents": 900' in screen and "APPROVAL_DENIED" in screen and "\x1b" not in screen


@pytest.mark.parametrize("typed", ["\n", "\x04"])
def test_at_a_terminal_no_answer_leaves_the_decision_for_later(folder, typed):
    with ScriptedModel(PROPOSAL) as model:
        code, screen = at_a_terminal(REFUND, model, [typed])
    assert (code, paid(folder), len(printed_commands(screen))) == (1, [], 2)


def test_a_model_error_reports_what_was_done_and_how_to_go_on():
    with ScriptedModel([("whoami", {})], Step.error(401, message="\x1b[2JBad key."), "Vous.") as model:
        failed = callwarden(*REFUND, model=model)
        assert failed.returncode == 2 and "succeeded" in failed.stdout and "\\x1b[2JBad key." in failed.stderr
        [resume] = printed_commands(failed.stdout)
        assert callwarden(*resume, model=model).returncode == 0


def test_model_text_neither_drives_the_terminal_nor_passes_for_a_result():
    hostile = "é\x1b]0;title\x07\x9b2J\r\u202e\nresult    ?"
    with ScriptedModel([("\x1b[2J", hostile)], Step.refusal(hostile)) as model:
        done = callwarden("run", "app.py:chat", "Bonjour", model=model, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1 and "status    refused" in done.stdout
    assert done.stdout.replace("\n", "").isprintable() and "\nresult    ?" not in done.stdout


def test_a_dead_server_is_exit_2_and_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        options = ["--base-url", f"http://{address}/v1"]
        done = callwarden("run", "app.py:chat", "Bonjour", *options, env={"OPENAI_API_KEY": "any"})
    assert done.returncode == 2 and address in done.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["nowhere.py:agent", "Hi"], "nowhere.py"),
        (["app.py:nothing", "Hi"], "app.py:nothing"),
        (["app.py:whoami", "Hi"], "app.py:whoami"),
        (["app.py:reads", "Hi"], "--model"),
        (["app.py:shop", "Hi"], "--tenant"),
        (["app.py:chat", "Hi", "--user", "u"], "--tenant"),
        (["app.py:chat"], "prompt"),
        (["app.py:chat", " "], "prompt"),
        (["app.py:chat", "Hi"], "OPENAI_API_KEY"),
        (["app.py:chat", "Hi", "--base-url", "127.0.0.1:9/v1"], "127.0.0.1:9/v1"),
        (["app.py:chat", "Hi", "--conversation", "c"], "ledger"),
        (["app.py:shop", "--tenant", "t", "--run-id", "run_lost"], "run_lost"),
    ],
)
def test_what_cannot_be_used_is_exit_2_and_is_named(arguments, named):
    done = callwarden("run", *arguments)
    assert done.returncode == 2 and named in done.stderr


def test_schema_prints_the_definitions_alone_for_the_targets_api_or_the_one_asked():
    [own] = json.loads(callwarden("schema", "app.py:chat").stdout)
    [asked] = json.loads(callwarden("schema", "app.py:chat", "--api", "responses").stdout)
    assert asked == {"type": "function", **own["function"]} and asked["strict"] is True


def test_a_pending_call_with_no_preview_of_its_own_is_shown_once(folder):
    (folder / "app.py").write_text(TARGET.replace(', preview=lambda ctx, args: "Refund " + args["order_id"]', ""))
    with ScriptedModel(PROPOSAL) as model:
        done = callwarden(*REFUND, model=model)
    assert 'pending   refund {"order_id": "O-1", "cents": 900}' in done.stdout.splitlines()


def test_a_windows_path_with_no_name_is_told_to_add_one():
    done = callwarden("schema", r"C:\shop\app.py")
    assert done.returncode == 2 and "write file.py:name" in done.stderr
