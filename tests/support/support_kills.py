"""Runs the support example under uvicorn with two workers, kills them, and checks what customers are left with.

PYTHONPATH=tests python -m support.support_kills --refunds 120 --kills 12 --seed 1 [--ledger URL]

Each customer asks for one refund. A customer whose request is cut does not send it again once it is stored, and the
approver acts only on what the chat shows. So a run finishes only if the service's own workers and notices do their job.

A kill comes while a stand-in handles a request of the service, just before or just after it takes effect. These
moments take turns, and the seed chooses the refunds, which of the matching requests it is, and the victims.
What the other runs are doing at that moment is up to the machine.
"""

import argparse
import asyncio
import contextlib
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import httpx

from callwarden import Agent
from examples.support.standins import StandIns
from examples.support.standins.bank import COURSES
from examples.support.tools import create_runtime
from support.support_service import Client, wait_for

ROOT = Path(__file__).parents[2]
LEASE = 2
MOMENTS = [
    ("after", "POST /bank/refunds"),  # The bank has paid, and its reply is lost.
    ("before", "POST /chat/messages"),  # A worker has taken a notice, and the chat never gets it.
    ("before", "POST /bank/refunds"),
    ("after", "POST /chat/messages"),
    ("after", "POST /shop/orders/find"),
    ("after", "POST /shop/accounts/by-user"),
]


@dataclass(frozen=True)
class Wish:
    user: str
    order_id: str
    cents: int
    course: str
    decision: str | None
    """What the approver will say, if the amount needs one."""

    @property
    def final_state(self):
        return "denied" if self.decision == "denied" else COURSES[self.course][0][-1]


@dataclass
class Evidence:
    wishes: list
    kills: list
    runs: dict
    """By user, the run's status."""
    operations: list
    refunds: list
    """The user and the amount of each refund that the bank holds."""
    team_chat: list
    told: dict
    """By user, the receipts that they were given, in an answer or in the chat."""
    final_receipts: dict

    def team_got(self, kind, user):
        return any(text.startswith(f"{kind} for {user}:") for text in self.team_chat)


def problems(evidence):
    found = []
    for wish in evidence.wishes:
        user = wish.user
        if evidence.runs.get(user) != "completed":
            found.append(f"{user}: the run is {evidence.runs.get(user)}")
        paid = [cents for payee, cents in evidence.refunds if payee == user]
        if paid != ([] if wish.decision == "denied" else [wish.cents]):
            found.append(f"{user}: the bank was asked to pay {paid}")
        states = [operation.state for operation in evidence.operations if operation.caller.user == user]
        if states != [wish.final_state]:
            found.append(f"{user}: the ledger says {states}, and not {wish.final_state}")
        due = ["operation.awaiting_approval", f"operation.{wish.decision}", "run.finished"] if wish.decision else []
        for kind in due:
            if not evidence.team_got(kind, user):
                found.append(f"{user}: the team never got {kind}")
        if evidence.final_receipts.get(user) not in evidence.told[user]:
            found.append(f"{user}: was never told how the refund ended")
    return found


class Killer:
    """ASGI middleware for the stand-ins. Once armed, it kills at one moment."""

    def __init__(self):
        self.kills = []
        self.moment = None

    def arm(self, moment, pids, *, skip):
        """The first `skip` such moments pass."""
        self._pids, self._skip = pids, skip
        self.moment = moment

    def wrap(self, app):
        async def watched(scope, receive, send):
            request = f"{scope.get('method')} {scope.get('path')}"
            if self._kill_at(("before", request)):
                # The other process may have sent it. To that one, this is an error that says nothing of the outcome.
                await send({"type": "http.response.start", "status": 500})
                await send({"type": "http.response.body"})
                return

            async def send_late(message):
                if message["type"] == "http.response.start":
                    self._kill_at(("after", request))
                await send(message)

            await app(scope, receive, send_late)

        return watched

    def _kill_at(self, moment):
        if moment != self.moment:
            return False
        if self._skip:
            self._skip -= 1
            return False
        self.kills.append((moment, len(self._pids)))
        self.moment = None
        for pid in self._pids:
            with contextlib.suppress(ProcessLookupError):  # uvicorn has just replaced it, as too slow to answer.
                os.kill(pid, signal.SIGKILL)
        return True


