"""A stand-in for a bank. A payment is a committed row in a file of its own, so it outlives the worker that made it."""

import asyncio
import os
import signal
import sqlite3
from contextlib import closing

ORDER_TOTAL = 5000  # cents
CLIENT_TIMEOUT = 1  # seconds after which the bank's client gives up


class Bank:
    """`trouble` is "kill" or "silence", which follow the first payment, or "slow", which precedes each."""

    def __init__(self, folder, trouble=None):
        self._path, self._trouble = folder / "bank.db", trouble
        self._sql("create table if not exists payments (cents integer, key text unique)")

    def _sql(self, statement, *values):
        with closing(sqlite3.connect(self._path, isolation_level=None)) as connection:
            return connection.execute(statement, values).fetchall()

    def payments(self):
        return [cents for (cents,) in self._sql("select cents from payments")]

    def knows(self, key):
        return bool(self._sql("select 1 from payments where key = ?", key))

    async def refund(self, cents, *, key=None):
        """Check what is left of the order, then pay. A payment with a known `key` is not made again."""
        before = self.payments()
        if sum(before) + cents > ORDER_TOTAL:
            return "Refused: less than that is left on the order."
        if self._trouble == "slow":
            await asyncio.sleep(0.3)
        self._sql("insert or ignore into payments values (?, ?)", cents, key)
        if self._trouble == "kill" and not before:
            os.kill(os.getpid(), signal.SIGKILL)
        if self._trouble == "silence" and not before:
            await asyncio.sleep(CLIENT_TIMEOUT)
            raise TimeoutError("The bank did not answer.")
        return "Here is the receipt."
