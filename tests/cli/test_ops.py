import getpass
import json
import os
import pty
import re
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import operations
from support.command import CALLWARDEN, callwarden, environment, in_this_process
from support.operations import HOSTILE, Books

from callwarden import Caller
from callwarden.cli._durations import parse_duration
from callwarden.cli._errors import InputError
from callwarden.testing import ScriptedModel

TARGET = f"{operations.__file__}:tools"
DEPS = f"{operations.__file__}:Bank"
DAY = 86_400


@pytest.fixture
def books(ledger):
    books = Books(ledger)
    with books.runtime:
        yield books


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """`callwarden ops` from its real entry point, in this process, which is much quicker than a new one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CALLWARDEN_LEDGER", raising=False)

    def cli(*words):
        capsys.readouterr()
        return in_this_process(monkeypatch, capsys, "ops", *words)

    return cli


@pytest.fixture
def ops(cli, books):
    return lambda *words: cli(*words, "--ledger", books.ledger, "--tenant", "acme")


def at_terminal(*words, typed=""):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*CALLWARDEN, "ops", *words], env=environment(COLUMNS="80"), **streams) as process:
        os.close(theirs)
        os.write(ours, typed.encode())
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # the other end has closed
            while True:
                screen += terminal.read(4096)
    return process.returncode, screen.decode()


def test_list_shows_one_tenant_newest_first_and_filters_by_state(books, ops, cli):
    pending, unknown, done, foreign = books.pending("ORD-1"), books.unknown(), books.refund(), books.refund(tenant="b")
    assert [operation["id"] for operation in ops("list", "--json").json()] == [done, unknown, pending]
    assert [operation["id"] for operation in ops("list", "--json", "--state", "unknown").json()] == [unknown]
    [row] = [line for line in ops("list", "--state", "Awaiting-approval").out.splitlines() if line.startswith("op_")]
    assert re.fullmatch(rf'{pending} .* awaiting_approval +camille +refund +{{"order_id": "ORD-1".*', row)
    assert ops("list", "--state", "denied").out == "No operations.\n"
    assert ops("list", "--state", "denied", "--json").json() == []
    assert foreign in cli("list", "--ledger", books.ledger, "--all-tenants").out
    wrong = ops("list", "--state", "pending")
    assert wrong.code == 2 and "awaiting_approval" in wrong.err


@pytest.mark.parametrize("order", [[], ["--oldest-first"]])
def test_following_the_hint_pages_through_every_operation_once(books, ops, order):
    made, seen, after = [books.noted() for _ in range(6)], [], []
    for _ in range(3):
        page = ops("list", "--json", "--limit", 2, *order, *after)
        seen += [operation["id"] for operation in page.json()]
        after = page.err.split()[-2:]
    assert seen == (made if order else made[::-1]) and not after


def test_json_has_the_python_names(books, ops):
    id = books.refund("ORD-1")
    shown = ops("show", id, "--json").json()
    assert list(shown) == list(vars(books.get(id)))
    assert shown["caller"] == {"tenant": "acme", "user": "camille", "scopes": []}
    assert shown["result"] == {"refund_id": "re_1"} and shown["attempts"][0]["outcome"] == "succeeded"
    assert shown["created_at"].endswith("Z")


def test_an_approval_runs_nothing_and_the_next_execution_pays(books, ops):
    id = books.pending("ORD-1", run_id="r")
    assert "Refund 49.90 EUR on order ORD-1" in ops("show", id).out
    assert "Approved by ines" in ops("approve", id, "--by", "ines").out
    again = ops("approve", id, "--by", "omar")
    assert again.code == 0 and "Approved by ines" in again.out and "omar" not in again.out
    assert not books.get(id).attempts
    assert books.pending("ORD-1", run_id="r") == id and books.get(id).state == "succeeded"
    late = ops("deny", id)
    assert late.code == 2 and "is succeeded" in late.err


def test_a_denial_records_its_reason_and_by_default_the_login_name(books, ops):
    id = books.pending()
    [decision] = ops("deny", id, "--reason", "Déjà remboursée", "--json").json()["decisions"]
    assert (decision["action"], decision["by"], decision["reason"]) == ("denied", getpass.getuser(), "Déjà remboursée")
    assert ops("approve", id).code == 2


def test_a_resolution_keeps_its_note(books, ops):
    id = books.unknown()
    [decision] = ops("resolve", id, "--did-not-happen", "--note", "Not in the statement", "--json").json()["decisions"]
    assert (decision["note"], decision["reason"]) == ("Not in the statement", None)
    assert "it did not happen: Not in the statement" in ops("show", id).out


def test_resolve_needs_the_operator_to_say_what_happened(books, ops):
    id = books.unknown()
    for words in (
        [],
        ["--happened", "--did-not-happen"],
        ["--did-not-happen", "--result", "1"],
        *(["--happened", "--result", text] for text in ("re_1", "NaN", "", "[" * 10_000)),
    ):
        assert ops("resolve", id, *words).code == 2
    assert books.get(id).state == "unknown"
    settled = ops("resolve", id, "--happened", "--result", '{"refund_id": "re_9"}', "--json").json()
    assert (settled["state"], settled["result"]) == ("succeeded", {"refund_id": "re_9"})
    assert ops("resolve", id, "--did-not-happen").code == 2
    assert ops("resolve", books.unknown(), "--did-not-happen", "--json").json()["state"] == "failed"


def test_release_lets_a_keyed_write_be_made_again(books, ops):
    first = books.refund("ORD-1")
    assert books.refund("ORD-1") == first
    assert "Key released by ines" in ops("release", first, "--by", "ines").out
    assert books.refund("ORD-1") != first
    assert ops("release", books.unknown()).code == 2


def test_reconcile_asks_the_service_and_says_what_stays_unknown(books, tmp_path):
    paid, absent = books.unknown(), books.unknown()
    (tmp_path / "paid.txt").write_text(paid)
    options = ["--tenant", "acme", "--target", TARGET, "--deps", DEPS, "--json"]
    done = callwarden("ops", "reconcile", *options, cwd=tmp_path, env={"CALLWARDEN_LEDGER": books.ledger})
    assert [(found["id"], found["state"]) for found in json.loads(done.stdout)] == [
        (paid, "succeeded"),
        (absent, "unknown"),
    ]
    assert done.returncode == 1 and f"{absent} is still unknown" in done.stderr and "3600 s" in done.stderr
    assert books.get(paid).result == {"refund_id": "re_7"} and len(books.get(absent).attempts) == 1
    assert not (tmp_path / "own.db").exists()


def test_reconcile_uses_the_targets_own_ledger_and_never_creates_it(cli, tmp_path):
    options = ["--tenant", "acme", "--target", TARGET, "--deps", DEPS]
    assert cli("reconcile", *options).code == 2 and not (tmp_path / "own.db").exists()
    with (books := Books("own.db")).runtime:
        Path("paid.txt").write_text(id := books.unknown())
    done = cli("reconcile", id, *options)
    assert done.code == 0 and "The service was asked: it happened" in done.out


def test_prune_keeps_open_operations_and_live_keys_unless_asked(books, ops):
    kept, keyed = [books.pending(), books.unknown()], books.refund()
    books.noted(), books.refund(deps="declined")
    kept.append(books.noted(tenant="globex"))
    time.sleep(0.01)
    assert ops("prune", "--older-than", "1 hour").out == "Deleted 0 operations and 0 runs.\n"
    assert ops("prune", "--older-than", "0", "--dry-run").out == "Would delete 2 operations and 0 runs.\n"
    assert len(books.ids()) == 6
    assert ops("prune", "--older-than", "0", "--json").json() == {"operations": 2, "runs": 0, "dry_run": False}
    assert set(books.ids()) == {*kept, keyed}
    ops("prune", "--older-than", "0", "--live-keys")
    assert books.ids() == kept


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *[("90d", 90 * DAY), (" 90 Days ", 90 * DAY), ("1.5h", 5400), ("1h30m", 5400), ("5m30s", 330)],
        *[("2 weeks, 1 day", 15 * DAY), ("6mo", 180 * DAY), ("1y", 365 * DAY), ("30\u00a0min", 1800), ("0", 0)],
    ],
)
def test_durations_are_read_as_people_type_them(typed, seconds):
    assert parse_duration(typed, "--older-than") == seconds


@pytest.mark.parametrize("typed", ["30", "6m", "6M", "1y6m", "-1d", "1,5h", "1,000 days", "", "d", "inf d", "3 moons"])
def test_a_duration_that_is_unclear_is_refused(typed):
    with pytest.raises(InputError, match="--older-than"):
        parse_duration(typed, "--older-than")


def test_erase_needs_confirmation_and_takes_only_that_user(books, ops):
    with ScriptedModel("Bonjour.") as model:
        model.agent(books.runtime).run_sync("Bonjour", caller=Caller(tenant="acme", user="camille"))
    books.refund()
    kept = [books.refund(user="noor"), books.refund(tenant="globex")]
    unasked = ops("erase", "--user", "camille")
    assert unasked.code == 2 and "1 operation and 1 run of user camille" in unasked.err and "--yes" in unasked.err
    assert ops("erase", "--user", "camille", "--dry-run").out == "Would delete 1 operation and 1 run.\n"
    assert ops("erase", "--yes").code == ops("erase", "--user", "", "--yes").code == 2
    assert len(books.ids()) == 3
    assert ops("erase", "--user", "camille", "--yes").code == 0 and books.ids() == kept
    books.unknown()
    assert ops("erase", "--all-users", "--yes").code == 2 and len(books.ids()) == 3
    assert ops("erase", "--all-users", "--yes", "--force").code == 0 and books.ids() == kept[1:]


def test_at_a_terminal_erase_asks_and_ids_are_never_folded(sqlite):
    with (books := Books(sqlite)).runtime:
        id, options = books.pending(), ["--ledger", sqlite, "--tenant", "acme"]
        assert id in at_terminal("list", *options)[1]
        code, screen = at_terminal("erase", "--all-users", *options, typed="\n")
        assert code == 1 and "Erase 1 operation and 0 runs of tenant acme for good?" in screen and books.ids() == [id]
        assert at_terminal("erase", "--all-users", *options, typed="y\n")[0] == 0 and books.ids() == []


@pytest.mark.parametrize(
    "command",
    [
        *(["show"], ["approve"], ["deny"], ["resolve", "--happened"], ["release"], ["list", "--after"]),
        ["reconcile", "--target", TARGET],
    ],
    ids=lambda command: command[0],
)
def test_another_tenants_id_looks_like_a_missing_one(books, ops, command):
    foreign, missing = books.pending(tenant="globex"), f"op_{'0' * 32}"
    theirs, nobodys = ops(*command, foreign), ops(*command, missing)
    assert theirs.code == nobodys.code == 2 and theirs.err.replace(foreign, missing) == nobodys.err
    assert books.get(foreign, "globex").state == "awaiting_approval"


@pytest.mark.parametrize("command", [["list"], ["prune", "--older-than", "0"]])
def test_reaching_every_tenant_is_explicit(cli, sqlite, command):
    for reach in ([], ["--tenant", ""], ["--tenant", "acme", "--all-tenants"]):
        done = cli(*command, "--ledger", sqlite, *reach)
        assert done.code == 2 and "--tenant" in done.err


def test_stored_text_cannot_drive_the_terminal_or_forge_a_line(books, ops):
    id = books.hostile()
    ops("deny", id, "--reason", HOSTILE, "--by", HOSTILE)
    for out in (ops("list").out, ops("show", id).out, ops("show", id, "--json").out, ops("show", HOSTILE).err):
        assert "forged" in out and not re.search("[\x00\x1b\x9b\u202e]|^forged", out, re.MULTILINE)
    assert ops("show", id, "--json").json()["preview"] == HOSTILE


def test_a_mistyped_or_forgotten_ledger_creates_nothing(cli, tmp_path):
    for path in ("ledgre.db", "no/such/folder.db", ".", ":memory:"):
        done = cli("list", "--tenant", "acme", "--ledger", path)
        assert done.code == 2 and path in done.err
    forgotten = cli("list", "--tenant", "acme")
    assert forgotten.code == 2 and "CALLWARDEN_LEDGER" in forgotten.err
    assert not list(tmp_path.iterdir())


def test_a_database_without_a_ledger_gets_no_tables(cli, postgres):
    import psycopg

    assert cli("list", "--tenant", "acme", "--ledger", postgres).code == 2
    with psycopg.connect(postgres) as connection:
        assert not connection.execute("select 1 from pg_tables where schemaname = 'public'").fetchall()


def change(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("id,amount\n1,2\n"),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:20_000]),
    "overwritten": lambda path: path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\xff")),
    "newer": lambda path: change(path, "update callwarden_format set version = 999"),
    "foreign": lambda path: (path.unlink(), change(path, "create table orders (id)")),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_file_that_cannot_be_used_is_named_and_left_untouched(cli, sqlite, tmp_path, damage):
    with (books := Books(sqlite)).runtime:
        id = books.pending()
    DAMAGE[damage](Path(sqlite))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in (["list"], ["approve", id], ["prune", "--older-than", "0"], ["erase", "--all-users", "--yes"]):
        done = cli(*command, "--ledger", sqlite, "--tenant", "acme")
        assert done.code == 2 and sqlite in done.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ops:hunter2@127.0.0.1:{port}/shop",
        "postgresql://ops@127.0.0.1:{port}/shop?password=hunter2",
        "postgresql://ops:hunter2%zz@127.0.0.1:{port}/shop",
        "mysql://ops:hunter2@127.0.0.1:{port}/shop",
    ],
)
def test_a_password_appears_in_no_message(cli, monkeypatch, url):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CALLWARDEN_LEDGER", url.format(port=closed.getsockname()[1]))
        done, helped = cli("list", "--tenant", "acme"), cli("list", "--help")
    assert done.code == 2 and "hunter2" not in done.out + done.err + helped.out


def test_the_help_gives_no_value_to_a_flag_and_cuts_no_summary(cli):
    assert re.search(r"--did-not-happen +You checked", cli("resolve", "--help").out)
    assert "Open operations always stay." in " ".join(cli("--help").out.split())
