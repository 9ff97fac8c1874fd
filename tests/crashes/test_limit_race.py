"""Eight real processes race for one limit, and some are killed on the way."""

import multiprocessing
import os
import signal
import time

import pytest

from callwarden import Call, Caller, Context, Limit, Runtime, ToolError, Write, tool

pytestmark = pytest.mark.slow

AT_MOST, CENTS = 4000, 100


def race(ledger, bank, name, start):
    @tool(Write(), resource="order:{order}", limits=[Limit("all", at_most=AT_MOST, of="cents", per="tenant")])
    def pay(ctx: Context, order: str, cents: int, fate: str) -> None:
        """Pay, in a bank that knows nothing of the limit."""
        if fate == "declined":
            raise ToolError("DECLINED", "Nothing was paid.")
        if fate != "killed before":
            with open(bank, "a") as book:
                book.write(f"{cents}\n")
        if fate.startswith("killed"):
            os.kill(os.getpid(), signal.SIGKILL)

    runtime = Runtime([pay], ledger=ledger, lease=1)
    start.wait(100)
    for number in range(100):
        fate = "declined" if number % 3 == 1 else "paid"
        if number == 2 and name < 4:
            fate = "killed before" if name % 2 else "killed after"
        order = f"{name}-{number}"
        call = Call(id="1", name="pay", arguments={"order": order, "cents": CENTS, "fate": fate})
        runtime.execute_sync([call], caller=Caller(tenant="acme", user=f"user-{name}"), run_id=order)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_limit_is_filled_and_never_passed(ledger, tmp_path):
    fork, bank = multiprocessing.get_context("fork"), tmp_path / "bank"
    start = fork.Barrier(8)
    workers = [fork.Process(target=race, args=(ledger, bank, name, start)) for name in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(200)
    time.sleep(1.1)  # The leases of the dead run out.
    with Runtime([], ledger=ledger) as runtime:
        states = [operation.state for operation in runtime.operations_sync(tenant="acme")]
    killed = [worker.exitcode for worker in workers].count(-signal.SIGKILL)
    counted = states.count("succeeded") + states.count("unknown")
    assert killed > 0 and states.count("unknown") == killed and counted * CENTS == AT_MOST
    assert states.count("succeeded") * CENTS <= sum(map(int, bank.read_text().split())) <= AT_MOST