class Trial:
    def __init__(self, ledger, standins, client, log, seed):
        self.standins, self.client, self.log = standins, client, log
        self.agent = Agent(create_runtime(ledger), name="support", model="scripted")
        self.random = random.Random(seed)
        self.killer = Killer()
        self.wishes, self.answers, self.decided, self.dead = [], {}, set(), set()
        standins.app.add_middleware(self.killer.wrap)

    def new_wish(self):
        number = len(self.wishes)
        # Every other refund needs no approval, so that each round reaches the bank from a request and from a worker.
        decision = self.random.choice(["approved"] * 4 + ["denied"]) if number % 2 else None
        cents = self.random.randint(2001, 9000) if decision else self.random.randint(100, 2000)
        wish = Wish(f"user-{number}", f"ORD-{5000 + number}", cents, self.random.choice(list(COURSES)), decision)
        self.standins.shop.add_account("acme", wish.user, "refunds")
        # The order is worth more than is asked, so that no limit could hide a second payment.
        self.standins.add_order("acme", wish.user, wish.order_id, 3 * cents, course=wish.course)
        self.wishes.append(wish)
        return wish

    def ask(self, wish):
        message = f"Refund {wish.cents / 100:.2f} EUR of order {wish.order_id}."
        with contextlib.suppress(httpx.TransportError):
            self.answers[wish.user] = self.client.ask(message, user=wish.user, locale="en")
        return self.answers.get(wish.user)

    def ask_until_stored(self, wish):
        wait_for(lambda: self.ask(wish) or self.agent.runs_sync(tenant="acme", user=wish.user))

    def decide_what_the_chat_shows(self):
        decisions = {wish.user: wish.decision for wish in self.wishes}
        for message in list(self.standins.chat.messages):
            request = re.fullmatch(r"operation.awaiting_approval for (.*?): .*/(.*)", message.text)
            if request and request[2] not in self.decided:
                with contextlib.suppress(httpx.TransportError):
                    if self.client.decide(request[2], approved=decisions[request[1]] == "approved").is_success:
                        self.decided.add(request[2])

    def live_workers(self):
        """The two processes, once both have started. uvicorn replaces one that has died."""
        self.decide_what_the_chat_shows()
        log = self.log.read_text()
        pids = [int(pid) for pid in re.findall(r"Started server process \[(\d+)\]", log)]
        self.dead.update(int(pid) for pid in re.findall(r"Child process \[(\d+)\] died", log))
        alive = [pid for pid in pids if pid not in self.dead]
        return alive if len(alive) == 2 else None

    def play_round(self, moment, refunds):
        victims = self.random.sample(wait_for(self.live_workers), self.random.choice([1, 2, 2]))
        self.killer.arm(moment, victims, skip=self.random.randrange(refunds // 2))
        with ThreadPoolExecutor(4) as customers:
            list(customers.map(self.ask_until_stored, [self.new_wish() for _ in range(refunds)]))
        wait_for(lambda: self.decide_what_the_chat_shows() or self.killer.moment is None)
        self.dead.update(victims)

    def evidence(self):
        runtime, standins = self.agent.runtime, self.standins
        runs = {run.caller.user: run.status for run in self.agent.runs_sync(tenant="acme")}
        operations = runtime.operations_sync(tenant="acme")
        payees = {order["payment_id"]: user for (_, user, _), order in standins.shop.orders.items()}
        told = {wish.user: [] for wish in self.wishes}
        for user, answer in self.answers.items():
            told[user] += [receipt["text"] for receipt in answer["receipts"]] if answer else []
        for message in list(standins.chat.messages):
            if message.channel.startswith("@"):
                told[message.channel.removeprefix("@acme/")] += message.receipts
        return Evidence(
            wishes=self.wishes,
            kills=self.killer.kills,
            runs=runs,
            operations=operations,
            refunds=[(payees[refund["payment"]], refund["amount"]) for refund in standins.bank.refunds],
            team_chat=[message.text for message in standins.chat.messages if message.channel.startswith("#")],
            told=told,
            final_receipts=asyncio.run(self._receipts(operations)),
        )

    async def _receipts(self, operations):
        receipt = self.agent.runtime.receipt
        return {each.caller.user: (await receipt(each.id, tenant="acme", locale="en")).text for each in operations}

    def settle(self, seconds=120):
        """Wait until nothing is wrong any more, or for that long."""
        deadline = time.monotonic() + seconds
        while True:
            self.decide_what_the_chat_shows()
            is_bank_done = not self.standins.bank.unfinished
            evidence = self.evidence()
            if (is_bank_done and not problems(evidence)) or time.monotonic() > deadline:
                return evidence
            for wish in self.wishes:
                # A process may have died after it stored a run's end and before its answer left. No worker owes that
                # customer anything, so they send their request again, as the manual says.
                is_unanswered = not self.answers.get(wish.user) and evidence.runs.get(wish.user) == "completed"
                if is_unanswered and not evidence.team_got("run.finished", wish.user):
                    self.ask(wish)
            time.sleep(0.3)


def run_trial(ledger, folder, *, refunds, kills, seed):
    log = Path(folder, "uvicorn.log")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    standins = StandIns(service_url=f"http://127.0.0.1:{port}", bank_delay=0.3)
    trial = Trial(ledger, standins, Client(standins.service_url, standins.shop.tokens), log, seed)
    command = [sys.executable, "-m", "uvicorn", "examples.support.app:from_environment", "--factory", "--workers", "2"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--no-access-log"]
    # If a worker is killed while uvicorn pings it, uvicorn waits this many seconds before it replaces any.
    command += ["--timeout-worker-healthcheck", "10"]
    with standins, trial.client.http, trial.agent.runtime, log.open("w") as output:
        environment = os.environ | standins.environment(ledger, lease=LEASE)
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output) as server:
            try:
                for number in range(kills):
                    trial.play_round(MOMENTS[number % len(MOMENTS)], max(2, refunds // kills))
                return trial.settle()
            finally:
                server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--refunds", type=int, default=120)
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--ledger", help="an empty PostgreSQL database; by default a temporary SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ledger = options.ledger or f"{folder}/support.db"
        try:
            evidence = run_trial(ledger, folder, refunds=options.refunds, kills=options.kills, seed=options.seed)
        except AssertionError:
            print(Path(folder, "uvicorn.log").read_text(), file=sys.stderr)
            raise
    print(f"Kills: {len(evidence.kills)}, of {sum(victims for _, victims in evidence.kills)} processes")
    print(f"Runs: {dict(Counter(evidence.runs.values()))}")
    print(f"Operations: {dict(Counter(operation.state for operation in evidence.operations))}")
    print(f"Refunds at the bank: {len(evidence.refunds)}")
    print(f"Notices: {dict(Counter(text.split()[0] for text in evidence.team_chat))}")
    found = problems(evidence)
    print(f"Problems: {len(found)}", *found, sep="\n")
    sys.exit(1 if found else 0)


if __name__ == "__main__":
    main()
